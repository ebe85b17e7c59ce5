use std::collections::VecDeque;
use std::fmt;

use super::piece::{Piece, Repacked};
use super::{AsMatrix, Descriptor, Segment, SegmentPlan, Uploaded, Weights};
use crate::device::{Completion, Pace, STEP_BYTES, Task, lock};
use crate::error::{Result, ensure_at_most, ensure_equal};
use crate::{Context, Error, Format};

/// The pieces that are being repacked while the next one fills.
const MOST_REPACKING: usize = 2;

impl Context {
    /// Repacks a [`Matrix`](crate::Matrix) or a file's tensor and uploads it. Host memory stays within a few pieces
    /// of 4 MiB, however large the tensor.
    pub async fn upload(&self, weights: &impl AsMatrix) -> Result<Weights> {
        let matrix = weights.as_matrix()?;
        let descriptor = matrix.descriptor();
        let mut upload = self.begin_upload(descriptor).await?;
        // A file may have to read or convert the rows, so they are taken a few at a time.
        let step = STEP_BYTES.div_ceil(descriptor.row_bytes().max(1));
        for start in (0..descriptor.total_rows()).step_by(step) {
            upload.write(&matrix.blocks(start..descriptor.total_rows().min(start + step))?).await?;
        }
        upload.finish().await
    }

    /// Allocates for a tensor whose bytes arrive in pieces, from a download or a browser's `File`.
    pub async fn begin_upload(&self, descriptor: &Descriptor) -> Result<Upload> {
        let weights = self.allocate(descriptor).await?;
        // Uploads may submit, so this spares `prepare` from it. The ops that need the outcome ask again.
        if self.traits().subgroups {
            _ = self.ensure_subgroups_are_consecutive().await;
        }
        Ok(Upload {
            weights,
            received: 0,
            next: (0, 0),
            filling: None,
            repacking: VecDeque::new(),
            submitted: None,
            spare: Vec::new(),
            pace: Pace::start(),
            is_spoiled: false,
        })
    }

    /// Weights that are all zeros.
    pub(crate) async fn allocate(&self, descriptor: &Descriptor) -> Result<Uploaded> {
        let plans = SegmentPlan::split(descriptor, &self.traits())?;
        let table = self.table(descriptor.format()).await?;
        let allocate = |context: Context| async move {
            // Weights that were dropped while in use make room first.
            context.poll_device();
            let mut segments = Vec::new();
            for plan in plans {
                let allocate = || context.storage_buffer("lutquant weights", plan.bytes());
                segments.push(Segment { plan, buffer: context.scoped("allocating weights", allocate).await? });
            }
            Ok(segments)
        };
        let segments = self.in_background(allocate).await?;
        Ok(Uploaded { context: self.clone(), descriptor: descriptor.clone(), table, segments })
    }

    async fn table(&self, format: Format) -> Result<wgpu::Buffer> {
        if let Some(table) = lock(&self.0.tables).get(&format) {
            return Ok(table.clone());
        }
        let words = format.spec().decoder.table.map_or(vec![0; 4], |table| (table.words)());
        ensure_at_most("the format's table, in bytes,", 4 * words.len(), self.traits().binding_bytes)?;
        let fill = move |context: &Context| context.filled_buffer("lutquant table", bytemuck::cast_slice(&words));
        let table = self.scoped_in_background("uploading a table", fill).await?;
        Ok(lock(&self.0.tables).entry(format).or_insert(table).clone())
    }
}

/// A tensor on its way to the GPU. Dropping it frees what it has allocated.
#[must_use]
pub struct Upload {
    weights: Uploaded,
    received: u64,
    /// The segment, and the tile in it, where the next piece starts.
    next: (usize, u32),
    filling: Option<Piece>,
    repacking: VecDeque<Task<Result<Repacked>>>,
    submitted: Option<Completion>,
    spare: Vec<u8>,
    pace: Pace,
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
            let mut piece = self.filling.take().unwrap_or_else(|| self.next_piece());
            let (step, rest) = bytes.split_at(piece.missing_bytes().min(STEP_BYTES).min(bytes.len()));
            piece.bytes.extend_from_slice(step);
            bytes = rest;
            if piece.missing_bytes() > 0 {
                self.filling = Some(piece);
                self.pace.keep().await;
            } else {
                self.send(piece).await?;
            }
        }
        (self.received, self.is_spoiled) = (received, false);
        Ok(())
    }

    /// Waits for the last piece. All of the tensor's bytes must have been written.
    pub async fn finish(mut self) -> Result<Weights> {
        self.ensure_unspoiled()?;
        ensure_equal("the size of the weights, in bytes,", self.received, self.weights.descriptor.size_in_bytes())?;
        if let Some(last) = self.submitted.take() {
            last.end().await?;
        }
        // A lost device ends its work too.
        if self.weights.context.0.loss.is_lost().await {
            return Err(Error::DeviceLost);
        }
        Ok(Weights::new(self.weights))
    }

    fn ensure_unspoiled(&self) -> Result<()> {
        let reason = "going on with an upload after a write failed or was cancelled";
        if self.is_spoiled { Err(Error::Unsupported { reason: reason.into() }) } else { Ok(()) }
    }

    fn next_piece(&mut self) -> Piece {
        let (index, first_tile) = self.next;
        let segment = &self.weights.segments[index];
        let piece = Piece::new(&self.weights.descriptor, segment, first_tile, std::mem::take(&mut self.spare));
        self.next = if piece.tiles.end == segment.plan.tiles() { (index + 1, 0) } else { (index, piece.tiles.end) };
        piece
    }

    /// Starts to repack `piece`, and submits earlier ones. After the last piece, it submits all.
    async fn send(&mut self, piece: Piece) -> Result<()> {
        let context = &self.weights.context;
        self.repacking.push_back(context.scoped_in_background("uploading weights", |context| piece.repack(context)));
        let kept = if self.next.0 == self.weights.segments.len() { 0 } else { MOST_REPACKING };
        while self.repacking.len() > kept {
            let Repacked { copy, allocation } = self.repacking.pop_front().expect("it is not empty").await??;
            if let Some((copy, _staging)) = copy {
                context.scoped("uploading weights", || context.queue().submit([copy])).await?;
            }
            self.spare = allocation;
            // Staging memory is freed only once its piece has arrived.
            if let Some(previous) = self.submitted.replace(context.submitted_work()) {
                previous.end().await?;
            }
        }
        // Nothing above need have waited, and the next piece should get a whole slice.
        self.pace.pause().await;
        Ok(())
    }
}

impl fmt::Debug for Upload {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Upload");
        fields.field("descriptor", &self.weights.descriptor).field("received", &self.received).finish_non_exhaustive()
    }
}
