use std::sync::Mutex;

use crate::Context;
use crate::device::lock;
use crate::error::{Result, ensure_at_most};

/// The scratch memory of a context. Nothing in it outlives a part of a call, so a larger buffer can take the place of
/// one at any time.
#[derive(Default)]
pub(crate) struct Workspace(Mutex<Areas>);

/// The workspace is two buffers, because no dispatch may read one buffer and also write to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Area {
    /// Converted and staged operands.
    Scratch,
    /// What a matmul gives for each slot of its experts, or for each slice of k, until a pass adds it up.
    Summands,
}

/// The buffer of each [`Area`] that has been reserved.
pub(super) type Areas = [Option<wgpu::Buffer>; 2];

/// Room in [`Area::Scratch`] for an op of any number of columns, in case it has to [stage](super::staging) operands.
#[derive(Clone, Copy, Debug)]
pub(crate) struct StagingRoom {
    /// Of all operands together.
    column_bytes: u64,
    bytes: u64,
}

impl StagingRoom {
    const WANTED_COLUMNS: u64 = 512;
    const MAX_BYTES: u64 = 16 << 20;

    pub async fn reserve(context: &Context, operands: u64, column_bytes: u64) -> Result<Self> {
        let (device, column_bytes) = (context.traits(), operands * column_bytes.max(4));
        let padding = operands * device.binding_alignment;
        let wanted = (Self::WANTED_COLUMNS * column_bytes).min(Self::MAX_BYTES).max(column_bytes);
        let reserved = (wanted + padding).min(device.binding_bytes);
        context.reserve_workspace(Area::Scratch, reserved).await?;
        Ok(Self { column_bytes, bytes: reserved.saturating_sub(padding) })
    }

    /// How many columns it holds: at least one.
    pub fn columns(&self) -> Result<u32> {
        ensure_at_most("the scratch memory of one column, in bytes,", self.column_bytes, self.bytes)?;
        Ok((self.bytes / self.column_bytes) as u32)
    }
}

impl Workspace {
    pub fn bytes(&self) -> u64 {
        lock(&self.0).iter().flatten().map(wgpu::Buffer::size).sum()
    }

    pub(super) fn areas(&self) -> Areas {
        lock(&self.0).clone()
    }
}

impl Context {
    /// Grows an area of the workspace to at least `bytes`.
    pub(crate) async fn reserve_workspace(&self, area: Area, bytes: u64) -> Result<()> {
        let bytes = bytes.max(16).next_multiple_of(16);
        let is_short = |areas: &Areas| areas[area as usize].as_ref().is_none_or(|buffer| buffer.size() < bytes);
        if !is_short(&self.0.workspace.areas()) {
            return Ok(());
        }
        ensure_at_most("the scratch memory of one column, in bytes,", bytes, self.traits().binding_bytes)?;
        let allocate = move |context: &Context| context.storage_buffer("lutquant workspace", bytes);
        let grown = self.scoped_in_background("allocating the workspace", allocate).await?;
        let mut areas = lock(&self.0.workspace.0);
        if is_short(&areas) {
            areas[area as usize] = Some(grown);
        }
        Ok(())
    }
}
