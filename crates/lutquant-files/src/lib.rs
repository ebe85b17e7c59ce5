//! Reads quantized LLM weights from GGUF and safetensors files.
//!
//! Whatever the container, a tensor's rows come back as GGUF blocks, together with the per-tensor or per-expert
//! scales that belong to them.
//!
//! ```no_run
//! let model = lutquant_files::Model::open("model.gguf")?;
//! for info in model.tensors() {
//!     println!("{} {} {:?}", lutquant_files::Escaped(info.name()), info.element_type(), info.shape());
//! }
//! let tensor = model.tensor("blk.0.ffn_down.weight")?;
//! let (blocks, scales) = (tensor.rows(0..8)?, tensor.scales());
//! # Ok::<(), lutquant_files::Error>(())
//! ```
//!
//! Where a file cannot be mapped, as in a browser, [`GgufHeader`] says which bytes to read and does no I/O itself.
//!
//! GGUF and its block formats come from [ggml](https://github.com/ggml-org/ggml).

mod catalog;
mod companions;
#[cfg(not(target_family = "wasm"))]
mod disk;
mod element_type;
mod error;
mod escaped;
mod gguf;
mod info;
mod limits;
mod model;
mod safetensors;
mod scale;
mod sniff;
mod value;

pub use element_type::ElementType;
pub use error::{Error, ErrorKind};
pub use escaped::Escaped;
#[cfg(feature = "write")]
#[doc(hidden)]
pub use gguf::write;
pub use gguf::{GgufHeader, LocatedTensor, Parsed, PendingTensor};
pub use info::{Span, TensorInfo};
pub use model::{Model, Tensor};
pub use value::{Array, Text, Value};
