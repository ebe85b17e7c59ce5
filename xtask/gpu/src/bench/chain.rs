//! The chain: a matmul with an m×k matrix, then its result with a k×m one, and so on through many distinct pairs.

use anyhow::{Result, ensure};
use lutquant::synthetic::{Random, scale_for_rms};
use lutquant::{Call, Context, Format, Matrix, NormShape, Weights, prepare_all, reference, wgpu};
use pollster::block_on;
use rayon::prelude::*;

use super::check;
use super::results::Precision;
use super::timing::{self, Time};
use crate::ggml::{Backend, Graph, Tensor};
use crate::layers::{EPSILON, gains};

pub const USUAL_SHAPE: [usize; 2] = [14336, 4096];
/// The format of the transposes, where the chain's own blocks do not divide their rows.
const STAND_IN: Format = Format::Iq4Nl;

pub struct Chain {
    pub format: Format,
    pub shape: [usize; 2],
    /// As many as were asked for. Large matrices make fewer.
    pub pairs: usize,
    /// Those at odd places have the transposed shape.
    pub matrices: Vec<Vec<u8>>,
}

#[derive(Clone, Copy)]
pub struct Setting {
    pub n: usize,
    pub precision: Precision,
    pub const_table: bool,
    /// Before the first matmul of each pair.
    pub has_norm: bool,
}

impl Setting {
    pub fn new(n: usize, precision: Precision) -> Self {
        Self { n, precision, const_table: false, has_norm: false }
    }
}

/// A chain on our device, whose first two matmuls have been checked.
pub struct Bound {
    /// The first matmul's result.
    pub first: Vec<f32>,
    pub kernels: String,
    /// The first matmul, on the chain's input rather than its last result.
    opening: Call,
    calls: Vec<Call>,
    last: wgpu::Buffer,
}

impl Bound {
    pub fn time(&self, gpu: &Context, steps: usize) -> Result<Time> {
        let call = |step: usize| if step == 0 { &self.opening } else { &self.calls[step % self.calls.len()] };
        let time = timing::time(gpu, steps, |pass, step| call(step).record(pass))?;
        ensure_kept_its_size(&block_on(gpu.read(&self.last))?)?;
        Ok(time)
    }
}

impl Chain {
    pub fn is_possible(format: Format, [m, k]: [usize; 2]) -> bool {
        let divides = |format: Format, length: usize| length.is_multiple_of(format.block_weights());
        divides(format, k) && (divides(format, m) || divides(STAND_IN, m))
    }

    pub fn new(format: Format, shape: [usize; 2], pairs: usize) -> Self {
        let mut chain = Self { format, shape, pairs, matrices: Vec::new() };
        // Then a pair of matmuls keeps the vector's size.
        let weights = shape[0] * shape[1];
        let scales = [0, 1].map(|index| scale_for_rms(chain.format_at(index), (weights as f32).powf(-0.25)));
        let blocks = |index: usize| Random(index as u64).blocks(chain.format_at(index), weights, scales[index % 2]);
        chain.matrices = (0..2 * pairs.div_ceil(chain.oversize())).into_par_iter().map(blocks).collect();
        chain
    }

    /// About how many times the usual size the matrices are.
    pub fn oversize(&self) -> usize {
        (self.shape[0] * self.shape[1] / (USUAL_SHAPE[0] * USUAL_SHAPE[1])).clamp(1, 12)
    }

    fn shape_at(&self, index: usize) -> [usize; 2] {
        [self.shape[index % 2], self.shape[1 - index % 2]]
    }

    fn format_at(&self, index: usize) -> Format {
        if self.shape_at(index)[1].is_multiple_of(self.format.block_weights()) { self.format } else { STAND_IN }
    }

    fn matrix(&self, index: usize) -> Result<Matrix<'_>> {
        Ok(Matrix::new(self.format_at(index), &self.shape_at(index), &self.matrices[index])?)
    }

    fn gains(&self) -> Vec<f32> {
        gains(self.shape[1], 999)
    }

    /// Whether the peer has the chain's format, and can multiply by it.
    pub fn suits(&self, peer: &Backend) -> bool {
        let mut builder = peer.graph();
        let [m, k] = self.shape;
        let weights = builder.input(self.format.ggml_id(), &[k, m], &self.matrices[0][..]);
        let product = weights.and_then(|weights| {
            let x = builder.input_f32(&[k], &self.input(1))?;
            builder.mul_mat(weights, x)
        });
        product.is_ok() && builder.check_support().is_ok()
    }

    fn input(&self, n: usize) -> Vec<f32> {
        Random(n as u64 + 1000).values(n * self.shape[1])
    }

    pub fn upload(&self, gpu: &Context) -> Result<Vec<Weights>> {
        (0..self.matrices.len()).map(|index| Ok(block_on(gpu.upload(&self.matrix(index)?))?)).collect()
    }

    pub fn bind_checked(&self, gpu: &Context, weights: &[Weights], setting: Setting) -> Result<Bound> {
        let Setting { n, precision, const_table, has_norm } = setting;
        let builder = |index: usize| {
            let plain = gpu.matmul(&weights[index]).tuned_for(&[n]).precision(precision.of_library());
            if has_norm && index.is_multiple_of(2) { plain.rms_norm(self.gains(), EPSILON) } else { plain }
        };
        let mut ops = block_on(prepare_all((0..weights.len()).map(|index| builder(index).prepare())))?;
        if const_table {
            let builders =
                ops.iter().enumerate().map(|(index, op)| builder(index).kernel(op.kernel(n).with_const_table()));
            ops = block_on(prepare_all(builders.map(|builder| builder.prepare())))?;
        }
        let x = self.input(n);
        let start = block_on(gpu.create_buffer(&x))?;
        let [m, k] = self.shape.map(|length| block_on(gpu.create_zeroed_buffer(4 * (n * length) as u64)));
        let results = [m?, k?];
        let bind = |index: usize| ops[index].bind(&results[1 - index % 2], &results[index % 2], n);
        let (opening, calls) =
            (ops[0].bind(&start, &results[0], n)?, (0..ops.len()).map(bind).collect::<Result<Vec<_>, _>>()?);

        block_on(gpu.submit(&opening))?;
        block_on(gpu.submit(&calls[1]))?;
        let [first, second] = [block_on(gpu.read::<f32>(&results[0]))?, block_on(gpu.read(&results[1]))?];
        let norm = NormShape::new(self.shape[1], EPSILON);
        let x = if has_norm { reference::rms_norm(norm, &self.gains(), &x, None)? } else { x };
        check_columns(&self.matrix(0)?, &x, &first, precision)?;
        check_columns(&self.matrix(1)?, &first, &second, precision)?;
        let kernels = format!("{} {}", ops[0].kernel(n), ops[1].kernel(n));
        Ok(Bound { first, kernels, opening, calls, last: results[1].clone() })
    }

    /// Checks a result of the first matmul against the CPU.
    pub fn check_first(&self, what: &str, first: &[f32], bound: f64) -> Result<()> {
        check_product(what, &self.matrix(0)?, &self.input(first.len() / self.shape[0]), first, bound)
    }

    /// A graph of `steps` matmuls that has run once, and its first matmul's result.
    pub fn on_peer<'a>(&self, peer: &'a Backend, setting: Setting, steps: usize) -> Result<(Graph<'a>, Vec<f32>)> {
        let (mut builder, n) = (peer.graph(), setting.n);
        let mut matrices = Vec::new();
        for (index, bytes) in self.matrices.iter().enumerate() {
            let [m, k] = self.shape_at(index);
            matrices.push(builder.input(self.format_at(index).ggml_id(), &[k, m], &bytes[..])?);
        }
        let x = builder.input_f32(&[self.shape[1], n], &self.input(n))?;
        let gains = builder.input_f32(&[self.shape[1]], &self.gains())?;
        let mut multiply = |x: Tensor, step: usize| {
            let x = if setting.has_norm && step.is_multiple_of(2) { builder.rms_norm(x, gains, EPSILON)? } else { x };
            builder.mul_mat(matrices[step % matrices.len()], x)
        };
        let first = multiply(x, 0)?;
        let last = (1..steps).try_fold(first, multiply)?;
        let mut graph = builder.build(&[first, last])?;
        graph.run()?;
        let first = graph.read_f32(first)?;
        Ok((graph, first))
    }
}

pub fn check_columns(matrix: &Matrix<'_>, x: &[f32], y: &[f32], precision: Precision) -> Result<()> {
    check_product("our matmul", matrix, x, y, precision.bound())
}

/// Checks all rows of up to five columns, the first and the last among them, against the CPU.
fn check_product(what: &str, matrix: &Matrix<'_>, x: &[f32], y: &[f32], bound: f64) -> Result<()> {
    let (m, k) = (matrix.descriptor().rows(), matrix.descriptor().row_length());
    let (actual, input) = (sampled_columns(y, m), sampled_columns(x, k));
    check(what, &actual, &reference::matmul(matrix, &input, input.len() / k)?, bound)
}

pub fn sampled_columns<T: Copy>(values: &[T], length: usize) -> Vec<T> {
    let last = values.len() / length - 1;
    let mut columns: Vec<usize> = (0..5).map(|place| place * last / 4).collect();
    columns.dedup();
    columns.iter().flat_map(|column| &values[column * length..][..length]).copied().collect()
}

/// Zeros, infinities and NaNs can be faster than real numbers.
fn ensure_kept_its_size(values: &[f32]) -> Result<()> {
    let rms = (values.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>() / values.len() as f64).sqrt();
    ensure!(
        (1e-6..1e6).contains(&rms),
        "the chain's vector did not keep its size: its root mean square ends at {rms:e}"
    );
    Ok(())
}
