//! Multiply by lookup-table quantized LLM weights on any [`wgpu`] device, without ever unpacking them.
//!
//! ```
//! use lutquant::{Context, Format, Matrix};
//!
//! # pollster::block_on(async {
//! // One IQ4_NL block: the f16 scale 2.0, then 32 codes that all select the level 1.
//! let block = [[0x00, 0x40].as_slice(), &[0x88; 16]].concat();
//!
//! let gpu = Context::request().await?;
//! let weights = gpu.upload(&Matrix::new(Format::Iq4Nl, &[1, 32], &block)?).await?;
//! let y = gpu.multiply(&weights, &[0.5; 32]).await?;
//! assert!((y[0] - 32.0).abs() < 1e-3);
//! # Ok::<(), lutquant::Error>(()) }).unwrap();
//! ```
//!
//! # In an app
//!
//! An app brings its own device, buffers and compute pass. Each stage is cheaper than the one before it:
//!
//! | Stage | Call | How often |
//! |---|---|---|
//! | Wrap the device | [`Context::new`] | once |
//! | Repack and upload | [`Context::upload`], or [`Context::begin_upload`] in pieces | once a tensor |
//! | Compile | [`Context::matmul`] and the other ops, then `prepare` | once an op |
//! | Check buffers | [`Matmul::bind`] | when a buffer, offset or column count changes |
//! | Record | [`Call::record`] | every pass |
//!
//! ```
//! # use lutquant::{Capabilities, Context, Format, Matrix, wgpu};
//! # pollster::block_on(async {
//! let instance = wgpu::Instance::default();
//! let adapter = instance.request_adapter(&Default::default()).await?;
//! let (device, queue) = adapter.request_device(&lutquant::device_descriptor(&adapter)).await?;
//! let gpu = Context::new(&device, &queue, Capabilities::of(&instance, &adapter));
//!
//! # let bytes = [[0x00, 0x40].as_slice(), &[0x88; 16]].concat().repeat(3);
//! let weights = gpu.upload(&Matrix::new(Format::Iq4Nl, &[3, 32], &bytes)?).await?;
//! let op = gpu.matmul(&weights).max_columns(2).prepare().await?;
//! # let x = gpu.create_buffer(&[1.0f32; 64]).await?;
//! # let y = gpu.create_buffer(&[0.0f32; 6]).await?;
//! let call = op.bind(x.slice(..), y.slice(..), 2)?;
//!
//! let mut encoder = device.create_command_encoder(&Default::default());
//! call.record(&mut encoder.begin_compute_pass(&Default::default()));
//! queue.submit([encoder.finish()]);
//! # assert!(gpu.read::<f32>(&y).await?.iter().all(|y| (y - 64.0).abs() < 1e-3));
//! # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
//! ```
//!
//! No future waits inside `poll` for the GPU, a compiler or a repack, so a frame loop can poll them. They are woken under
//! any executor, whether or not the app polls the device, and natively `pollster::block_on` is all that they need.
//!
//! # Ops
//!
//! | Op | For |
//! |---|---|
//! | [`Context::matmul`], [`Context::experts`] | Products, with a fused norm, bias, gate and residual: see [`ProductBuilder`] |
//! | [`Context::router`] | A token's experts and their weights |
//! | [`Context::rms_norm`] | Norms of rows, heads and groups |
//! | [`Context::ssm_conv`], [`Context::ssm_scan`], [`Context::delta_net`] | Recurrent layers |
//! | [`Context::get_rows`], [`Context::dequantize`] | Embeddings, and decoded weights |
//!
//! # Shapes
//!
//! Shapes are in NumPy's order, slowest axis first. A weight matrix has `m` rows of `k` weights. Activations are `n`
//! *columns* of `k` consecutive numbers, and a result is `n` columns of `m`.
//!
//! # Compatibility
//!
//! What this documentation shows keeps working in every later release. Hidden items, and all that the `test-hooks`
//! feature adds, may change in any.
#![cfg_attr(target_family = "wasm", allow(clippy::arc_with_non_send_sync, reason = "shared natively"))]

pub(crate) mod call;
#[doc(hidden)]
pub mod check;
pub(crate) mod context;
pub(crate) mod device;
pub(crate) mod error;
pub(crate) mod format;
pub(crate) mod numbers;
pub(crate) mod ops;
pub mod reference;
#[doc(hidden)]
pub mod synthetic;
pub(crate) mod tune;
pub(crate) mod weights;

pub use call::{Call, View};
pub use context::{Context, prepare_all};
pub use device::{Capabilities, DeviceRequest, device_descriptor, extend_device_descriptor};
pub use error::Error;
pub use format::Format;
pub use numbers::{FloatType, Precision};
#[cfg(feature = "test-hooks")]
#[doc(hidden)]
pub use ops::catalogue;
pub use ops::conv::{ConvBuilder, ConvInputs, ConvShape, SsmConv};
pub use ops::delta_net::{DeltaNet, DeltaNetBuilder, DeltaNetInputs, DeltaNetKernel, DeltaNetShape};
#[cfg(feature = "fp4")]
pub use ops::e2m1::{ConvertE2m1, E2m1Builder, E2m1Kernel};
pub use ops::matmul::{Experts, Gate, Kernel, Matmul, ProductBuilder};
pub use ops::norm::{NormBuilder, NormGate, NormShape, RmsNorm};
pub use ops::router::{Router, RouterBuilder};
pub use ops::rows::{Dequantize, GetRows, RowsBuilder};
pub use ops::scan::{ScanBuilder, ScanInputs, ScanKernel, ScanShape, SsmScan};
pub use ops::self_test::SelfTest;
pub use ops::sequences::Sequences;
pub use tune::{Profile, Tuned, Tuner};
pub use weights::{AsMatrix, Descriptor, Matrix, Upload, Weights};

#[cfg(feature = "files")]
pub use lutquant_files as files;
pub use wgpu;
