use std::sync::Arc;

use lutquant_block::layout::TILE_ROWS;

use super::{AsMatrix, Descriptor, Segment, SegmentPlan, Uploaded, Weights};
use crate::device::{Download, for_each_in_parallel, lock};
use crate::error::{Result, ensure_at_most, ensure_equal};
use crate::{Context, Error, Format};

/// The bytes that are repacked and submitted at a time. Two such pieces may be on their way.
const PIECE_BYTES: usize = 4 << 20;

impl Context {
    /// Repacks a [`Matrix`](crate::Matrix) or a file's tensor and uploads it. Host memory stays within a few pieces
    /// of 4 MiB, however large the tensor.
    pub async fn upload(&self, weights: &impl AsMatrix) -> Result<Weights> {
        let matrix = weights.as_matrix()?;
        let descriptor = matrix.descriptor();
        let mut upload = self.begin_upload(descriptor).await?;
        let piece_rows = (PIECE_BYTES / descriptor.row_bytes().max(1)).max(1).next_multiple_of(TILE_ROWS);
        for start in (0..descriptor.total_rows()).step_by(piece_rows) {
            upload.write(&matrix.blocks(start..descriptor.total_rows().min(start + piece_rows))?).await?;
        }
        upload.finish().await
    }

    /// Allocates for a tensor whose bytes arrive in pieces, from a download or a browser's `File`.
    pub async fn begin_upload(&self, descriptor: &Descriptor) -> Result<Upload> {
        let plans = SegmentPlan::split(descriptor, &self.traits())?;
        let table = self.table(descriptor.format()).await?;
        let mut segments = Vec::new();
        self.reclaim();
        for plan in plans {
            let buffer = self.scoped("allocating weights", || self.storage_buffer("lutquant weights", plan.bytes()));
            segments.push(Segment { plan, buffer: buffer.await? });
        }
        Ok(Upload {
            weights: Uploaded { context: self.clone(), descriptor: descriptor.clone(), table, segments },
            received: 0,
            next: (0, 0),
            unfinished_tile: Vec::new(),
            repacked: Vec::new(),
            in_flight: None,
            is_spoiled: false,
        })
    }

    async fn table(&self, format: Format) -> Result<wgpu::Buffer> {
        if let Some(table) = lock(&self.0.tables).get(&format) {
            return Ok(table.clone());
        }
        let words = format.spec().decoder.table.map_or(vec![0; 4], |table| (table.words)());
        ensure_at_most("the format's table, in bytes,", 4 * words.len(), self.traits().binding_bytes)?;
        let fill = || self.filled_buffer("lutquant table", bytemuck::cast_slice(&words));
        let table = self.scoped("uploading a table", fill).await?;
        Ok(lock(&self.0.tables).entry(format).or_insert(table).clone())
    }
}

/// A tensor on its way to the GPU. Dropping it frees what it has allocated.
#[derive(Debug)]
#[must_use]
pub struct Upload {
    weights: Uploaded,
    received: u64,
    /// The segment, and the tile in it, that the next bytes belong to.
    next: (usize, u32),
    unfinished_tile: Vec<u8>,
    repacked: Vec<[u32; TILE_ROWS]>,
    in_flight: Option<Download>,
    /// Set while a write is under way, so that one that fails or is cancelled leaves no hole unnoticed.
    is_spoiled: bool,
}

impl Upload {
    /// Takes the next bytes of the tensor, as a GGUF file holds them. Pieces may have any length.
    pub async fn write(&mut self, mut bytes: &[u8]) -> Result<()> {
        self.ensure_unspoiled()?;
        let received = self.received + bytes.len() as u64;
        ensure_at_most("the size of the weights, in bytes,", received, self.weights.descriptor.size_in_bytes())?;
        self.is_spoiled = true;
        while !bytes.is_empty() {
            let missing = self.file_bytes_of(self.next.1) - self.unfinished_tile.len();
            if self.unfinished_tile.is_empty() && bytes.len() >= missing {
                bytes = &bytes[self.write_tiles(bytes).await?..];
                continue;
            }
            let (taken, rest) = bytes.split_at(missing.min(bytes.len()));
            self.unfinished_tile.extend_from_slice(taken);
            bytes = rest;
            if taken.len() == missing {
                let tile = std::mem::take(&mut self.unfinished_tile);
                self.write_tiles(&tile).await?;
            }
        }
        (self.received, self.is_spoiled) = (received, false);
        Ok(())
    }

    /// Waits for the last piece. All of the tensor's bytes must have been written.
    pub async fn finish(mut self) -> Result<Weights> {
        self.ensure_unspoiled()?;
        ensure_equal("the size of the weights, in bytes,", self.received, self.weights.descriptor.size_in_bytes())?;
        if let Some(last) = self.in_flight.take() {
            last.finish(|_| ()).await?;
        }
        Ok(Weights(Arc::new(self.weights)))
    }

    fn ensure_unspoiled(&self) -> Result<()> {
        let reason = "going on with an upload after a write failed or was cancelled";
        if self.is_spoiled { Err(Error::Unsupported { reason: reason.into() }) } else { Ok(()) }
    }

    /// The bytes in the file of one tile of the current segment.
    fn file_bytes_of(&self, tile: u32) -> usize {
        let descriptor = &self.weights.descriptor;
        self.weights.segments[self.next.0].plan.rows_of_tile(tile, descriptor.rows()).len() * descriptor.row_bytes()
    }

    /// Uploads a piece of whole tiles, at least one, from the start of `bytes`. Returns how many bytes they were.
    async fn write_tiles(&mut self, bytes: &[u8]) -> Result<usize> {
        let (segment, first_tile) = self.next;
        let plan = self.weights.segments[segment].plan;
        let (mut tiles, mut taken) = (Vec::new(), 0);
        for tile in (first_tile..plan.tiles()).take((2 * PIECE_BYTES).div_ceil(plan.tile_bytes as usize)) {
            let Some(tile) = bytes.get(taken..taken + self.file_bytes_of(tile)).filter(|_| taken < PIECE_BYTES) else {
                break;
            };
            taken += tile.len();
            tiles.push(tile);
        }
        let end = first_tile + tiles.len() as u32;
        let exponents = self.repack(tiles, plan.tile_bytes as usize);

        let (context, buffer) = (&self.weights.context, &self.weights.segments[segment].buffer);
        let written = context.scoped("uploading weights", || {
            let first_tile = u64::from(first_tile);
            context.queue().write_buffer(buffer, first_tile * plan.tile_bytes, bytemuck::cast_slice(&self.repacked));
            let offset = plan.exponents_offset() + first_tile * TILE_ROWS as u64;
            context.queue().write_buffer(buffer, offset, exponents.as_flattened());
        });
        written.await?;
        // Staging memory is freed only once its piece has arrived.
        if let Some(previous) = self.in_flight.replace(context.start_download(buffer, 0, 4).await?) {
            previous.finish(|_| ()).await?;
        }
        self.next = if end == plan.tiles() { (segment + 1, 0) } else { (segment, end) };
        Ok(taken)
    }

    /// Fills `self.repacked`, and returns each row's exponent.
    fn repack(&mut self, tiles: Vec<&[u8]>, tile_bytes: usize) -> Vec<[u8; TILE_ROWS]> {
        let descriptor = &self.weights.descriptor;
        let (repack_row, row_bytes) = (descriptor.format().spec().repack_row, descriptor.row_bytes());
        let row_words = tile_bytes / (4 * TILE_ROWS);
        let mut exponents = vec![[0; TILE_ROWS]; tiles.len()];
        self.repacked.resize(tiles.len() * row_words, [0; TILE_ROWS]);
        let jobs = tiles.into_iter().zip(self.repacked.chunks_mut(row_words)).zip(&mut exponents).collect();
        for_each_in_parallel(jobs, |((bytes, tile), exponents)| {
            tile.fill([0; TILE_ROWS]);
            for (row, bytes) in bytes.chunks(row_bytes).enumerate() {
                exponents[row] = repack_row(bytes, row, tile);
            }
        });
        exponents
    }
}
