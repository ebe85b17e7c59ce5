//! Mesa's real Vulkan drivers, over *shims*: stand-ins for the kernel's drivers, which run nothing.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use xtask::apt::{self, Release};
use xtask::process;

use super::statistics::{ADRENO, AMD, APPLE, Driver};

const PACKAGES: [&str; 4] = ["mesa-vulkan-drivers", "mesa-drm-shim", "libvulkan1", "libvulkan-dev"];
const LAYER: &str = "VK_LAYER_LUTQUANT_statistics";

#[derive(Clone, Copy)]
pub struct Gpu {
    /// As the shim knows it, and after an `a` for an Adreno.
    pub chip: &'static str,
    pub name: &'static str,
    pub driver: &'static Driver,
}

pub const GPUS: [Gpu; 11] = [
    Gpu { chip: "polaris10", name: "Radeon RX 580", driver: &AMD },
    Gpu { chip: "vega20", name: "Radeon VII", driver: &AMD },
    Gpu { chip: "renoir", name: "Ryzen 4000", driver: &AMD },
    Gpu { chip: "navi10", name: "Radeon RX 5700 XT", driver: &AMD },
    Gpu { chip: "navi21", name: "Radeon RX 6800", driver: &AMD },
    Gpu { chip: "navi31", name: "Radeon RX 7900", driver: &AMD },
    Gpu { chip: "phoenix", name: "Radeon 780M", driver: &AMD },
    Gpu { chip: "gfx1201", name: "Radeon RX 9070", driver: &AMD },
    Gpu { chip: "a740", name: "Adreno 740", driver: &ADRENO },
    Gpu { chip: "a830", name: "Adreno 830", driver: &ADRENO },
    Gpu { chip: "m1", name: "Apple M1", driver: &APPLE },
];

pub struct Mesa {
    prefix: PathBuf,
    layer: PathBuf,
}

impl Mesa {
    /// Fetches Mesa unless `dir` holds it, and builds the layer that prints statistics.
    pub fn provide(dir: &Path) -> Result<Self> {
        let is_possible = cfg!(all(target_os = "linux", target_arch = "x86_64")) && process::is_installed("apt-get");
        ensure!(is_possible, "this task takes Mesa from Debian's packages, so it needs Debian on x86-64");
        let mesa = Self { prefix: dir.join("mesa"), layer: dir.join("layer") };
        if !mesa.prefix.exists() {
            eprintln!("Fetching Mesa from Debian sid into {dir:?}.");
            fs::create_dir_all(&mesa.layer)?;
            let (unpacked, downloads) = (tempfile::tempdir_in(dir)?, tempfile::tempdir_in(dir)?);
            apt::unpack(Release::Sid, &PACKAGES, unpacked.path(), downloads.path())?;
            fs::rename(unpacked.keep(), &mesa.prefix)?;
        }
        mesa.build_layer()?;
        Ok(mesa)
    }

    fn build_layer(&self) -> Result<()> {
        fs::write(self.layer.join("layer.c"), include_str!("layer.c"))?;
        let mut compiler = Command::new("cc");
        compiler.args(["-Wall", "-shared", "-fPIC", "layer.c", "-o", "layer.so", "-idirafter"]);
        process::run(compiler.arg(self.prefix.join("usr/include")).current_dir(&self.layer))?;
        let layer = json!({
            "name": LAYER,
            "description": "Prints the statistics of each pipeline",
            "type": "GLOBAL",
            "library_path": "./layer.so",
            "api_version": "1.4.0",
            "implementation_version": "1",
            "functions": { "vkGetInstanceProcAddr": "instance_function", "vkGetDeviceProcAddr": "device_function" },
        });
        let manifest = json!({ "file_format_version": "1.1.0", "layer": layer });
        Ok(fs::write(self.layer.join("layer.json"), manifest.to_string())?)
    }

    /// Runs `program` with `gpu` as its only adapter.
    pub fn command(&self, gpu: &Gpu, program: &Path) -> Result<Command> {
        let Driver { name, shim, chip_variable, .. } = gpu.driver;
        let manifests = self.prefix.join("usr/share/vulkan/icd.d").read_dir()?.flatten();
        let mut manifests =
            manifests.filter(|entry| entry.file_name().to_string_lossy().starts_with(&format!("{name}_icd")));
        let manifest = manifests.next().with_context(|| format!("Mesa has no driver called {name}"))?.path();

        // sid's libraries need sid's own loader of programs.
        let libraries = self.prefix.join("usr/lib/x86_64-linux-gnu");
        let mut command = Command::new(libraries.join("ld-linux-x86-64.so.2"));
        command.arg("--library-path").arg(&libraries);
        command.arg("--preload").arg(libraries.join(format!("lib{shim}_noop_drm_shim.so"))).arg(program);
        command.envs(chip_variable.map(|variable| (variable, gpu.chip.trim_start_matches('a'))));
        command.env("VK_DRIVER_FILES", manifest).env("VK_LAYER_PATH", &self.layer).envs([
            ("VK_INSTANCE_LAYERS", LAYER),
            ("VK_LOADER_LAYERS_DISABLE", "~implicit~"),
            ("MESA_SHADER_CACHE_DISABLE", "true"),
            // wgpu then passes on the labels of pipelines.
            ("WGPU_DEBUG", "1"),
            ("WGPU_ALLOW_UNDERLYING_NONCOMPLIANT_ADAPTER", "1"),
        ]);
        Ok(command)
    }
}
