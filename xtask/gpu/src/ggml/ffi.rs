//! The part of ggml's C interface that we call, and the opening of its libraries.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use libloading::Library;

macro_rules! opaque_types {
    ($($name:ident),*) => {$(
        #[repr(C)]
        pub struct $name([u8; 0]);
    )*};
}

opaque_types!(Backend, Buffer, Context, Device, Graph, TensorData);

pub type Tensor = *mut TensorData;

#[repr(C)]
pub struct InitParams {
    pub mem_size: usize,
    pub mem_buffer: *mut c_void,
    pub no_alloc: bool,
}

pub const STATUS_SUCCESS: c_int = 0;
pub const TYPE_COUNT: u32 = 42;

/// Declares a struct of function pointers, each named as its symbol.
macro_rules! functions {
    ($table:ident { $(fn $name:ident($($argument:ty),*) $(-> $result:ty)?;)* }) => {
        pub struct $table {
            $(pub $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
        }

        impl $table {
            pub fn bind(library: &'static Library) -> Result<Self> {
                Ok(Self {$(
                    // SAFETY: the type is that of ggml's header, and the library is never unloaded.
                    $name: *unsafe { library.get(stringify!($name).as_bytes()) }?,
                )*})
            }
        }
    };
}

functions!(Identity {
    fn ggml_version() -> *const c_char;
    fn ggml_commit() -> *const c_char;
});

// All that a chain of matmuls needs. ggml 0.9.5, 0.12.0 and 0.27.0 declare these alike.
functions!(Base {
    fn ggml_init(InitParams) -> *mut Context;
    fn ggml_free(*mut Context);
    fn ggml_tensor_overhead() -> usize;
    fn ggml_blck_size(u32) -> i64;
    fn ggml_type_size(u32) -> usize;
    fn ggml_new_tensor(*mut Context, u32, c_int, *const i64) -> Tensor;
    fn ggml_set_output(Tensor);
    fn ggml_op_desc(Tensor) -> *const c_char;
    fn ggml_mul_mat(*mut Context, Tensor, Tensor) -> Tensor;

    fn ggml_graph_overhead_custom(usize, bool) -> usize;
    fn ggml_new_graph_custom(*mut Context, usize, bool) -> *mut Graph;
    fn ggml_build_forward_expand(*mut Graph, Tensor);
    fn ggml_graph_add_node(*mut Graph, Tensor);

    fn ggml_backend_free(*mut Backend);
    fn ggml_backend_get_device(*mut Backend) -> *mut Device;
    fn ggml_backend_dev_description(*mut Device) -> *const c_char;
    fn ggml_backend_supports_op(*mut Backend, Tensor) -> bool;
    fn ggml_backend_alloc_ctx_tensors(*mut Context, *mut Backend) -> *mut Buffer;
    fn ggml_backend_buffer_free(*mut Buffer);
    fn ggml_backend_tensor_set(Tensor, *const c_void, usize, usize);
    fn ggml_backend_tensor_get(Tensor, *mut c_void, usize, usize);
    fn ggml_backend_graph_compute(*mut Backend, *mut Graph) -> c_int;
});

// As the pinned version declares them. Later ones give some more arguments.
functions!(Ops {
    fn ggml_mul_mat_id(*mut Context, Tensor, Tensor, Tensor) -> Tensor;
    fn ggml_get_rows(*mut Context, Tensor, Tensor) -> Tensor;
    fn ggml_add(*mut Context, Tensor, Tensor) -> Tensor;
    fn ggml_add_id(*mut Context, Tensor, Tensor, Tensor) -> Tensor;
    fn ggml_mul(*mut Context, Tensor, Tensor) -> Tensor;
    fn ggml_swiglu_split(*mut Context, Tensor, Tensor) -> Tensor;
    fn ggml_swiglu_oai(*mut Context, Tensor, Tensor, f32, f32) -> Tensor;
    fn ggml_silu(*mut Context, Tensor) -> Tensor;
    fn ggml_sigmoid(*mut Context, Tensor) -> Tensor;
    fn ggml_softplus(*mut Context, Tensor) -> Tensor;
    fn ggml_soft_max(*mut Context, Tensor) -> Tensor;
    fn ggml_geglu_split(*mut Context, Tensor, Tensor) -> Tensor;
    fn ggml_scale(*mut Context, Tensor, f32) -> Tensor;
    fn ggml_clamp(*mut Context, Tensor, f32, f32) -> Tensor;
    fn ggml_div(*mut Context, Tensor, Tensor) -> Tensor;
    fn ggml_sum_rows(*mut Context, Tensor) -> Tensor;
    fn ggml_rms_norm(*mut Context, Tensor, f32) -> Tensor;
    fn ggml_l2_norm(*mut Context, Tensor, f32) -> Tensor;
    fn ggml_argsort_top_k(*mut Context, Tensor, c_int) -> Tensor;
    fn ggml_reshape_4d(*mut Context, Tensor, i64, i64, i64, i64) -> Tensor;
    fn ggml_view_2d(*mut Context, Tensor, i64, i64, usize, usize) -> Tensor;
    fn ggml_is_contiguous(Tensor) -> bool;
    fn ggml_gated_delta_net(*mut Context, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor) -> Tensor;
    fn ggml_ssm_conv(*mut Context, Tensor, Tensor) -> Tensor;
    fn ggml_ssm_scan(*mut Context, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor) -> Tensor;
});

functions!(Cuda {
    fn ggml_backend_cuda_get_device_count() -> c_int;
    fn ggml_backend_cuda_init(c_int) -> *mut Backend;
});

functions!(Vulkan {
    fn ggml_backend_vk_reg() -> *mut c_void;
    fn ggml_backend_vk_get_device_count() -> c_int;
    fn ggml_backend_vk_init(usize) -> *mut Backend;
});

functions!(Cpu {
    fn ggml_backend_cpu_init() -> *mut Backend;
    fn ggml_backend_cpu_set_n_threads(*mut Backend, c_int);
});

/// Finds `libggml-{part}.so` in `folder`, with or without a version after it.
pub fn find_library(folder: &Path, part: &str) -> Option<PathBuf> {
    let prefix = format!("libggml-{part}.so");
    let entries = folder.read_dir().ok()?.flatten();
    entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(&prefix)).map(|entry| entry.path()).min()
}

/// Opens a library for the life of the process: ggml keeps threads and devices in globals, so it cannot be unloaded.
///
/// Open `base` first. The others then find it by its soname, without a search path.
pub fn open_library(folder: &Path, part: &str) -> Result<&'static Library> {
    let path = find_library(folder, part).with_context(|| format!("no libggml-{part}.so in {folder:?}"))?;
    // SAFETY: this runs the library's initializers, and the user named the folder as one that holds ggml.
    let library = unsafe { Library::new(&path) }.with_context(|| format!("cannot load {path:?}"))?;
    Ok(Box::leak(Box::new(library)))
}

/// Copies a C string, escaping control characters.
///
/// # Safety
/// `pointer` must point to a NUL-terminated string.
pub unsafe fn text(pointer: *const c_char) -> String {
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(pointer) }.to_string_lossy().escape_debug().to_string()
}

/// An arena for the descriptions of tensors and graphs. Their data lives in a back end's buffer.
pub struct Arena {
    api: &'static Base,
    pub raw: *mut Context,
}

impl Arena {
    pub fn new(api: &'static Base, bytes: usize) -> Self {
        let params = InitParams { mem_size: bytes, mem_buffer: std::ptr::null_mut(), no_alloc: true };
        // SAFETY: ggml allocates the arena itself, and aborts rather than return null.
        Self { api, raw: unsafe { (api.ggml_init)(params) } }
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        // SAFETY: the arena is ours, and whatever points into it is dropped along with it.
        unsafe { (self.api.ggml_free)(self.raw) }
    }
}
