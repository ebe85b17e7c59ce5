//! Fetches lavapipe, Mesa's software Vulkan driver, into a folder. It needs no root and installs nothing.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, bail};

use crate::apt::{self, Release};
use crate::process;

const DRIVER: &str = "libvulkan_lvp.so";

/// Fetches lavapipe unless `dir` holds it, and returns the variables that make a process use it.
pub fn provide(dir: &Path) -> Result<Vec<(&'static str, OsString)>> {
    let prefix = dir.join("prefix");
    let manifest = dir.join("manifest.json");
    // The manifest is written last, so an interrupted fetch starts over.
    if !manifest.exists() {
        let downloads = dir.join("downloads");
        fetch(&prefix, &downloads)?;
        fs::remove_dir_all(&downloads).with_context(|| format!("cannot remove {downloads:?}"))?;
        write_manifest(&prefix, &manifest)?;
    }

    let inherited = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    // An empty entry would stand for the current folder.
    let inherited = env::split_paths(&inherited).filter(|path| !path.as_os_str().is_empty());
    let search_path = env::join_paths(library_dirs(&prefix).chain(inherited))
        .with_context(|| format!("{prefix:?} cannot be put on the library search path"))?;
    Ok(vec![
        ("LD_LIBRARY_PATH", search_path),
        ("VK_DRIVER_FILES", manifest.clone().into()),
        // The same, for loaders before 1.3.207.
        ("VK_ICD_FILENAMES", manifest.into()),
    ])
}

fn fetch(prefix: &Path, downloads: &Path) -> Result<()> {
    let has_apt = process::is_installed("apt-get");
    if process::is_installed("micromamba") {
        match fetch_with_micromamba(prefix, downloads) {
            Err(error) if has_apt => eprintln!("warning: {error:#}"),
            outcome => return outcome,
        }
    }
    if !has_apt {
        bail!(
            "fetching lavapipe takes micromamba or apt-get; install micromamba, or the Vulkan loader and lavapipe \
             (Fedora: mesa-vulkan-drivers, Arch: vulkan-swrast)"
        );
    }
    fetch_with_apt(prefix, downloads)
}

fn fetch_with_micromamba(prefix: &Path, downloads: &Path) -> Result<()> {
    eprintln!("Fetching lavapipe from conda-forge with micromamba.");
    start_afresh(prefix, downloads)?;
    process::run(process::micromamba_create(prefix, downloads).args(["mesa-lavapipe", "libvulkan-loader"]))
}

fn fetch_with_apt(prefix: &Path, downloads: &Path) -> Result<()> {
    eprintln!("Fetching lavapipe from the distribution's packages with apt-get.");
    start_afresh(prefix, downloads)?;
    apt::unpack(Release::System, &["mesa-vulkan-drivers", "libvulkan1"], prefix, downloads)
}

fn start_afresh(prefix: &Path, downloads: &Path) -> Result<()> {
    for leftover in [prefix, downloads].into_iter().filter(|dir| dir.exists()) {
        fs::remove_dir_all(leftover).with_context(|| format!("cannot remove {leftover:?}"))?;
    }
    fs::create_dir_all(downloads).with_context(|| format!("cannot create {downloads:?}"))
}

/// The packaged manifest names the driver by its installed path. Ours leaves it to the library search path.
fn write_manifest(prefix: &Path, manifest: &Path) -> Result<()> {
    let packaged = ["share/vulkan/icd.d", "usr/share/vulkan/icd.d"]
        .into_iter()
        .filter_map(|dir| prefix.join(dir).read_dir().ok())
        .flatten()
        .flatten()
        .find(|entry| entry.file_name().to_string_lossy().starts_with("lvp_icd"))
        .with_context(|| format!("the packages in {prefix:?} do not include lavapipe"))?
        .path();
    let mut contents: serde_json::Value = serde_json::from_slice(&fs::read(&packaged)?)?;
    *contents.pointer_mut("/ICD/library_path").with_context(|| format!("{packaged:?} names no driver"))? =
        DRIVER.into();
    fs::write(manifest, contents.to_string()).with_context(|| format!("cannot write {manifest:?}"))
}

/// conda-forge keeps libraries in `lib`, and Debian in a folder named for the architecture.
fn library_dirs(prefix: &Path) -> impl Iterator<Item = PathBuf> {
    let multiarch = format!("lib/{}-linux-gnu", env::consts::ARCH);
    [prefix.join("usr").join(&multiarch), prefix.join(&multiarch), prefix.join("lib")]
        .into_iter()
        .filter(|dir| dir.is_dir())
}
