//! Binds an input and an output that may be ranges of one buffer, without copying either. See arena.wgsl.

use std::num::NonZeroU64;

use crate::Context;
use crate::device::{DeviceTraits, scoped};
use crate::error::Result;
use crate::view::{Bound, Operand};

/// What an op keeps in order to bind that way.
#[derive(Debug)]
pub(crate) struct Arena {
    /// Stands in for an input that needs no binding of its own. Nothing reads or writes it.
    stand_in: wgpu::Buffer,
}

/// The two bindings of arena.wgsl, and the words of its `Arena`.
pub(crate) struct Pair<'a> {
    pub bindings: [wgpu::BufferBinding<'a>; 2],
    pub uniform: [u32; 4],
}

impl Arena {
    pub async fn new(context: &Context) -> Result<Self> {
        let create = || Self { stand_in: context.storage_buffer("lutquant stand-in", 4) };
        scoped(context.device(), "preparing an op", create).await
    }

    /// The limits to cut windows by. In one buffer, a window of each operand must fit a single binding.
    pub fn traits(context: &Context, input: &Operand<'_>, output: &Operand<'_>) -> DeviceTraits {
        let traits = context.traits();
        let sharing = if input.buffer == output.buffer { 2 } else { 1 };
        DeviceTraits { binding_bytes: (traits.binding_bytes / sharing) & !15, ..traits }
    }

    /// The rows of `output` are `row_bytes` long.
    pub fn pair<'a>(&'a self, input: Option<&Bound<'a>>, output: &Bound<'a>, row_bytes: u64) -> Pair<'a> {
        let stand_in = Bound::whole(&self.stand_in);
        let input = input.unwrap_or(&stand_in);
        let [input_start, output_start] = [input, output].map(|bound| bound.start_and_stride(4)[0]);
        let (input, output, halves) = (input.binding.clone(), output.binding.clone(), (row_bytes / 2) as u32);
        let [input_end, output_end] = [&input, &output].map(|bound| bound.offset + bound.size.map_or(0, u64::from));
        if input.buffer != output.buffer || input_end <= output.offset || output_end <= input.offset {
            return Pair { bindings: [input, output], uniform: [input_start, 0, output_start, halves] };
        }
        let offset = input.offset.min(output.offset);
        let size = NonZeroU64::new(input_end.max(output_end) - offset);
        let words_before = |binding: &wgpu::BufferBinding<'_>| ((binding.offset - offset) / 4) as u32;
        Pair {
            uniform: [words_before(&input) + input_start, 1, words_before(&output) + output_start, halves],
            bindings: [stand_in.binding, wgpu::BufferBinding { buffer: output.buffer, offset, size }],
        }
    }
}
