//! From slices to a `Vec`: the calls that submit and wait, for programs without passes of their own.

use bytemuck::Pod;

use crate::call::ensure_whole_words;
use crate::error::{Result, ensure_at_most, ensure_multiple, zeroed};
use crate::{Call, Context, View, Weights};

/// The most that one staging buffer holds.
const PIECE_BYTES: u64 = 32 << 20;

impl Context {
    /// Multiplies `weights` by the columns of `x` at [`Precision::Fast`](crate::Precision::Fast), and returns the
    /// result's columns. For a batch of matrices, `x` holds as many columns for each.
    pub async fn multiply(&self, weights: &Weights, x: &[f32]) -> Result<Vec<f32>> {
        let shape = weights.descriptor();
        let numbers_per_column = shape.row_length() as u64 * shape.matrices() as u64;
        ensure_multiple("the length of x", x.len(), numbers_per_column)?;
        let columns = (x.len() as u64).checked_div(numbers_per_column).unwrap_or(0) as usize;
        let op = self.matmul(weights).tuned_for(&[columns]).prepare().await?;
        let y = self.create_zeroed_buffer(4 * columns as u64 * shape.matrices() as u64 * shape.rows() as u64).await?;
        self.submit(&op.bind(&self.create_buffer(x).await?, &y, columns)?).await?;
        self.read(&y).await
    }

    /// A buffer that holds `values`, with the usages `STORAGE`, `COPY_SRC` and `COPY_DST`.
    pub async fn create_buffer<T: Pod>(&self, values: &[T]) -> Result<wgpu::Buffer> {
        let bytes: &[u8] = if size_of::<T>() == 0 { &[] } else { bytemuck::cast_slice(values) };
        self.ensure_buffer_size(bytes.len() as u64)?;
        self.scoped("creating a buffer", || self.filled_buffer("lutquant values", bytes)).await
    }

    /// As [`create_buffer`](Self::create_buffer), with `bytes` of zeros, rounded up to a multiple of 4.
    pub async fn create_zeroed_buffer(&self, bytes: u64) -> Result<wgpu::Buffer> {
        self.ensure_buffer_size(bytes)?;
        self.scoped("creating a buffer", || self.storage_buffer("lutquant values", bytes.next_multiple_of(4))).await
    }

    /// Submits each of the call's parts in a pass of its own, without waiting for the results.
    pub async fn submit(&self, call: &Call) -> Result<()> {
        self.ensure_owns("the call", call.context())?;
        let submitted = self.scoped("submitting an op", || {
            for part in call.parts() {
                let mut encoder = self.device().create_command_encoder(&Default::default());
                part.record(&mut encoder.begin_compute_pass(&Default::default()));
                self.queue().submit([encoder.finish()]);
            }
        });
        submitted.await
    }

    /// The contents of `range`, once all that was submitted is done. Its buffer needs the usage `COPY_SRC`.
    /// A view's stride plays no part. More than 32 MiB come in pieces, so do not write to such a range meanwhile.
    pub async fn read<'a, T: Pod>(&self, range: impl Into<View<'a>>) -> Result<Vec<T>> {
        let View { buffer, offset, size, .. } = {
            let view = range.into();
            view.ensure_usage("the range", wgpu::BufferUsages::COPY_SRC)?;
            view
        };
        ensure_whole_words("the range", "size", size)?;
        ensure_multiple("the size of the range", size, size_of::<T>())?;
        ensure_at_most("the size of the range", size, isize::MAX as u64)?;
        let mut values = zeroed(size as usize / size_of::<T>().max(1), "reading a buffer")?;
        let piece_bytes = PIECE_BYTES.min(self.traits().binding_bytes) as usize;
        for (index, piece) in bytemuck::cast_slice_mut::<T, u8>(&mut values).chunks_mut(piece_bytes).enumerate() {
            self.download(buffer, offset + (index * piece_bytes) as u64, piece).await?;
        }
        Ok(values)
    }

    pub(crate) fn ensure_buffer_size(&self, bytes: u64) -> Result<()> {
        ensure_at_most("the size of a buffer, in bytes,", bytes, self.device().limits().max_buffer_size & !3)
    }
}
