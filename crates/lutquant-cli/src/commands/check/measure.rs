//! What `check` does with one tensor.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use futures_util::future::{join_all, join3};
use lutquant::check::{self, Column, Comparison};
use lutquant::files::{Model, Tensor};
use lutquant::{AsMatrix, Context, Descriptor, Matrix, Weights};

use crate::multiplier::{Inputs, Multiplier, Routing};
use crate::options::Options;
use crate::rows::{self, Decoder};

/// Enough for the kernel that serves prompts, and no whole number of its tiles.
const MANY_COLUMNS: usize = 67;
/// The rows at the start, the middle and the end that stand for all, where the CPU would take too long.
const SAMPLE_ROWS: usize = 32;
const SLOTS: usize = 4;
/// The most weights that are on the GPU together, to compile their kernels in parallel.
const AHEAD_BYTES: u64 = 256 << 20;
const AHEAD_TENSORS: usize = 64;
const TIMING: Duration = Duration::from_millis(4);

#[derive(Clone, Copy, Default, serde::Serialize)]
pub struct Measured {
    /// The larger of the two matmuls' mean errors. It does not decide whether they pass.
    pub error: Option<f64>,
    pub us: Option<f64>,
    pub gb_per_s: Option<f64>,
}

/// Fills the context's cache of pipelines, for one tensor of each format and shape. Errors recur in the tensor's check.
pub async fn compile_ahead(gpu: &Context, model: &Model, options: &Options) {
    let (mut seen, mut bytes) = (HashSet::new(), 0);
    let distinct = model.tensors().filter(|info| {
        let fits = info.shape().len() > 1 && (1..=AHEAD_BYTES - bytes).contains(&info.size_in_bytes());
        let is_taken = fits && seen.insert((info.element_type(), info.shape()));
        bytes += if is_taken { info.size_in_bytes() } else { 0 };
        is_taken
    });
    let compile = async |name| {
        let weights = gpu.upload(&model.tensor(name)?).await?;
        let [few, many] = trials(weights.descriptor());
        let matmul = |inputs, tokens| Multiplier::prepare(gpu, &weights, inputs, tokens, options.precision());
        _ = join3(Decoder::prepare(gpu, &weights), matmul(&few, 1), matmul(&many, many.tokens)).await;
        anyhow::Ok(())
    };
    join_all(distinct.take(AHEAD_TENSORS).map(|info| compile(info.name()))).await;
}

impl Measured {
    /// Keeps what was measured, even if the tensor then fails. Nothing is multiplied by a vector, such as a norm's.
    pub async fn check(&mut self, gpu: &Context, tensor: &Tensor<'_>, options: &Options) -> Result<()> {
        let matrix = tensor.as_matrix()?;
        let shape = matrix.descriptor();
        if shape.size_in_bytes() == 0 {
            return Ok(());
        }
        let weights = gpu.upload(&matrix).await?;
        check_decoding(gpu, &matrix, &weights).await?;
        if shape.shape().len() < 2 {
            return Ok(());
        }

        let [few, many] = trials(shape);
        let mat_vec = Multiplier::prepare(gpu, &weights, &few, 1, options.precision()).await?;
        let all_rows = std::iter::once(0..shape.rows()).collect();
        self.compare(&matrix, all_rows, &few, &mat_vec).await.context("the mat-vec")?;
        let seconds = time(gpu, &mat_vec).await?;
        let bytes = (few.slots() * shape.rows()) as f64 * shape.row_bytes() as f64;
        (self.us, self.gb_per_s) = (Some(seconds * 1e6), Some(bytes / seconds / 1e9));

        let matmul = Multiplier::prepare(gpu, &weights, &many, many.tokens, options.precision()).await?;
        self.compare(&matrix, samples(shape.rows()), &many, &matmul).await.context("the matmul of many columns")
    }

    /// Compares `rows` of each matrix that `inputs` use.
    async fn compare(
        &mut self,
        matrix: &Matrix<'_>,
        rows: Vec<Range<usize>>,
        inputs: &Inputs,
        matmul: &Multiplier<'_>,
    ) -> Result<()> {
        let (shape, y, mut comparison) = (matrix.descriptor(), result_of(matmul).await?, Comparison::default());
        for rows in rows {
            let mut by_matrix = BTreeMap::<usize, Vec<Column<'_>>>::new();
            for (slot, y) in y.chunks(shape.rows()).enumerate() {
                let id = inputs.routing.as_ref().map_or(0, |routing| routing.ids[slot] as usize);
                let x = &inputs.x[slot / inputs.slots() * shape.row_length()..][..shape.row_length()];
                by_matrix.entry(id).or_default().push(Column { x, y: &y[rows.clone()] });
            }
            for (id, columns) in by_matrix {
                let first = id * shape.rows() + rows.start;
                comparison.add(matmul.kernel(), matrix, first..first + rows.len(), first, &columns)?;
            }
        }
        self.error = Some(self.error.unwrap_or(0.0).max(comparison.error()));
        Ok(comparison.verdict()?)
    }
}

async fn check_decoding(gpu: &Context, matrix: &Matrix<'_>, weights: &Weights) -> Result<()> {
    let (shape, decoder) = (matrix.descriptor(), Decoder::prepare(gpu, weights).await?);
    for rows in samples(shape.matrices() * shape.rows()) {
        let ids: Vec<i32> = rows.clone().map(|row| row as i32).collect();
        check::decoded(&decoder.rows(&ids).await?, &rows::reference(matrix, &ids)?, rows.start, shape.row_length())?;
    }
    Ok(())
}

fn samples(count: usize) -> Vec<Range<usize>> {
    let starts = [0, count.saturating_sub(SAMPLE_ROWS) / 2, count.saturating_sub(SAMPLE_ROWS)];
    let samples = starts.into_iter().map(move |start| start..count.min(start + SAMPLE_ROWS));
    samples.take(if count > SAMPLE_ROWS { 3 } else { 1 }).collect()
}

/// The inputs of the mat-vec, and of the matmul of many columns, in which every expert gets its turn.
fn trials(shape: &Descriptor) -> [Inputs; 2] {
    let tokens = [1, MANY_COLUMNS.max(shape.matrices().div_ceil(SLOTS))];
    tokens.map(|tokens| random_inputs(shape, tokens))
}

fn random_inputs(shape: &Descriptor, tokens: usize) -> Inputs {
    let routing = (shape.matrices() > 1).then(|| {
        let slots = SLOTS.min(shape.matrices());
        let ids = (0..shape.matrices() as i32).rev().cycle().take(tokens * slots).collect();
        Routing { ids, slots, input_per_slot: false }
    });
    Inputs { tokens, x: check::activations(tokens, shape.row_length(), 1), routing }
}

async fn result_of(matmul: &Multiplier<'_>) -> Result<Vec<f32>> {
    let mut y = Vec::new();
    let keep = |piece: &[f32]| {
        y.extend_from_slice(piece);
        Ok(())
    };
    matmul.run(keep).await?;
    Ok(y)
}

/// Seconds for one token, over enough repeats in one submission to hide the wait for it.
async fn time(gpu: &Context, matmul: &Multiplier<'_>) -> Result<f64> {
    let (call, y) = matmul.bind(0..1).await?;
    let (mut repeats, mut best) = (1, f64::INFINITY);
    loop {
        let start = Instant::now();
        let mut encoder = gpu.device().create_command_encoder(&Default::default());
        let mut pass = encoder.begin_compute_pass(&Default::default());
        (0..repeats).for_each(|_| call.record(&mut pass));
        drop(pass);
        gpu.queue().submit([encoder.finish()]);
        gpu.read::<f32>(y.slice(..4)).await?;
        let elapsed = start.elapsed();
        best = best.min(elapsed.as_secs_f64() / f64::from(repeats));
        // One slow round may be another program's doing.
        if elapsed >= TIMING && repeats > 1 {
            return Ok(best);
        }
        repeats *= 2;
    }
}
