//! Linear and embedding layers for [burn](https://burn.dev), whose weights stay quantized on the GPU.
//!
//! They load from a GGUF or safetensors file, and take and give ordinary tensors of burn's wgpu back end. They run on
//! burn's own device, in order with its other work, and nothing passes through the host.
//!
//! ```no_run
//! use burn::tensor::{Device, Tensor};
//! use lutquant_burn::lutquant::files::Model;
//! use lutquant_burn::{Bridge, QuantizedLinearConfig};
//!
//! # pollster::block_on(async {
//! let (device, setup) = Device::wgpu_options().init_with_setup()?;
//! let bridge = Bridge::new(&device, &setup).await?;
//! let model = Model::open("model.gguf")?;
//! let up = QuantizedLinearConfig::new().load(&bridge, &model, "blk.0.ffn_up.weight").await?;
//!
//! let x = Tensor::<3>::ones([1, 7, up.d_input()], &device);
//! let y = up.forward(x)?.tanh();
//! # Ok::<(), Box<dyn std::error::Error>>(()) });
//! ```
//!
//! The layers are for inference. They hold no parameter that burn could train, save or move to another device.

mod bridge;
mod embedding;
mod error;
mod launch;
mod linear;

pub use bridge::Bridge;
pub use embedding::{QuantizedEmbedding, QuantizedEmbeddingConfig};
pub use error::Error;
pub use linear::{QuantizedLinear, QuantizedLinearConfig};
pub use lutquant;
