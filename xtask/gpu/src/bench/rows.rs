//! Dequantizing a large matrix, and looking rows of it up, beside a kernel that only moves as many bytes.

use std::ops::Range;

use anyhow::{Result, ensure};
use lutquant::synthetic::{Random, scale_for_rms};
use lutquant::{Call, Context, FloatType, Format, Matrix, prepare_all, reference, wgpu};
use pollster::block_on;

use super::results::{Op, Precision, Row};
use super::{Bench, floor, timing};

pub const OUTPUTS: [FloatType; 3] = [FloatType::F32, FloatType::F16, FloatType::Bf16];

pub fn dequantize(bench: &mut Bench<'_>) -> Result<()> {
    let ((limits, gpu), [m, k], steps) = (bench.device(), shape(bench), bench.sized(192, 2));
    for format in bench.formats(Format::has_table) {
        let bytes = Random(1).blocks(format, m * k, scale_for_rms(format, 0.02));
        let matrix = Matrix::new(format, &[m, k], &bytes)?;
        let weights = block_on(gpu.upload(&matrix))?;
        let ops = block_on(prepare_all(OUTPUTS.map(|output| gpu.dequantize(&weights).output_type(output).prepare())))?;
        for (output, op) in OUTPUTS.into_iter().zip(ops) {
            let y = block_on(gpu.create_zeroed_buffer((m * k * output.size()) as u64))?;
            let call = op.bind(&y)?;
            block_on(gpu.submit(&call))?;
            check_samples(&gpu, &y, output, m, |rows| Ok(reference::dequantize(&matrix, rows)?))?;
            let floor_us = Some(floor::time_with_output(&gpu, &bytes, y.size() as usize, steps)?);
            bench.report(Row {
                limits,
                floor_us,
                ..timed(&gpu, &call, steps, Row::new(Op::Dequantize, format, m, 0.0), output)?
            })?;
        }
    }
    Ok(())
}

/// An embedding look-up to f32, for one token and for a prompt.
pub fn get_rows(bench: &mut Bench<'_>) -> Result<()> {
    let ((limits, gpu), [m, k], steps) = (bench.device(), shape(bench), bench.sized(192, 2));
    for format in bench.formats(Format::has_table) {
        let bytes = Random(1).blocks(format, m * k, scale_for_rms(format, 0.02));
        let matrix = Matrix::new(format, &[m, k], &bytes)?;
        let op = block_on(gpu.get_rows(&block_on(gpu.upload(&matrix))?).prepare())?;
        for n in bench.counts(&[1, 512]).into_iter().filter(|&n| n > 0) {
            let mut random = Random(2);
            let ids: Vec<i32> = (0..n).map(|_| random.below(m) as i32).collect();
            let y = block_on(gpu.create_zeroed_buffer(4 * (n * k) as u64))?;
            let call = op.bind(&block_on(gpu.create_buffer(&ids))?, &y, n)?;
            block_on(gpu.submit(&call))?;
            check_samples(&gpu, &y, FloatType::F32, n, |slots| Ok(reference::get_rows(&matrix, &ids[slots])?))?;
            let read = &bytes[..n.min(m) * matrix.descriptor().row_bytes()];
            let floor_us = Some(floor::time_with_output(&gpu, read, y.size() as usize, steps)?);
            let row = timed(&gpu, &call, steps, Row::new(Op::GetRows, format, n, 0.0), FloatType::F32)?;
            bench.report(Row { limits, floor_us, ..row })?;
        }
    }
    Ok(())
}

/// The rows and the row length of the large tensor.
pub fn shape(bench: &Bench<'_>) -> [usize; 2] {
    bench.sized([14336, 4096], [96, 512])
}

/// `row` with the time of `call`.
pub fn timed(gpu: &Context, call: &Call, steps: usize, row: Row, output: FloatType) -> Result<Row> {
    let time = timing::time(gpu, steps, |pass, _| call.record(pass))?;
    let output = Some(format!("{output:?}").to_lowercase());
    Ok(Row { us: time.wall_us, gpu_us: time.gpu_us, precision: Precision::Exact, output, ..row })
}

/// `y` holds `rows` rows. Bands of them, from the first row to the last, must equal `expected`.
/// Reading all back would take far longer than the whole benchmark.
pub fn check_samples(
    gpu: &Context,
    y: &wgpu::Buffer,
    output: FloatType,
    rows: usize,
    expected: impl Fn(Range<usize>) -> Result<Vec<f32>>,
) -> Result<()> {
    const BANDS: usize = 8;
    let (band_rows, row_bytes) = (rows.min(17), y.size() / rows as u64);
    for start in (0..BANDS).map(|band| band * (rows - band_rows) / (BANDS - 1)) {
        let band = start..start + band_rows;
        let bytes: Vec<u8> = block_on(gpu.read(y.slice(band.start as u64 * row_bytes..band.end as u64 * row_bytes)))?;
        let is_equal = reference::widen(&bytes, output) == reference::round(&expected(band.clone())?, output);
        ensure!(is_equal, "rows {band:?} as {output:?} differ from the CPU reference");
    }
    Ok(())
}
