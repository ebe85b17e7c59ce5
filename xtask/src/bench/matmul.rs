//! The chain: a product with an m×k matrix, then its result with a k×m one, and so on through many distinct pairs.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result, ensure};
use lutquant::synthetic::{Random, scale_for_rms};
use lutquant::{Context, Format, Matrix, Weights, prepare_all, reference};
use pollster::block_on;
use rayon::prelude::*;

use super::results::{Limits, Op, Precision, Row};
use super::timing::{self, Time};
use super::{Bench, PEER_BOUND, check, floor};
use crate::ggml::Backend;

const USUAL_SHAPE: [usize; 2] = [14336, 4096];
const OTHER_SHAPES: [[usize; 2]; 7] =
    [[576, 1536], [1024, 4096], [2048, 2048], [2880, 2880], [11008, 4096], [8192, 28672], [128256, 4096]];

struct Chain {
    format: Format,
    shape: [usize; 2],
    /// Those at odd places have the transposed shape.
    matrices: Vec<Vec<u8>>,
}

#[derive(Clone, Copy)]
struct Setting {
    n: usize,
    precision: Precision,
    const_table: bool,
}

/// A chain's time, with the first product's result.
struct Measured<T> {
    time: T,
    first: Vec<f32>,
}

pub fn run(bench: &mut Bench<'_>) -> Result<()> {
    let formats =
        bench.formats(|format| format.has_table() || [Format::Q4K, Format::Q6K, Format::Q8_0].contains(&format));
    for shape in shapes(bench)? {
        for &format in &formats {
            if shape.iter().all(|size| size.is_multiple_of(format.block_weights())) {
                run_chain(bench, &Chain::new(format, shape, bench.sized(12, 1)))?;
            }
        }
    }
    Ok(())
}

fn shapes(bench: &Bench<'_>) -> Result<Vec<[usize; 2]>> {
    let usual = bench.sized(USUAL_SHAPE, [512, 256]);
    let parse = |text: &String| match text.as_str() {
        "all" => Ok([&[usual][..], &OTHER_SHAPES].concat()),
        _ => Ok(vec![parse_shape(text)?]),
    };
    let asked = bench.arguments.shape.iter().map(parse).collect::<Result<Vec<_>>>()?.concat();
    Ok(if asked.is_empty() { vec![usual] } else { asked })
}

pub fn parse_shape(text: &str) -> Result<[usize; 2]> {
    let parsed = text.split_once('x').and_then(|(m, k)| Some([m.parse().ok()?, k.parse().ok()?]));
    parsed.filter(|shape| !shape.contains(&0)).with_context(|| format!("{text:?} is not a shape such as 14336x4096"))
}

fn run_chain(bench: &mut Bench<'_>, chain: &Chain) -> Result<()> {
    let is_usual = !OTHER_SHAPES.contains(&chain.shape);
    let mut peers = BTreeMap::new();
    for (limits, gpu) in bench.devices.clone() {
        let settings = settings(bench, chain, limits, is_usual);
        if settings.is_empty() {
            continue;
        }
        let weights = chain.upload(&gpu)?;
        let has_floor = is_usual && settings.iter().any(|setting| setting.n == 1);
        let floor_us = has_floor.then(|| floor::time(&gpu, &chain.matrices, steps(bench, chain, 1))).transpose()?;
        for setting in settings {
            let Setting { n, precision, .. } = setting;
            let steps = steps(bench, chain, n);
            let (ours, kernel) = chain.measure(&gpu, &weights, setting, steps)?;
            let mut row = Row::new(Op::Matmul, chain.format, n, ours.time.wall_us);
            if let Some(peer) = &bench.peer {
                let peer = match peers.entry(n) {
                    std::collections::btree_map::Entry::Occupied(entry) => entry.into_mut(),
                    std::collections::btree_map::Entry::Vacant(entry) => {
                        entry.insert(chain.measure_peer(peer, n, steps)?)
                    }
                };
                check("our product, against the peer's,", &ours.first, &peer.first, PEER_BOUND)?;
                row.peer_us = Some(peer.time);
            }
            if bench.arguments.const_tables && n == 1 && chain.format.has_table() && precision == Precision::Fast {
                let (constant, _) =
                    chain.measure(&gpu, &weights, Setting { const_table: true, ..setting }, steps.min(48))?;
                row.details.insert("const_table_us".into(), constant.time.wall_us.round());
            }
            let shape = Some(chain.shape).filter(|&shape| shape != USUAL_SHAPE);
            let floor_us = floor_us.filter(|_| n <= 8);
            bench.report(Row {
                precision,
                limits,
                shape,
                gpu_us: ours.time.gpu_us,
                floor_us,
                kernel: Some(kernel),
                ..row
            })?;
        }
    }
    Ok(())
}

/// The usual shape gets every setting, and other shapes those that a model spends its time in.
fn settings(bench: &Bench<'_>, chain: &Chain, limits: Limits, is_usual: bool) -> Vec<Setting> {
    let prefill = bench.sized(512, 40);
    let every = [1, 2, 3, 4, 5, 6, 7, 8, 16, 32, 64, 128, 256, 512];
    let is_main = is_usual && chain.format.has_table();
    let mut settings = Vec::new();
    for precision in [Precision::Fast, Precision::Exact].into_iter().filter(|&precision| bench.wants(precision)) {
        let usual = match (limits, precision) {
            (Limits::Adapter, Precision::Fast) if is_main && !bench.is_software => every.to_vec(),
            (Limits::Adapter, Precision::Fast) if !is_usual => vec![1, prefill],
            (Limits::Adapter, _) | (_, Precision::Fast) if is_usual => vec![1, 8, prefill],
            _ => continue,
        };
        settings.extend(bench.counts(&usual).into_iter().map(|n| Setting { n, precision, const_table: false }));
    }
    settings
}

/// Matrices many times the usual size get fewer products.
fn steps(bench: &Bench<'_>, chain: &Chain, n: usize) -> usize {
    bench.sized(if n <= 8 { 480 } else { 48 } / chain.oversize(), 4)
}

impl Chain {
    fn new(format: Format, shape: [usize; 2], pairs: usize) -> Self {
        let mut chain = Self { format, shape, matrices: Vec::new() };
        // Then a pair of products keeps the vector's size.
        let scale = scale_for_rms(format, ((shape[0] * shape[1]) as f32).powf(-0.25));
        let seeds = 0..2 * pairs.div_ceil(chain.oversize()) as u64;
        chain.matrices =
            seeds.into_par_iter().map(|seed| Random(seed).blocks(format, shape[0] * shape[1], scale)).collect();
        chain
    }

    fn oversize(&self) -> usize {
        (self.shape[0] * self.shape[1] / (USUAL_SHAPE[0] * USUAL_SHAPE[1])).clamp(1, 12)
    }

    fn shape_at(&self, index: usize) -> [usize; 2] {
        [self.shape[index % 2], self.shape[1 - index % 2]]
    }

    fn matrix(&self, index: usize) -> Result<Matrix<'_>> {
        Ok(Matrix::new(self.format, &self.shape_at(index), &self.matrices[index])?)
    }

    fn input(&self, n: usize) -> Vec<f32> {
        Random(n as u64 + 1000).values(n * self.shape[1])
    }

    fn upload(&self, gpu: &Context) -> Result<Vec<Weights>> {
        (0..self.matrices.len()).map(|index| Ok(block_on(gpu.upload(&self.matrix(index)?))?)).collect()
    }

    fn measure(
        &self,
        gpu: &Context,
        weights: &[Weights],
        setting: Setting,
        steps: usize,
    ) -> Result<(Measured<Time>, String)> {
        let Setting { n, precision, const_table } = setting;
        let builder = |weights| gpu.matmul(weights).tuned_for(&[n]).precision(precision.of_library());
        let mut ops = block_on(prepare_all(weights.iter().map(|weights| builder(weights).prepare())))?;
        if const_table {
            let builders =
                weights.iter().zip(&ops).map(|(weights, op)| builder(weights).kernel(op.kernel(n).with_const_table()));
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
        check_columns(&self.matrix(0)?, &x, &first, precision)?;
        check_columns(&self.matrix(1)?, &first, &second, precision)?;

        let time = timing::time(gpu, steps, |pass, step| {
            if step == 0 { &opening } else { &calls[step % calls.len()] }.record(pass)
        })?;
        ensure_kept_its_size(&block_on(gpu.read(&results[1]))?)?;
        Ok((Measured { time, first }, format!("{} {}", ops[0].kernel(n), ops[1].kernel(n))))
    }

    fn measure_peer(&self, peer: &Backend, n: usize, steps: usize) -> Result<Measured<f64>> {
        let mut builder = peer.graph();
        let mut matrices = Vec::new();
        for (index, bytes) in self.matrices.iter().enumerate() {
            let [m, k] = self.shape_at(index);
            matrices.push(builder.input(self.format.ggml_id(), &[k, m], &bytes[..])?);
        }
        let x = builder.input_f32(&[self.shape[1], n], &self.input(n))?;
        let first = builder.mul_mat(matrices[0], x)?;
        let last = (1..steps).try_fold(first, |x, step| builder.mul_mat(matrices[step % matrices.len()], x))?;
        let mut graph = builder.build(&[first, last])?;
        let time = timing::median_us(steps, || graph.run())?;
        Ok(Measured { time, first: graph.read_f32(first)? })
    }
}

/// Checks all rows of up to five columns, the first and the last among them, against the CPU.
pub fn check_columns(matrix: &Matrix<'_>, x: &[f32], y: &[f32], precision: Precision) -> Result<()> {
    let (m, k) = (matrix.descriptor().rows(), matrix.descriptor().row_length());
    let (actual, input) = (sampled_columns(y, m), sampled_columns(x, k));
    check("our product", &actual, &reference::matmul(matrix, &input, input.len() / k)?, precision.bound())
}

pub fn sampled_columns(values: &[f32], length: usize) -> Vec<f32> {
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
