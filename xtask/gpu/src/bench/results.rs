//! The benchmark's JSON.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fmt, fs};

use anyhow::{Context, Result};
use clap::ValueEnum;
use lutquant::{Format, wgpu};
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
pub struct Results {
    pub adapter: String,
    pub driver: String,
    pub commit: String,
    pub peer: Option<String>,
    pub cuda_peer: Option<String>,
    pub rows: Vec<Row>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Row {
    pub op: Op,
    /// In lower case.
    pub format: String,
    pub n: usize,
    pub precision: Precision,
    pub limits: Limits,
    /// The model whose sizes a layer has, or a whole model other than Llama-3-8B.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// `m` and `k`, where they are not the op's usual ones.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shape: Option<[usize; 2]>,
    /// The type of the output, in lower case, for the ops that convert.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
    /// Wall clock, from the start of recording until the results are ready.
    pub us: f64,
    /// By GPU timestamps.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gpu_us: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub peer_us: Option<f64>,
    /// The peer without its matrix cores, in rows at WebGPU's limits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub peer_plain_us: Option<f64>,
    /// ggml's CUDA back end, in rows of matmuls and whole models with the adapter's limits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub peer_cuda_us: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub floor_us: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kernel: Option<String>,
    /// Further figures, each named with its unit.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub details: BTreeMap<String, f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
pub enum Op {
    Matmul,
    Moe,
    SsmScan,
    Dequantize,
    GetRows,
    E2m1,
    Tg128,
    Pp512,
    Upload,
    Read,
    FrameLoop,
    FusedNorm,
    ExpertLayer,
    DeltaNet,
    #[serde(rename = "tg128_d8192")]
    #[value(name = "tg128_d8192")]
    Tg128D8192,
    #[serde(rename = "pp512_d8192")]
    #[value(name = "pp512_d8192")]
    Pp512D8192,
    /// Only in a browser's results.
    #[value(skip)]
    FirstToken,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Precision {
    Fast,
    Exact,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Limits {
    Adapter,
    Webgpu,
}

type Setting = (Op, Option<[usize; 2]>, Limits, Precision, usize);

impl Precision {
    pub fn of_library(self) -> lutquant::Precision {
        if self == Self::Fast { lutquant::Precision::Fast } else { lutquant::Precision::Exact }
    }

    /// The normalised mean squared error that the library promises.
    pub fn bound(self) -> f64 {
        self.of_library().error_bound()
    }
}

impl Row {
    pub const HEADING: &str =
        "op         format       n precision limits          shape         µs     GPU µs    peer µs   floor µs  ratio";

    /// A row at `Fast` and the adapter's limits, with only its time.
    pub fn new(op: Op, format: impl fmt::Display, n: usize, us: f64) -> Self {
        Self {
            op,
            format: format.to_string().to_lowercase(),
            n,
            precision: Precision::Fast,
            limits: Limits::Adapter,
            model: None,
            shape: None,
            output: None,
            us,
            gpu_us: None,
            peer_us: None,
            peer_plain_us: None,
            peer_cuda_us: None,
            floor_us: None,
            kernel: None,
            details: BTreeMap::new(),
        }
    }

    /// The peer's time over ours.
    pub fn ratio(&self) -> Option<f64> {
        Some(self.peer_us? / self.us)
    }

    pub fn has_table(&self) -> bool {
        self.format.parse().is_ok_and(Format::has_table)
    }

    /// All that tells rows apart, but for the format, the output type and the model.
    fn setting(&self) -> Setting {
        (self.op, self.shape, self.limits, self.precision, self.n)
    }

    fn identity(&self) -> (Setting, &str, Option<&str>, Option<&str>) {
        (self.setting(), &self.format, self.output.as_deref(), self.model.as_deref())
    }
}

impl fmt::Display for Row {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { op, format, n, precision, limits, .. } = self;
        let shape = self.shape.map_or(String::new(), |[m, k]| format!("{m}x{k}"));
        write!(formatter, "{:10} {format:8} {n:5} {:9} {:8} {shape:>12}", name(op), name(precision), name(limits))?;
        for time in [Some(self.us), self.gpu_us, self.peer_us, self.floor_us] {
            write!(formatter, " {:>10}", time.map_or(String::new(), |time| format!("{time:.1}")))?;
        }
        write!(formatter, " {:>6}", self.ratio().map_or(String::new(), |ratio| format!("{ratio:.2}")))?;
        self.output.iter().try_for_each(|output| write!(formatter, "  to {output}"))?;
        self.model.iter().chain(&self.kernel).try_for_each(|text| write!(formatter, "  {text}"))?;
        self.peer_plain_us.iter().try_for_each(|time| write!(formatter, "  peer_plain_us={time:.1}"))?;
        self.peer_cuda_us.iter().try_for_each(|time| write!(formatter, "  peer_cuda_us={time:.1}"))?;
        self.details.iter().try_for_each(|(name, value)| write!(formatter, "  {name}={value}"))
    }
}

impl Results {
    pub fn load(path: &Path) -> Result<Self> {
        let read = || anyhow::Ok(serde_json::from_slice(&fs::read(path)?)?);
        read().with_context(|| format!("cannot read results from {}", path.display()))
    }

    /// Starts from the rows at `path`, if they are of the same adapter and driver.
    pub fn resume(
        path: &Path,
        adapter: &wgpu::AdapterInfo,
        commit: Option<String>,
        peer: Option<String>,
    ) -> Result<Self> {
        let driver = format!("{} {}", adapter.driver, adapter.driver_info);
        let earlier = path.exists().then(|| Self::load(path)).transpose()?;
        let earlier = earlier.filter(|earlier| (&earlier.adapter, &earlier.driver) == (&adapter.name, &driver));
        let (earlier_peer, cuda_peer, rows) =
            earlier.map(|earlier| (earlier.peer, earlier.cuda_peer, earlier.rows)).unwrap_or_default();
        let commit = commit.or_else(xtask::process::commit).unwrap_or_else(|| "unknown".into());
        Ok(Self { adapter: adapter.name.clone(), driver, commit, peer: peer.or(earlier_peer), cuda_peer, rows })
    }

    pub fn insert(&mut self, mut row: Row) {
        let others =
            [&mut row.gpu_us, &mut row.peer_us, &mut row.peer_plain_us, &mut row.peer_cuda_us, &mut row.floor_us];
        for time in others.into_iter().flatten().chain([&mut row.us]) {
            *time = (*time * 100.0).round() / 100.0;
        }
        match self.rows.iter_mut().find(|old| old.identity() == row.identity()) {
            Some(old) => *old = row,
            None => self.rows.push(row),
        }
    }

    /// Writes a row a line, which keeps the file short and its changes readable.
    pub fn save(&self, path: &Path) -> Result<()> {
        let rows = self.rows.iter().map(serde_json::to_string).collect::<Result<Vec<_>, _>>()?;
        let [adapter, driver, commit] = [&self.adapter, &self.driver, &self.commit].map(|text| serde_json::json!(text));
        let [peer, cuda_peer] = [&self.peer, &self.cuda_peer].map(|text| serde_json::json!(text));
        let head = format!(
            r#""adapter": {adapter}, "driver": {driver}, "commit": {commit}, "peer": {peer}, "cuda_peer": {cuda_peer}"#
        );
        path.parent().map(fs::create_dir_all).transpose()?;
        Ok(fs::write(path, format!("{{{head}, \"rows\": [\n{}\n]}}\n", rows.join(",\n")))?)
    }

    pub fn print_means(&self) {
        let mut ratios = BTreeMap::<_, Vec<f64>>::new();
        for row in self.rows.iter().filter(|row| row.has_table() && row.model.is_none()) {
            ratios.entry(row.setting()).or_default().extend(row.ratio());
        }
        for ((op, shape, limits, precision, n), ratios) in ratios.into_iter().filter(|(_, ratios)| ratios.len() > 1) {
            let (mean, least) = (geometric_mean(&ratios), ratios.iter().copied().fold(f64::INFINITY, f64::min));
            let shape = shape.map_or(String::new(), |[m, k]| format!(" {m}x{k}"));
            let setting = format!("{}{shape} n={n} {} {}", name(&op), name(&precision), name(&limits));
            println!("{setting}: {mean:.2}× the peer over {} lookup-table formats, at least {least:.2}×", ratios.len());
        }
    }
}

pub fn geometric_mean(values: &[f64]) -> f64 {
    (values.iter().map(|value| value.ln()).sum::<f64>() / values.len() as f64).exp()
}

/// A value as the command line and the JSON spell it.
pub fn name(value: &impl ValueEnum) -> String {
    value.to_possible_value().map_or(String::new(), |value| value.get_name().into())
}
