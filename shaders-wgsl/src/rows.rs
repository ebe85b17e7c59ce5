//! The kernel that decodes rows of weights to floats, for dequantize and get_rows.

use lutquant_block::decoder::{CHUNK, Values};
use lutquant_block::layout::TILE_ROWS;

use crate::compose::{Binding, Composer, Shader, SharedGroup};
use crate::weights::Rows;
use crate::wgsl;

/// The uniform, the weights, their table and their scales, the ids and the output.
const BINDINGS: &[Binding] =
    &[Binding::Uniform, Binding::Write, Binding::Read, Binding::Read, Binding::Write, Binding::Write];

/// The type of an output's numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Float {
    F32,
    F16,
    Bf16,
}

/// rows.wgsl, for one format and row length.
#[derive(Clone, Copy, Debug)]
pub struct Decode {
    pub rows: Rows,
    pub output: Float,
    pub has_scales: bool,
    /// Lets f16 come from `pack2x16float`, where that rounds as it should. The baseline does not.
    pub may_pack: bool,
    /// A power of two, and at least [`Self::MIN_THREADS`].
    pub threads: u32,
}

impl Decode {
    pub const MIN_THREADS: u32 = 32;

    /// The chunks of each row that a workgroup decodes in one step.
    pub fn step_chunks(&self) -> u32 {
        self.threads / TILE_ROWS as u32
    }

    /// A thread holds the words of all its steps in registers.
    pub fn most_steps(&self) -> u32 {
        if self.has_floats() { 1 } else { 4 }
    }

    pub fn workgroup_bytes(&self) -> u32 {
        let staged_words = if self.has_floats() { CHUNK as u32 } else { 12 };
        4 * (self.threads * staged_words + 2 * TILE_ROWS as u32) + self.rows.table_bytes(1)
    }

    pub fn compose(&self) -> Shader {
        let mut composer = Composer::default();
        composer
            .count("THREADS", self.threads)
            .count("MOST_STEPS", self.most_steps())
            .count("CHUNK_WORDS", self.chunk_words())
            .count("STORES_PER_ROW", self.chunk_words() / TILE_ROWS as u32)
            .count("INPUT_BINDING", 4)
            .flag("HAS_SCALES", self.has_scales)
            .file(wgsl!("rows/rows.wgsl"))
            .file(if self.has_interior() { wgsl!("rows/interior.wgsl") } else { wgsl!("rows/interior_none.wgsl") })
            .file(if self.has_floats() { wgsl!("rows/staged_floats.wgsl") } else { wgsl!("rows/staged_integers.wgsl") })
            .file(match self.output {
                Float::F16 if self.may_pack => wgsl!("rows/quick_f16.wgsl"),
                // Only the float formats hold NaNs of any bits.
                Float::Bf16 if !self.has_floats() => wgsl!("rows/quick_bf16.wgsl"),
                _ => wgsl!("rows/quick_none.wgsl"),
            })
            .file(match self.output {
                Float::F32 => wgsl!("rows/to_f32.wgsl"),
                Float::F16 => wgsl!("rows/to_f16.wgsl"),
                Float::Bf16 => wgsl!("rows/to_bf16.wgsl"),
            });
        if self.output != Float::F32 {
            composer.file(wgsl!("common/narrow.wgsl"));
        }
        self.rows.add_to(composer.file(wgsl!("common/arena.wgsl")), 1);
        composer.finish(format!("lutquant {} rows to {:?}", self.rows.format, self.output), BINDINGS, SharedGroup::None)
    }

    fn has_interior(&self) -> bool {
        self.output != Float::F32 && !self.has_floats() && self.rows.chunks >= self.most_steps() * self.step_chunks()
    }

    fn has_floats(&self) -> bool {
        self.rows.decoder.values == Values::Floats
    }

    /// The words of output that a chunk gives.
    fn chunk_words(&self) -> u32 {
        if self.output == Float::F32 { CHUNK as u32 } else { CHUNK as u32 / 2 }
    }
}
