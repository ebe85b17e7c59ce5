use std::sync::Mutex;

use lutquant_shaders::compose::SharedGroup;

use super::{lock, scoped};
use crate::Context;
use crate::error::{Result, ensure_at_most};

/// The one scratch buffer of a context. Nothing in it outlives a call, so a larger one can replace it at any time:
/// calls look it up when they are recorded.
#[derive(Default)]
pub(crate) struct Workspace(Mutex<Option<WorkspaceGroups>>);

#[derive(Clone)]
pub(crate) struct WorkspaceGroups {
    buffer: wgpu::Buffer,
    pub readable: wgpu::BindGroup,
    pub writable: wgpu::BindGroup,
}

impl Workspace {
    pub fn bytes(&self) -> u64 {
        lock(&self.0).as_ref().map_or(0, |groups| groups.buffer.size())
    }

    /// For calls that bind ranges of it themselves. They keep this buffer, even once a larger one replaces it.
    pub fn buffer(&self) -> Option<wgpu::Buffer> {
        lock(&self.0).as_ref().map(|groups| groups.buffer.clone())
    }

    pub fn groups(&self) -> Option<WorkspaceGroups> {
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
        let grown = scoped(self.device(), "allocating the workspace", || {
            let buffer = self.storage_buffer("lutquant workspace", bytes);
            let whole = buffer.as_entire_buffer_binding();
            WorkspaceGroups {
                buffer: buffer.clone(),
                readable: self
                    .bind_group(&self.shared_group_layout(SharedGroup::Inputs), [whole.clone(), whole.clone()]),
                writable: self.bind_group(&self.shared_group_layout(SharedGroup::Workspace), [whole]),
            }
        });
        let grown = grown.await?;
        let mut current = lock(&self.0.workspace.0);
        if current.as_ref().is_none_or(|current| current.buffer.size() < bytes) {
            *current = Some(grown);
        }
        Ok(())
    }
}
