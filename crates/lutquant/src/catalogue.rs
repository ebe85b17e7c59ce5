//! The shaders that this crate can compose, without a device: for tests of other compilers, and for reading.

use std::collections::{BTreeMap, HashSet};

use lutquant_shaders::compose::{Compiler, Shader};
use lutquant_shaders::prepare::{self, Form};
use lutquant_shaders::product::{Gate, Jobs, Output, Product};

use crate::device::DeviceTraits;
use crate::error::Result;
use crate::product::{Problem, RUNGS};
use crate::synthetic::Random;
use crate::{Descriptor, Error, FloatType, Format, Kernel, Precision};

/// Every kind of kernel, in every format, for every class of device. Shapes, jobs and output options vary from one
/// entry to the next, because all their combinations would be millions.
pub fn entries() -> Vec<Entry> {
    let mut entries = Vec::new();
    for device in DeviceClass::ALL {
        entries.extend(preparations(device));
        entries.extend(products(device));
        entries.extend(state_space(device));
        entries.extend(rows(device));
        #[cfg(feature = "fp4")]
        entries.extend(e2m1_conversions(device));
    }
    let mut seen = HashSet::new();
    entries.retain(|entry| seen.insert(entry.shader.clone()));
    entries
}

#[derive(Clone, Debug)]
pub struct Entry {
    /// The op, then what sets this shader apart.
    pub name: String,
    /// The least capable class that is given this shader.
    pub device: DeviceClass,
    /// What the choice of the kernel took its workgroup memory to be, if it asked.
    pub workgroup_bytes: Option<u32>,
    shader: Shader,
}

impl Entry {
    /// An entry that is named after its shader's label.
    fn new(shader: Shader, device: DeviceClass) -> Self {
        Self { name: shader.label.trim_start_matches("lutquant ").into(), device, workgroup_bytes: None, shader }
    }

    /// The WGSL, as naga takes it.
    pub fn source(&self) -> String {
        self.shader.source(Compiler::Naga)
    }

    /// The WGSL as a browser takes it, if one could be given this shader.
    pub fn browser_source(&self) -> Option<String> {
        matches!(self.device, DeviceClass::Bare | DeviceClass::Browser).then(|| self.shader.source(Compiler::Browser))
    }

    /// Whether the shader must run on any device.
    pub fn is_baseline(&self) -> bool {
        self.device == DeviceClass::Bare
    }
}

/// Model devices, from the least capable up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DeviceClass {
    /// WebGPU's default limits, and nothing optional.
    Bare,
    /// Subgroups of any width, packed dots and larger workgroups.
    Browser,
    /// Subgroups of 32, emulated packed dots and 8×8 matrices.
    Metal,
    /// A large GPU with subgroups of 32 and 16×16 matrices.
    Discrete,
}

impl DeviceClass {
    pub const ALL: [Self; 4] = [Self::Bare, Self::Browser, Self::Metal, Self::Discrete];

    pub fn limits(self) -> wgpu::Limits {
        let larger = |kibibytes: u32| wgpu::Limits {
            max_compute_workgroup_storage_size: kibibytes << 10,
            max_compute_invocations_per_workgroup: 1024,
            max_compute_workgroup_size_x: 1024,
            ..Default::default()
        };
        match self {
            Self::Bare => wgpu::Limits::default(),
            Self::Browser | Self::Metal => larger(32),
            Self::Discrete => larger(48),
        }
    }

    fn traits(self) -> DeviceTraits {
        let bare = DeviceTraits::baseline(&self.limits());
        let browser = DeviceTraits { subgroups: true, packed_dots: true, ..bare };
        let native = DeviceTraits { subgroup_widths: [32, 32], ..browser };
        match self {
            Self::Bare => bare,
            Self::Browser => browser,
            Self::Metal => DeviceTraits { packed_dots_are_native: false, cooperative_side: Some(8), ..native },
            Self::Discrete => DeviceTraits { is_large: true, cooperative_side: Some(16), ..native },
        }
    }
}

/// The plain product of `weights` and `columns` columns, by `kernel`, or else by the one that `device` would choose.
pub fn product(
    weights: &Descriptor,
    columns: u32,
    precision: Precision,
    device: DeviceClass,
    kernel: Option<Kernel>,
) -> Result<Entry> {
    let rung = RUNGS.into_iter().find(|&rung| rung >= columns).unwrap_or(RUNGS[RUNGS.len() - 1]);
    let problem = problem(weights, rung, precision);
    let kernel = kernel.unwrap_or_else(|| problem.best(&device.traits()));
    if !kernel.fits(&problem.rows, precision, &device.traits()) {
        let reason = format!("the kernel {kernel} on a {device:?} device, for {} at {precision:?}", weights.format());
        return Err(Error::Unsupported { reason });
    }
    Ok(product_entry(kernel, &Product { rows: problem.rows, jobs: Jobs::Columns, output: Output::default() }, device))
}

fn preparations(device: DeviceClass) -> impl Iterator<Item = Entry> {
    let conversions = [Form::Floats, Form::Integers, Form::Halves].map(Form::compose);
    conversions.into_iter().chain([prepare::route()]).map(move |shader| Entry::new(shader, device))
}

fn state_space(device: DeviceClass) -> impl Iterator<Item = Entry> {
    crate::ssm::catalogue::shaders(&device.traits()).into_iter().map(move |(shader, details, workgroup_bytes)| {
        let entry = Entry::new(shader, device);
        Entry { name: format!("{}{details}", entry.name), workgroup_bytes, ..entry }
    })
}

fn products(device: DeviceClass) -> Vec<Entry> {
    let mut random = Random(device as u64);
    let mut entries = Vec::new();
    for (turn, &format) in Format::ALL.iter().enumerate() {
        for choices in choices_by_kind(format, &device.traits()).values() {
            let (problem, kernel) = choices[(turn + device as usize) % choices.len()];
            let experts = if kernel.columns() == 1 { Jobs::Slots } else { Jobs::Routed };
            let jobs = [Jobs::Columns, Jobs::Batches, experts][random.below(3)];
            let gate = [None, Some(Gate::SwiGlu), Some(Gate::GptOss)][random.below(3)];
            let [row_terms, accumulate, half] = [(); 3].map(|()| random.below(2) == 1);
            let output = Output { row_terms, gate, accumulate, half };
            entries.push(product_entry(kernel, &Product { rows: problem.rows, jobs, output }, device));
        }
    }
    entries
}

const OUTPUTS: [FloatType; 3] = [FloatType::F32, FloatType::F16, FloatType::Bf16];

/// Dequantize and get_rows, whose kernel is the same on every class of device.
fn rows(device: DeviceClass) -> Vec<Entry> {
    let mut entries = Vec::new();
    for (turn, &format) in Format::ALL.iter().enumerate() {
        let short = Descriptor::new(format, &[format.block_weights()]).and_then(|short| short.with_scales(&[0.5]));
        let choices = [(Descriptor::new(format, &[4096]), FloatType::F32), (short, OUTPUTS[1 + turn % 2])];
        for (weights, output) in choices.into_iter().filter_map(|(weights, output)| Some((weights.ok()?, output))) {
            let kernel = crate::rows::kernel_for(&weights, output, &device.traits());
            entries.push(Entry {
                name: format!("rows {format} to {output:?} chunks={}", kernel.rows.chunks),
                workgroup_bytes: Some(kernel.workgroup_bytes()),
                ..Entry::new(kernel.compose(), device)
            });
        }
    }
    entries
}

#[cfg(feature = "fp4")]
fn e2m1_conversions(device: DeviceClass) -> impl Iterator<Item = Entry> {
    let traits = device.traits();
    let entry = move |method, output| Entry::new(crate::e2m1::kernel_for(method, output, &traits).compose(), device);
    crate::e2m1::METHODS.into_iter().flat_map(move |method| OUTPUTS.map(|output| entry(method, output)))
}

/// The kernels that a large and a small odd matrix can get, under their names.
fn choices_by_kind(format: Format, traits: &DeviceTraits) -> BTreeMap<&'static str, Vec<(Problem, Kernel)>> {
    let shapes = [[14336, 4096], [100, 3 * format.block_weights()]];
    let mut kinds = BTreeMap::<_, Vec<_>>::new();
    for weights in shapes.iter().flat_map(|shape| Descriptor::new(format, shape)) {
        let mut seen = HashSet::new();
        for columns in RUNGS {
            let [fast, exact] = [Precision::Fast, Precision::Exact].map(|choice| problem(&weights, columns, choice));
            let chosen = [fast.best(traits), exact.best(traits), fast.baseline(traits)];
            for kernel in chosen.into_iter().chain(fast.variants(traits)).filter(|&kernel| seen.insert(kernel)) {
                kinds.entry(kernel.name()).or_default().push((fast, kernel));
            }
        }
    }
    kinds
}

fn problem(weights: &Descriptor, columns: u32, precision: Precision) -> Problem {
    let [matrix_rows, matrices] = [weights.rows(), weights.matrices()].map(|count| count.max(1) as u32);
    Problem { rows: weights.shader_rows(), matrix_rows, matrices, columns, precision }
}

fn product_entry(kernel: Kernel, product: &Product, device: DeviceClass) -> Entry {
    let Product { rows, jobs, output } = product;
    let options = [
        (output.row_terms, " +bias"),
        (output.gate == Some(Gate::SwiGlu), " +swiglu"),
        (output.gate == Some(Gate::GptOss), " +gpt-oss"),
        (output.accumulate, " +accumulate"),
        (output.half, " +f16"),
    ];
    let options: String = options.into_iter().filter_map(|(is_set, name)| is_set.then_some(name)).collect();
    Entry {
        name: format!("product {} {kernel} chunks={} {jobs:?}{options}", rows.format, rows.chunks),
        workgroup_bytes: Some(kernel.workgroup_bytes(rows)),
        ..Entry::new(kernel.compose(product), device)
    }
}
