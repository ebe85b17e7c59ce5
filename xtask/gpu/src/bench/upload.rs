//! What an upload costs in time and memory, at one size and at ten times that size. A row's `n` is the matrix's rows.

use std::fs;

use anyhow::Result;
use lutquant::synthetic::{Random, scale_for_rms};
use lutquant::{Format, Matrix};
use pollster::block_on;

use super::chain::check_columns;
use super::results::{Op, Precision, Row};
use super::{Bench, timing};

const ROW_LENGTH: usize = 4096;

pub fn run(bench: &mut Bench<'_>) -> Result<()> {
    let (limits, gpu) = bench.device();
    let rows = bench.sized(14336, 256);
    for format in bench.formats(Format::has_table) {
        let bytes = Random(1).blocks(format, rows * ROW_LENGTH, scale_for_rms(format, 0.02)).repeat(10);
        for (rows, bytes) in [(rows, &bytes[..bytes.len() / 10]), (10 * rows, &bytes[..])] {
            let matrix = Matrix::new(format, &[rows, ROW_LENGTH], bytes)?;
            let resident_before = reset_peak_memory();
            let weights = block_on(gpu.upload(&matrix))?;
            let extra = resident_before.zip(memory_kib("VmHWM:")).map(|(before, peak)| peak.saturating_sub(before));
            let x = Random(2).values(ROW_LENGTH);
            check_columns(&matrix, &x, &block_on(gpu.multiply(&weights, &x))?, Precision::Fast)?;

            let us = timing::median_us(1, || Ok(block_on(gpu.upload(&matrix)).map(drop)?))?;
            let mut row = Row { limits, ..Row::new(Op::Upload, format, rows, us) };
            let rounded = |value: f64| (value * 1e3).round() / 1e3;
            row.details.insert("gb_per_s".into(), rounded(bytes.len() as f64 / us / 1e3));
            row.details
                .insert("gpu_bytes_per_file_byte".into(), rounded(weights.gpu_bytes() as f64 / bytes.len() as f64));
            row.details.extend(extra.map(|kib| ("extra_host_mib".into(), rounded(kib as f64 / 1024.0))));
            bench.report(row)?;
        }
    }
    Ok(())
}

/// Makes the peak start again from the memory that is resident now, and returns that. Linux alone can.
fn reset_peak_memory() -> Option<u64> {
    fs::write("/proc/self/clear_refs", "5").ok()?;
    memory_kib("VmRSS:")
}

fn memory_kib(field: &str) -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    status.lines().find_map(|line| line.strip_prefix(field))?.split_whitespace().next()?.parse().ok()
}
