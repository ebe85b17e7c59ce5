use std::sync::Mutex;

use crate::Context;
use crate::device::lock;
use crate::error::{Result, ensure_at_most};

/// The one scratch buffer of a context. Nothing in it outlives a part of a call, so a larger one can replace it at any
/// time.
#[derive(Default)]
pub(crate) struct Workspace(Mutex<Option<wgpu::Buffer>>);

impl Workspace {
    pub fn bytes(&self) -> u64 {
        lock(&self.0).as_ref().map_or(0, wgpu::Buffer::size)
    }

    pub(super) fn buffer(&self) -> Option<wgpu::Buffer> {
        lock(&self.0).clone()
    }
}

impl Context {
    /// Grows the workspace to at least `bytes`.
    pub(crate) async fn reserve_workspace(&self, bytes: u64) -> Result<()> {
        let bytes = bytes.max(16).next_multiple_of(16);
        if bytes <= self.workspace_bytes() {
            return Ok(());
        }
        ensure_at_most("the scratch memory of one column, in bytes,", bytes, self.traits().binding_bytes)?;
        let allocate = move |context: &Context| context.storage_buffer("lutquant workspace", bytes);
        let grown = self.scoped_in_background("allocating the workspace", allocate).await?;
        let mut current = lock(&self.0.workspace.0);
        if current.as_ref().is_none_or(|current| current.size() < bytes) {
            *current = Some(grown);
        }
        Ok(())
    }
}
