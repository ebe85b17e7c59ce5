//! The tiles that are repacked and submitted together.

use std::ops::Range;
use std::sync::OnceLock;

use lutquant_block::layout::TILE_ROWS;
use wgpu::WasmNotSendSync;

use super::{Descriptor, Segment};
use crate::device::{Staging, for_each_in_parallel};
use crate::error::Result;
use crate::{Context, Error, Format};

const PIECE_BYTES: usize = 4 << 20;
/// What one thread repacks at a time, within its cache.
const GROUP_BYTES: usize = 128 << 10;

pub(super) struct Piece {
    segment: Segment,
    pub tiles: Range<u32>,
    format: Format,
    row_bytes: usize,
    /// Where each tile lies in `bytes`.
    sources: Vec<Range<usize>>,
    /// As the file has them, as far as they have arrived.
    pub bytes: Vec<u8>,
}

/// A piece in the GPU's layout.
pub(super) struct Repacked {
    /// From a staging buffer into the segment, unless the piece has been written to the queue.
    pub copy: Option<(wgpu::CommandBuffer, Staging)>,
    /// For the next piece, because fresh pages are slow to touch.
    pub allocation: Vec<u8>,
}

impl Piece {
    /// At least one tile of `segment`, from `first_tile` on.
    pub fn new(descriptor: &Descriptor, segment: &Segment, first_tile: u32, mut bytes: Vec<u8>) -> Self {
        let (plan, row_bytes, mut sources, mut end) = (segment.plan, descriptor.row_bytes(), Vec::new(), 0);
        for tile in (first_tile..plan.tiles()).take((PIECE_BYTES / plan.tile_bytes as usize).max(1)) {
            let start = end;
            end += plan.rows_of_tile(tile, descriptor.rows()).len() * row_bytes;
            sources.push(start..end);
        }
        bytes.clear();
        bytes.reserve_exact(end);
        let tiles = first_tile..first_tile + sources.len() as u32;
        Self { segment: segment.clone(), tiles, format: descriptor.format(), row_bytes, sources, bytes }
    }

    pub fn missing_bytes(&self) -> usize {
        self.sources.last().map_or(0, |last| last.end) - self.bytes.len()
    }

    /// Call this inside an error scope.
    pub fn repack(self, context: &Context) -> Result<Repacked> {
        // A browser maps a buffer by making two more, whereas its queue uses the same memory over and over.
        let copy = if cfg!(target_family = "wasm") {
            self.write_to(context.queue());
            None
        } else {
            Some(self.stage(context)?)
        };
        Ok(Repacked { copy, allocation: self.bytes })
    }

    fn write_to(&self, queue: &wgpu::Queue) {
        let Segment { plan, buffer } = &self.segment;
        self.for_each_group(|tile, words, exponents| {
            let tile = u64::from(self.tiles.start) + tile;
            queue.write_buffer(buffer, tile * plan.tile_bytes, words);
            queue.write_buffer(buffer, plan.exponents_offset() + tile * TILE_ROWS as u64, exponents);
        });
    }

    /// The staging buffer gets the tiles, and then their rows' exponents.
    fn stage(&self, context: &Context) -> Result<(wgpu::CommandBuffer, Staging)> {
        let (Segment { plan, buffer }, first_tile) = (&self.segment, u64::from(self.tiles.start));
        let [tiles_bytes, exponents_bytes] =
            [plan.tile_bytes, TILE_ROWS as u64].map(|each| each * self.sources.len() as u64);
        let staging = context.upload_staging(tiles_bytes + exponents_bytes);
        let refusal = OnceLock::new();
        let write =
            |offset: u64, bytes: &[u8]| match staging.0.get_mapped_range_mut(offset..offset + bytes.len() as u64) {
                Ok(mut range) => range.copy_from_slice(bytes),
                Err(error) => _ = refusal.set(error.to_string()),
            };
        self.for_each_group(|tile, words, exponents| {
            write(tile * plan.tile_bytes, words);
            write(tiles_bytes + tile * TILE_ROWS as u64, exponents);
        });
        if let Some(message) = refusal.into_inner() {
            return Err(Error::Device { action: "uploading weights".into(), message });
        }
        staging.0.unmap();

        let mut encoder = context.device().create_command_encoder(&Default::default());
        encoder.copy_buffer_to_buffer(&staging.0, 0, buffer, first_tile * plan.tile_bytes, tiles_bytes);
        let exponents_offset = plan.exponents_offset() + first_tile * TILE_ROWS as u64;
        encoder.copy_buffer_to_buffer(&staging.0, tiles_bytes, buffer, exponents_offset, exponents_bytes);
        Ok((encoder.finish(), staging))
    }

    /// `take` gets a group's first tile, counted within the piece, its words, and its rows' exponents.
    fn for_each_group(&self, take: impl Fn(u64, &[u8], &[u8]) + WasmNotSendSync) {
        let group = GROUP_BYTES.div_ceil(self.segment.plan.tile_bytes as usize);
        for_each_in_parallel((0..).step_by(group).zip(self.sources.chunks(group)).collect(), |(tile, sources)| {
            let (words, exponents) = self.repack_tiles(sources);
            take(tile, bytemuck::cast_slice(&words), exponents.as_flattened());
        });
    }

    fn repack_tiles(&self, sources: &[Range<usize>]) -> (Vec<[u32; TILE_ROWS]>, Vec<[u8; TILE_ROWS]>) {
        let (repack_row, row_words) =
            (self.format.spec().repack_row, self.segment.plan.tile_bytes as usize / (4 * TILE_ROWS));
        let mut words = vec![[0; TILE_ROWS]; sources.len() * row_words];
        let mut exponents = vec![[0; TILE_ROWS]; sources.len()];
        for ((source, tile), exponents) in sources.iter().zip(words.chunks_mut(row_words)).zip(&mut exponents) {
            for (row, bytes) in self.bytes[source.clone()].chunks(self.row_bytes).enumerate() {
                exponents[row] = repack_row(bytes, row, tile);
            }
        }
        (words, exponents)
    }
}
