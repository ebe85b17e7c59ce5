//! llama.cpp's ggml, loaded at run time: the benchmark's peers (Vulkan and CUDA) and an oracle (CPU).
//!
//! ```text
//! let backend = Ggml::load(dir)?.vulkan()?;
//! let mut builder = backend.graph();
//! let weights = builder.input(type_id, &[k, m], blocks)?;
//! let x = builder.input_f32(&[k, n], &activations)?;
//! let y = builder.mul_mat(weights, x)?;
//! let mut graph = builder.build(&[y])?;
//! graph.run()?;
//! let values = graph.read_f32(y)?;
//! ```

mod builder;
mod ffi;
mod graph;
mod layer_ops;
mod ops;
mod shape;

use std::ffi::c_int;
use std::num::NonZero;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

pub use builder::{GraphBuilder, Tensor};
pub use graph::Graph;
pub use ops::ScanInputs;

/// ggml's type id for `f32`.
pub const F32: u32 = 0;
/// ggml's type id for `i32`.
pub const I32: u32 = 26;

/// ggml changes signatures between versions, so `ffi::Ops` holds for this one alone.
const PINNED_VERSION: &str = "0.12.0";
const PINNED_BUILD: u32 = 9222;

/// A loaded ggml.
pub struct Ggml {
    folder: PathBuf,
    api: &'static ffi::Base,
    /// Only of the pinned version.
    ops: Option<&'static ffi::Ops>,
    version: String,
    commit: String,
}

impl Ggml {
    /// Loads the pinned version from `dir` or `dir/lib`. Back ends load from the same folder when asked for.
    pub fn load(dir: impl AsRef<Path>) -> Result<Self> {
        Self::load_if(dir.as_ref(), PINNED_VERSION, |version| version == PINNED_VERSION)
    }

    /// Also takes any later version, whose graphs can then hold only matmuls.
    pub fn load_for_matmuls(dir: impl AsRef<Path>) -> Result<Self> {
        Self::load_if(dir.as_ref(), &format!("{PINNED_VERSION} or later"), is_pinned_or_later)
    }

    fn load_if(dir: &Path, needed: &str, suits: fn(&str) -> bool) -> Result<Self> {
        let folder = [dir.to_owned(), dir.join("lib")]
            .into_iter()
            .find(|folder| ffi::find_library(folder, "base").is_some())
            .with_context(|| format!("no libggml-base.so in {dir:?} or its lib folder; {}", how_to_install()))?;
        let library = ffi::open_library(&folder, "base")?;

        let identity = ffi::Identity::bind(library).with_context(how_to_install)?;
        // SAFETY: in every version, both take nothing and return a string literal.
        let (version, commit) = unsafe { (ffi::text((identity.ggml_version)()), ffi::text((identity.ggml_commit)())) };
        // The commit is not compared: it names the checkout that a packager built in, so it varies within a release.
        ensure!(
            suits(&version),
            "{folder:?} holds ggml {version} ({commit}), but {needed} is needed; {}",
            how_to_install()
        );
        let ops = if version == PINNED_VERSION { Some(&*Box::leak(Box::new(ffi::Ops::bind(library)?))) } else { None };
        Ok(Self { folder, api: Box::leak(Box::new(ffi::Base::bind(library)?)), ops, version, commit })
    }

    /// The version and commit that the library reports, for a results file.
    pub fn version(&self) -> String {
        let build = self.ops.map_or(String::new(), |_| format!(", llama.cpp {PINNED_BUILD}"));
        format!("ggml {} ({}){build}", self.version, self.commit)
    }

    /// Opens ggml's first Vulkan device. It accepts a software adapter only if `GGML_VK_VISIBLE_DEVICES` names one.
    pub fn vulkan(&self) -> Result<Backend> {
        // With our own Vulkan loader open, ggml sees the drivers that wgpu sees, not those of a loader in its folder.
        // SAFETY: the loader's initializers have no preconditions.
        let _loader = unsafe { libloading::Library::new("libvulkan.so.1") };
        let vulkan = ffi::Vulkan::bind(ffi::open_library(&self.folder, "vulkan")?)?;
        // SAFETY: no arguments. Registering comes first because it alone catches the C++ exception of a failed start.
        let has_device =
            unsafe { !(vulkan.ggml_backend_vk_reg)().is_null() && (vulkan.ggml_backend_vk_get_device_count)() > 0 };
        ensure!(has_device, "ggml found no Vulkan GPU; for a software adapter, set GGML_VK_VISIBLE_DEVICES=0");
        // SAFETY: device 0 exists.
        self.backend(unsafe { (vulkan.ggml_backend_vk_init)(0) })
    }

    /// Opens ggml's first CUDA device.
    pub fn cuda(&self) -> Result<Backend> {
        let cuda = ffi::Cuda::bind(ffi::open_library(&self.folder, "cuda")?)?;
        // SAFETY: no arguments. Without a driver it gives 0.
        ensure!(unsafe { (cuda.ggml_backend_cuda_get_device_count)() } > 0, "ggml found no CUDA GPU");
        // SAFETY: device 0 exists.
        self.backend(unsafe { (cuda.ggml_backend_cuda_init)(0) })
    }

    /// Opens ggml's CPU back end, with a thread for each core.
    pub fn cpu(&self) -> Result<Backend> {
        let cpu = ffi::Cpu::bind(ffi::open_library(&self.folder, "cpu")?)?;
        // SAFETY: no arguments.
        let backend = self.backend(unsafe { (cpu.ggml_backend_cpu_init)() })?;
        let threads = std::thread::available_parallelism().map_or(1, NonZero::get);
        // SAFETY: this is a live CPU back end.
        unsafe { (cpu.ggml_backend_cpu_set_n_threads)(backend.raw, threads as c_int) };
        Ok(backend)
    }

    fn backend(&self, raw: *mut ffi::Backend) -> Result<Backend> {
        ensure!(!raw.is_null(), "ggml could not start the back end");
        Ok(Backend { api: self.api, ops: self.ops, raw })
    }
}

fn is_pinned_or_later(version: &str) -> bool {
    let numbers = |version: &str| version.split(['.', '-']).map_while(|part| part.parse().ok()).collect::<Vec<u32>>();
    numbers(version) >= numbers(PINNED_VERSION)
}

fn how_to_install() -> String {
    format!("install it with `micromamba create -p DIR -c conda-forge llama.cpp={PINNED_BUILD}`")
}

/// A device that runs graphs.
pub struct Backend {
    api: &'static ffi::Base,
    ops: Option<&'static ffi::Ops>,
    raw: *mut ffi::Backend,
}

impl Backend {
    /// The device's name.
    pub fn description(&self) -> String {
        // SAFETY: a live back end has a device, which owns its description.
        unsafe { ffi::text((self.api.ggml_backend_dev_description)((self.api.ggml_backend_get_device)(self.raw))) }
    }

    /// Starts an empty graph.
    pub fn graph<'data>(&self) -> GraphBuilder<'_, 'data> {
        GraphBuilder::new(self)
    }

    fn ops(&self) -> Result<&'static ffi::Ops> {
        self.ops.with_context(|| format!("any op but a matmul needs ggml {PINNED_VERSION}"))
    }
}

impl Drop for Backend {
    fn drop(&mut self) {
        // SAFETY: graphs borrow the back end, so none is left.
        unsafe { (self.api.ggml_backend_free)(self.raw) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_without_ggml_says_how_to_get_it() {
        let error = Ggml::load(env!("CARGO_MANIFEST_DIR")).err().unwrap().to_string();
        assert!(error.starts_with("no libggml-base.so in") && error.contains("llama.cpp=9222"), "{error}");
    }

    #[test]
    fn versions_are_ordered_by_their_numbers() {
        let versions = ["0.9.5", "0.11.1", "unknown", "0.12.0", "0.12.0-dirty", "0.27.0", "0.100.0", "1.0.0"];
        assert_eq!(versions.map(is_pinned_or_later), [false, false, false, true, true, true, true, true]);
    }
}
