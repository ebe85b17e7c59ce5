//! The contract between a format and the kernels.
//!
//! Kernels see a row as *chunks* of 32 weights. At upload, [`Repack::repack`] turns each chunk into a few words; in a
//! kernel, the format's WGSL turns them back:
//!
//! ```wgsl
//! fn decode(words: Words, chunk: u32) -> Chunk
//! ```
//!
//! `Words` is an array with one `u32` for each of [`Decoder::spans`], and `chunk` is the chunk's number in its row.
//! `Chunk` is defined by `chunk_integers.wgsl` or `chunk_floats.wgsl`, according to [`Decoder::values`].

use crate::{Block, Wgsl, wgsl};

/// The weights in a chunk.
pub const CHUNK: usize = 32;

/// A format's side of the GPU.
pub trait Repack: Block {
    const DECODER: Decoder;

    /// One word for each of [`Decoder::spans`].
    type Words: AsRef<[u32]>;

    /// The words of chunk `chunk` of `row`. A word that chunks have in common is the OR of what each returns.
    fn repack(row: &[Self], chunk: usize) -> Self::Words;

    /// At least the largest magnitude in the block, and at most a few hundred times what its scale makes likely.
    /// Kernels that round weights to f16 normalise each row by it.
    fn bound(&self) -> f32;

    /// Sets the block's outermost scales to about `scale`, which turns random bytes into plausible weights.
    fn set_scale(&mut self, scale: f32);
}

/// The block that holds chunk `chunk` of `row`, and the chunk's number within that block.
#[inline]
pub fn block_of<B: Block>(row: &[B], chunk: usize) -> (&B, usize) {
    let chunks = B::WEIGHTS / CHUNK;
    (&row[chunk / chunks], chunk % chunks)
}

#[derive(Clone, Copy, Debug)]
pub struct Decoder {
    /// For each word of a chunk, how many consecutive chunks have it in common: 1, 2, 4 or 8.
    pub spans: &'static [u32],
    pub values: Values,
    pub table: Option<Table>,
    /// The file that defines `decode`, then those that it imports from its own crate, and any `to_f16`.
    pub sources: &'static [Wgsl],
}

impl Decoder {
    /// The file of a format that has a faster way to f16 than through its `Chunk`.
    pub fn own_way_to_f16(&self) -> Option<&'static str> {
        self.sources.iter().map(|file| file.name).find(|name| name.ends_with("/to_f16"))
    }
}

/// What a decoded chunk holds. Kernels skip the work for what a format lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Values {
    /// 32 int8, times a scale for the chunk or for each half of it, plus an offset for each scale.
    /// Without offsets, `gain` allows a last factor for the chunk.
    Integers { scale_per_half: bool, offsets: bool, gain: bool },
    /// 32 floats.
    Floats,
}

impl Values {
    pub const ONE_SCALE: Self = Self::Integers { scale_per_half: false, offsets: false, gain: false };
    pub const TWO_SCALES: Self = Self::Integers { scale_per_half: true, offsets: false, gain: false };

    /// The name of the file that defines `Chunk`.
    pub const fn file(self) -> &'static str {
        match self {
            Self::Integers { .. } => "lutquant-block/chunk_integers",
            Self::Floats => "lutquant-block/chunk_floats",
        }
    }
}

/// A lookup table, which kernels stage in workgroup memory and the decoder reads through `look_up(index)`.
#[derive(Clone, Copy, Debug)]
pub struct Table {
    pub entries: u32,
    /// 1 for entries of `u32`, 2 for `vec2<u32>`.
    pub entry_words: u32,
    pub words: fn() -> Vec<u32>,
}

impl Table {
    pub const fn bytes(&self) -> u32 {
        4 * self.entries * self.entry_words
    }
}

/// This crate's WGSL, which any decoder or kernel may import.
pub const FILES: &[Wgsl] = &[
    wgsl!("decoder"),
    wgsl!("chunk_floats"),
    wgsl!("chunk_integers"),
    wgsl!("half"),
    wgsl!("nibbles"),
    wgsl!("signs"),
];
