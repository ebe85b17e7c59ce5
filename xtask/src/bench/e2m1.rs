//! Converting a large buffer of plain E2M1 with each kernel, beside one that only moves as many bytes.

use anyhow::Result;
use lutquant::synthetic::Random;
use lutquant::{prepare_all, reference};
use pollster::block_on;

use super::results::{Op, Row};
use super::rows::{OUTPUTS, check_samples, shape, timed};
use super::{Bench, floor};

/// A row has the default kernel's time, and its details every kernel's, by GPU timestamps where there are any.
pub fn run(bench: &mut Bench<'_>) -> Result<()> {
    let ((limits, gpu), [m, k], steps) = (bench.device(), shape(bench), bench.sized(192, 2));
    let mut random = Random(1);
    let bytes: Vec<u8> = (0..m * k / 16).flat_map(|_| random.bits().to_le_bytes()).collect();
    let packed = block_on(gpu.create_buffer(&bytes))?;
    for output in OUTPUTS {
        let builder = gpu.convert_e2m1().output_type(output);
        let forced = builder.kernels().into_iter().map(|kernel| builder.clone().kernel(kernel).prepare());
        let mut rows = Vec::new();
        for op in block_on(prepare_all(forced))? {
            let y = block_on(gpu.create_zeroed_buffer((m * k * output.size()) as u64))?;
            let call = op.bind(&packed, &y, m * k)?;
            check_samples(&gpu, &call, &y, output, m, |rows| {
                Ok(reference::convert_e2m1(&bytes[rows.start * k / 2..], rows.len() * k)?)
            })?;
            rows.push((op.kernel(), timed(&gpu, &call, steps, Row::new(Op::E2m1, "e2m1", m * k, 0.0), output)?));
        }
        let details = rows
            .iter()
            .map(|(kernel, row)| (format!("{kernel}_us"), (row.gpu_us.unwrap_or(row.us) * 100.0).round() / 100.0));
        let (details, default) = (details.collect(), block_on(builder.prepare())?.kernel());
        let floor_us = Some(floor::time_with_output(&gpu, &bytes, m * k * output.size(), steps)?);
        if let Some((_, row)) = rows.into_iter().find(|(kernel, _)| *kernel == default) {
            bench.report(Row { limits, floor_us, details, kernel: Some(default.to_string()), ..row })?;
        }
    }
    Ok(())
}
