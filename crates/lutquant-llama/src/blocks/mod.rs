//! The blocks that layers are made of. Each reads the norm of the residual, and adds its result to the residual.
//!
//! A block's file has all three of its stages: `read` finds its tensors in the header, `load` uploads and compiles, and
//! the closure that `load` returns binds it into a pass.

mod attention;
mod delta_net;
mod feed_forward;
mod mamba;
mod projection;
mod recurrence;

pub use attention::Attention;
pub use delta_net::DeltaNet;
pub use feed_forward::FeedForward;
use lutquant::wgpu::{Buffer, WasmNotSendSync};
pub use mamba::Mamba;

use crate::error::Result;
use crate::load::{Loader, Sizes};
use crate::model::Binder;
use crate::tasks::BoxFuture;

pub trait Block: WasmNotSendSync {
    /// What it carries from one pass to the next.
    fn memory(&self, _: Sizes) -> Memory {
        Memory::default()
    }

    /// Whether its own kernels are within the device's limits.
    fn fits(&self, _: Sizes) -> bool {
        true
    }

    /// `memory` has a buffer of zeros for each size of [`Self::memory`].
    fn load<'a>(&'a self, loader: &'a Loader<'_>, memory: Vec<Buffer>) -> BoxFuture<'a, Result<Loaded>>;
}

#[derive(Default)]
pub struct Memory {
    /// The size of each buffer.
    pub bytes: Vec<u64>,
    /// Whether later tokens overwrite what earlier ones left, so that it cannot be rewound.
    pub is_overwritten: bool,
}

/// Adds a block's stages to a pass.
pub trait Bind: Fn(&mut Binder<'_>) -> Result<()> + WasmNotSendSync {}
impl<F: Fn(&mut Binder<'_>) -> Result<()> + WasmNotSendSync> Bind for F {}

pub type Loaded = Box<dyn Bind>;

pub fn loaded(bind: impl Fn(&mut Binder<'_>) -> Result<()> + WasmNotSendSync + 'static) -> Result<Loaded> {
    Ok(Box::new(bind))
}
