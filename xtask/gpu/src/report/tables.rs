//! The Markdown tables. A ratio is the peer's time over ours, and one below 1 is set in bold.

use std::collections::BTreeSet;

use anyhow::{Result, bail};

use super::{Chain, browser, column_counts, cuda, mean};
use crate::bench::results::{Limits, Op, Precision, Results, Row, name};

pub type Line = Vec<String>;

const EXACT: Chain = Chain { precision: Precision::Exact, ..Chain::of(1) };
const WEBGPU: Chain = Chain { limits: Limits::Webgpu, ..Chain::of(1) };

pub fn named(table: &str, results: &Results, in_browser: &Results) -> Result<String> {
    let of = |op: Op| results.rows.iter().filter(move |row| row.op == op);
    let (heading, lines): (&str, Vec<Line>) = match table {
        "run" => return Ok(run(results)),
        "headline" => ("Matmul | Ours, µs | Peer, µs | Mean | Worst format", headline(results)),
        "formats" => ("Format | Floor | n = 1 | n = 8 | n = 32 | n = 512", formats(results)),
        "columns" => ("n | Ours, µs | Peer, µs | Mean | Worst format", columns(Chain::of(1), results)),
        "exact" => ("n | Ours, µs | Peer, µs | Mean | Worst format", columns(EXACT, results)),
        "webgpu" => ("n | Ours, µs | Peer, µs | Mean | Worst format | Plain peer, µs | Mean", webgpu(results)),
        "shapes" => ("m × k, and n | Ours, µs | Peer, µs | Mean | Worst format", shapes(results)),
        "cuda" => return Ok(cuda::tables(results)),
        "tables" => ("Format | Workgroup memory, µs | `const` array, µs | Gain", const_tables(results)),
        "experts" => {
            ("Tokens | Ours, µs | Peer, µs | Ratio", of(Op::Moe).map(|row| against_peer(row.n, row)).collect())
        }
        "scan" => (
            "Tokens | Precision | Limits | Ours, µs | Peer, µs | Ratio | µs a token | To a separate state",
            of(Op::SsmScan).map(scan).collect(),
        ),
        "norm" => {
            ("Format | A pair, µs | Peer, µs | Ratio | The norm adds, µs", of(Op::FusedNorm).map(fused_norm).collect())
        }
        "layers" => (
            "Sizes, format and tokens | Ours, µs | Peer, µs | Ratio | Dispatches | Logits | Router | Gate and up | Down",
            of(Op::ExpertLayer).map(expert_layer).collect(),
        ),
        "delta_net" => (
            "Tokens and limits | Ours, µs | Peer, µs | Ratio",
            of(Op::DeltaNet).map(|row| against_peer(format!("{}, {}", row.n, name(&row.limits)), row)).collect(),
        ),
        "decoding" => ("Op | Output | Ours, µs | Floor, µs | Of the floor's speed | Worst format", decoding(results)),
        "e2m1" => {
            ("Output | Default | Each kernel, µs | Floor, µs | Of the floor's speed", of(Op::E2m1).map(e2m1).collect())
        }
        "models" => (
            "Test | Ours, µs a token | Peer | Ratio | Our kernels | The app's | Gaps | Weights ÷ file | First token, s",
            model_rows(results).map(model).collect(),
        ),
        "browser_matmuls" => ("Format | n = 1 | n = 8 | n = 512", browser::matmuls(in_browser, results)),
        "browser_models" => {
            ("Sizes | tg128, greedy | tg128, sampling | pp512 | First token, s", browser::models(in_browser))
        }
        "upload" => (
            "Format | Rows | ms | GB/s | Extra host memory, MiB | GPU bytes ÷ file",
            of(Op::Upload).map(upload).collect(),
        ),
        "read" => ("Numbers | µs", of(Op::Read).map(|row| vec![row.n.to_string(), time(row.us)]).collect()),
        "frames" => (
            "MB | Longest poll, µs | Median poll, µs | The app's longest submit, µs | Frames | Seconds",
            of(Op::FrameLoop).map(frames).collect(),
        ),
        _ => bail!("there is no table called {table:?}"),
    };
    Ok(markdown(heading, &lines))
}

pub fn markdown(heading: &str, lines: &[Line]) -> String {
    let rule = "--:|".repeat(heading.matches('|').count());
    lines.iter().fold(format!("| {heading} |\n|---|{rule}\n"), |text, line| format!("{text}| {} |\n", line.join(" | ")))
}

fn run(results: &Results) -> String {
    let Results { adapter, driver, commit, peer, .. } = results;
    format!(
        "{adapter}, driver {driver}; lutquant at `{commit}`; the peer is {}.\n",
        peer.as_deref().unwrap_or("absent")
    )
}

fn headline(results: &Results) -> Vec<Line> {
    let chains = [
        ("n = 1", Chain::of(1)),
        ("n = 8", Chain::of(8)),
        ("n = 32", Chain::of(32)),
        ("n = 512", Chain::of(512)),
        ("n = 1, at WebGPU's default limits", WEBGPU),
        ("n = 512, at WebGPU's default limits", Chain { n: 512, ..WEBGPU }),
    ];
    chains.into_iter().filter_map(|(label, chain)| summary(label, chain, results)).collect()
}

fn formats(results: &Results) -> Vec<Line> {
    let line = |first: &Row| {
        let cell = |n: usize| {
            let row = Chain::of(n).rows(results).find(|row| row.format == first.format);
            row.map_or(String::new(), |row| {
                let against = |peer_us: f64| format!(" / {} = {}", time(peer_us), ratio(row.ratio()));
                time(row.us) + &row.peer_us.map(against).unwrap_or_default()
            })
        };
        [first.format.to_uppercase(), time(first.floor_us)].into_iter().chain([1, 8, 32, 512].map(cell)).collect()
    };
    Chain::of(1).rows(results).map(line).collect()
}

/// A line for each number of columns that was measured in the setting of `chain`.
fn columns(chain: Chain, results: &Results) -> Vec<Line> {
    column_counts(results).into_iter().filter_map(|n| summary(n, Chain { n, ..chain }, results)).collect()
}

fn webgpu(results: &Results) -> Vec<Line> {
    let line = |n: usize| {
        let chain = Chain { n, ..WEBGPU };
        let rows = chain.lookup_table_rows(results);
        let plain_us = mean(&rows, |row| row.peer_plain_us);
        let plain_ratio = mean(&rows, |row| Some(row.peer_plain_us? / row.us));
        Some([summary(n, chain, results)?, vec![time(plain_us), ratio(plain_ratio)]].concat())
    };
    column_counts(results).into_iter().filter_map(line).collect()
}

fn shapes(results: &Results) -> Vec<Line> {
    let shapes: BTreeSet<_> =
        results.rows.iter().filter(|row| row.op == Op::Matmul).filter_map(|row| Some((row.n, row.shape?))).collect();
    let line = |(n, [m, k]): (usize, [usize; 2])| {
        summary(format!("{m} × {k}, n = {n}"), Chain { shape: Some([m, k]), ..Chain::of(n) }, results)
    };
    shapes.into_iter().filter_map(line).collect()
}

fn const_tables(results: &Results) -> Vec<Line> {
    let line = |row: &Row| {
        let constant = *row.details.get("const_table_us")?;
        Some(vec![row.format.to_uppercase(), time(row.us), time(constant), ratio(constant / row.us)])
    };
    Chain::of(1).rows(results).filter_map(line).collect()
}

fn scan(row: &Row) -> Line {
    let times = against_peer(name(&row.limits), row);
    let separate = row
        .details
        .get("separate_state_us")
        .map_or(String::new(), |&us| format!("{} = {}", time(us), ratio(row.peer_us.map(|peer_us| peer_us / us))));
    let rest = vec![format!("{:.3}", row.us / row.n as f64), separate];
    [vec![row.n.to_string(), name(&row.precision)], times, rest].concat()
}

fn fused_norm(row: &Row) -> Line {
    [against_peer(row.format.to_uppercase(), row), vec![detail(row, "added_us", 2)]].concat()
}

fn expert_layer(row: &Row) -> Line {
    let label = format!("{}, {}, {}", row.model.as_deref().unwrap_or_default(), row.format.to_uppercase(), row.n);
    let stages =
        ["logits_us", "router_us", "gate_and_up_us", "down_us"].map(|name| time(row.details.get(name).copied()));
    [against_peer(label, row), vec![detail(row, "dispatches", 0)], stages.into()].concat()
}

fn decoding(results: &Results) -> Vec<Line> {
    let rows: Vec<&Row> = results.rows.iter().filter(|row| matches!(row.op, Op::Dequantize | Op::GetRows)).collect();
    let line = |alike: &(Op, usize, Option<String>)| {
        let rows: Vec<&Row> =
            rows.iter().copied().filter(|row| &(row.op, row.n, row.output.clone()) == alike).collect();
        let worst = worst(&rows, share_of_floor)
            .map_or(String::new(), |(format, share)| format!("{} {format}", percent(share)));
        let (label, output) = (format!("{}, {} rows", name(&alike.0), alike.1), alike.2.clone().unwrap_or_default());
        let (ours, floor) = (mean(&rows, gpu_time), mean(&rows, |row| row.floor_us));
        vec![label, output, time(ours), time(floor), percent(mean(&rows, share_of_floor)), worst]
    };
    rows.iter().map(|row| (row.op, row.n, row.output.clone())).collect::<BTreeSet<_>>().iter().map(line).collect()
}

fn e2m1(row: &Row) -> Line {
    let kernels: Vec<String> =
        row.details.iter().map(|(name, &us)| format!("{} {}", name.trim_end_matches("_us"), time(us))).collect();
    let [output, kernel] = [&row.output, &row.kernel].map(|text| text.clone().unwrap_or_default());
    vec![output, kernel, kernels.join(", "), time(row.floor_us), percent(share_of_floor(row))]
}

fn model(row: &Row) -> Line {
    let split = ["library_us", "app_us", "gaps_us"].map(|name| time(row.details.get(name).copied()));
    let rest = [detail(row, "gpu_bytes_per_file_byte", 3), detail(row, "first_token_s", 1)];
    [against_peer(model_label(row), row), split.into(), rest.into()].concat()
}

pub fn model_rows(results: &Results) -> impl Iterator<Item = &Row> {
    let of = |op: Op| results.rows.iter().filter(move |row| row.op == op);
    [Op::Tg128, Op::Pp512, Op::Tg128D8192, Op::Pp512D8192].into_iter().flat_map(of)
}

pub fn model_label(row: &Row) -> String {
    format!("{} {} {}", row.model.as_deref().unwrap_or("Llama-3-8B"), row.format.to_uppercase(), name(&row.op))
}

fn upload(row: &Row) -> Line {
    let figures =
        [detail(row, "gb_per_s", 1), detail(row, "extra_host_mib", 1), detail(row, "gpu_bytes_per_file_byte", 3)];
    [row.format.to_uppercase(), row.n.to_string(), time(row.us / 1e3)].into_iter().chain(figures).collect()
}

fn frames(row: &Row) -> Line {
    let figures = [("median_poll_us", 0), ("longest_submit_us", 0), ("frames", 0), ("seconds", 1)];
    [row.n.to_string(), time(row.us)]
        .into_iter()
        .chain(figures.map(|(name, digits)| detail(row, name, digits)))
        .collect()
}

/// The means over the lookup-table formats, if any was measured.
fn summary(label: impl ToString, chain: Chain, results: &Results) -> Option<Line> {
    means(label, &chain.lookup_table_rows(results), |row| row.peer_us)
}

/// Our mean time, a peer's, their ratio, and the format with the least.
pub fn means(label: impl ToString, rows: &[&Row], peer_us: fn(&Row) -> Option<f64>) -> Option<Line> {
    let lead = |row: &Row| Some(peer_us(row)? / row.us);
    let worst = worst(rows, lead).map_or(String::new(), |(format, least)| format!("{} {format}", ratio(least)));
    let (ours, peer) = (mean(rows, |row| Some(row.us))?, mean(rows, peer_us));
    let formats = if rows.len() < 11 { format!(" ({} formats)", rows.len()) } else { String::new() };
    Some(vec![label.to_string() + &formats, time(ours), time(peer), ratio(mean(rows, lead)), worst])
}

fn against_peer(label: impl ToString, row: &Row) -> Line {
    vec![label.to_string(), time(row.us), time(row.peer_us), ratio(row.ratio())]
}

fn worst(rows: &[&Row], figure: impl Fn(&Row) -> Option<f64>) -> Option<(String, f64)> {
    rows.iter().filter_map(|row| Some((row.format.to_uppercase(), figure(row)?))).min_by(|a, b| a.1.total_cmp(&b.1))
}

/// Floors are GPU times, so what is held against them is too.
fn gpu_time(row: &Row) -> Option<f64> {
    row.gpu_us.or(Some(row.us))
}

fn share_of_floor(row: &Row) -> Option<f64> {
    Some(row.floor_us? / gpu_time(row)?)
}

fn detail(row: &Row, name: &str, digits: usize) -> String {
    row.details.get(name).map_or(String::new(), |value| format!("{value:.digits$}"))
}

pub fn time(us: impl Into<Option<f64>>) -> String {
    us.into().map_or(String::new(), |us| if us < 100.0 { format!("{us:.1}") } else { format!("{us:.0}") })
}

pub fn ratio(ratio: impl Into<Option<f64>>) -> String {
    ratio
        .into()
        .map_or(String::new(), |ratio| if ratio < 1.0 { format!("**{ratio:.2}×**") } else { format!("{ratio:.2}×") })
}

fn percent(share: impl Into<Option<f64>>) -> String {
    share.into().map_or(String::new(), |share| format!("{:.0}%", 100.0 * share))
}
