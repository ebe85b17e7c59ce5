//! The constants of each head, as common/row_blocks.wgsl reads them.

use crate::Context;
use crate::error::{Result, ensure_at_most};

/// The vectors that hold the constants of `heads` heads.
pub(crate) fn head_pairs(heads: usize) -> u32 {
    heads.div_ceil(2).max(1) as u32
}

/// Refuses more heads than a uniform holds. WebGPU's default limits leave these kernels no further storage buffer.
pub(crate) fn ensure_constants_fit(context: &Context, heads: usize) -> Result<()> {
    let most = context.device().limits().max_uniform_buffer_binding_size / 16 * 2;
    ensure_at_most("the number of heads that have constants", heads, most)
}

/// A uniform with two numbers for each of `heads` heads, one from each of `constants`. An empty one gives zeros.
pub(crate) async fn upload_constants(context: &Context, heads: usize, constants: [&[f32]; 2]) -> Result<wgpu::Buffer> {
    let of_head = |head: usize| constants.map(|numbers| numbers.get(head).copied().unwrap_or(0.0));
    let numbers: Vec<[f32; 2]> = (0..2 * head_pairs(heads) as usize).map(of_head).collect();
    let fill = move |context: &Context| {
        let usage = wgpu::BufferUsages::UNIFORM | wgpu::BufferUsages::COPY_DST;
        let buffer = context.buffer("lutquant constants", size_of_val(&numbers[..]) as u64, usage);
        context.queue().write_buffer(&buffer, 0, bytemuck::cast_slice(&numbers));
        buffer
    };
    context.scoped_in_background("uploading constants", fill).await
}
