//! Streams tensors to the GPU. The host holds only a few pieces at a time, however large they are.

use futures_util::StreamExt;
use futures_util::future::try_join_all;
use lutquant::Weights;

use super::joint::Rows;
use super::{Joint, Loader, Uploaded};
use crate::error::{Error, Result};
use crate::tasks::lock;

/// A browser spends about a millisecond on each read of a file, besides its bytes.
const PIECE_BYTES: usize = if cfg!(target_family = "wasm") { 4 << 20 } else { 2 << 20 };
/// One is written while the next is read.
const PIECES_AT_A_TIME: usize = 2;

impl Loader<'_> {
    /// The weights of `joint`, times `factor`.
    pub(super) async fn upload(&self, joint: Joint<'_>, factor: f32) -> Result<Weights> {
        let _turn = self.turns.acquire().await;
        self.advance(0)?;
        let parts = joint.parts();
        let mut scales = self.store.scales(&parts[0].name).await?;
        scales.resize(scales.len().max(1), 1.0);
        scales.iter_mut().for_each(|scale| *scale *= factor);
        let descriptor = joint.descriptor()?.with_scales(&scales)?;
        let (is_alternating, row_bytes) = (matches!(joint, Joint::Alternating(_)), descriptor.row_bytes());

        let reads = joint.reads(PIECE_BYTES.div_ceil(row_bytes * if is_alternating { 2 } else { 1 }));
        let mut pieces = Vec::new();
        for reads in reads {
            pieces.push(self.read_all(reads));
        }
        let mut pieces = futures_util::stream::iter(pieces).buffered(PIECES_AT_A_TIME);
        let mut upload = self.resources.gpu.begin_upload(&descriptor).await?;
        while let Some(piece) = pieces.next().await.transpose()? {
            let run = if is_alternating { row_bytes } else { piece[0].len() };
            for start in (0..piece[0].len()).step_by(run) {
                for bytes in &piece {
                    upload.write(&bytes[start..start + run]).await?;
                }
            }
            self.advance(piece.len() * piece[0].len())?;
        }
        let weights = upload.finish().await?;
        self.resources.own_weights(&weights);
        let parts = parts.into_iter().cloned().collect();
        lock(&self.state).uploaded.push(Uploaded { weights: weights.clone(), parts, is_alternating });
        Ok(weights)
    }

    async fn read_all(&self, reads: Vec<Rows<'_>>) -> Result<Vec<Vec<u8>>> {
        let mut reading = Vec::new();
        for (part, rows) in reads {
            reading.push(self.store.rows(&part.name, rows));
        }
        try_join_all(reading).await
    }

    /// Reports `bytes` more, and fails once the loading is to stop.
    fn advance(&self, bytes: usize) -> Result<()> {
        let state = &mut *lock(&self.state);
        state.progress.done += bytes as u64;
        if state.failure.is_none() && (state.on_progress)(state.progress).is_break() {
            state.failure = Some(Error::Cancelled);
        }
        state.failure.clone().map_or(Ok(()), Err)
    }
}
