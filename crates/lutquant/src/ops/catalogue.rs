//! The shaders that this crate can compose: for tests of other compilers, and for reading.

use std::collections::HashSet;

use lutquant_shaders::{Compiler, Shader};

use super::matmul::{BUCKETS, MatmulProblem};
use super::{Compiled, OPS, Problem};
use crate::device::gpus::{Gpu, SOFTWARE};
use crate::device::{BoxFuture, DeviceTraits, SubgroupOrder};
use crate::error::Result;
use crate::{Context, Descriptor, Kernel, Precision};

/// Every kind of kernel of every op, in every format, for every class of device. Shapes and options vary from one
/// entry to the next, because all their combinations would be millions.
pub fn entries() -> Vec<Entry> {
    let all = DeviceClass::ALL.into_iter().flat_map(|device| OPS.iter().flat_map(move |op| (op.catalogue)(device)));
    let mut seen = HashSet::new();
    let shader = SubgroupOrder::shader(u32::MAX);
    let check = Entry { name: shader.kernel.into(), device: DeviceClass::Browser, workgroup_bytes: None, shader };
    all.chain([check]).filter(|entry| seen.insert(entry.shader.clone())).collect()
}

/// The plain matmul of `weights` and `columns` columns, by `kernel`, or else by the one that `device` would choose.
pub fn matmul(
    weights: &Descriptor,
    columns: u32,
    precision: Precision,
    device: DeviceClass,
    kernel: Option<Kernel>,
) -> Result<Entry> {
    let problem = MatmulProblem::new(weights, columns, precision);
    let kernel = kernel.unwrap_or_else(|| problem.best(&device.traits()));
    problem.ensure_fits(kernel, &device.traits())?;
    Ok(entries_for(&problem, kernel, device).swap_remove(0))
}

/// The kernels of a profile that `device` would take, if `description` is how the profile names it.
pub fn profiled(profile: &str, description: &str, device: DeviceClass) -> Vec<Entry> {
    let choices = crate::tune::choices_in(profile, description).into_iter();
    let fitting = choices.filter(|(problem, kernel)| problem.fits(*kernel, &device.traits()));
    fitting.flat_map(|(problem, kernel)| entries_for(&problem, kernel, device)).collect()
}

/// Compiles one problem's kernel and passes once it is awaited, and gives the problem and the geometry as text.
pub type Compiling<'a> = BoxFuture<'a, Result<String>>;

/// What the device of `context` chooses for each problem of the catalogue that a model could have.
pub fn defaults(context: &Context) -> Vec<Compiling<'_>> {
    OPS.iter().flat_map(|op| (op.defaults)(context)).collect()
}

/// What it chooses for the plain matmul of such weights, for every number of columns.
pub fn default_matmuls<'a>(context: &'a Context, weights: &Descriptor, precision: Precision) -> Vec<Compiling<'a>> {
    BUCKETS.map(|n| compile_default(context, MatmulProblem::new(weights, n, precision))).into()
}

pub(super) fn defaults_of<P: Problem>(context: &Context) -> Vec<Compiling<'_>> {
    P::catalogue(0).into_iter().filter(P::is_common).map(|problem| compile_default(context, problem)).collect()
}

/// The kernel is forced, so that the baseline cannot hide that the compiler refuses it.
fn compile_default<P: Problem>(context: &Context, problem: P) -> Compiling<'_> {
    Box::pin(async move {
        let kernel = problem.best(&context.traits());
        Compiled::new(context, problem, Some(kernel)).await?;
        Ok(format!("{} {}", problem.label(), P::kind(&kernel)))
    })
}

pub(super) fn entries_of<P: Problem>(device: DeviceClass) -> Vec<Entry> {
    let of_problem = |problem: P| {
        let kernels = problem.kernels(&device.traits()).into_iter();
        kernels.flat_map(move |kernel| entries_for(&problem, kernel, device))
    };
    P::catalogue(device as usize).into_iter().flat_map(of_problem).collect()
}

/// The kernel's own, and then those of its passes.
fn entries_for<P: Problem>(problem: &P, kernel: P::Kernel, device: DeviceClass) -> Vec<Entry> {
    let kind = P::kind(&kernel);
    let entry = |shader: Shader| Entry { name: shader.kernel.into(), device, workgroup_bytes: None, shader };
    let mut entries: Vec<Entry> = kind.shaders(problem).into_iter().map(entry).collect();
    entries[0].name += &format!(" {} {kind}", problem.label());
    entries[0].workgroup_bytes = Some(kind.workgroup_bytes(problem));
    entries
}

#[derive(Clone, Debug)]
pub struct Entry {
    /// The kernel's file, then its problem and its geometry.
    pub name: String,
    /// The least capable class that is given this shader.
    pub device: DeviceClass,
    /// What the choice of the kernel took its workgroup memory to be, if it asked.
    pub workgroup_bytes: Option<u32>,
    pub shader: Shader,
}

impl Entry {
    /// The WGSL, as naga takes it.
    pub fn source(&self) -> String {
        self.compose(Compiler::Naga)
    }

    /// The WGSL as a browser takes it, if one could be given this shader.
    pub fn browser_source(&self) -> Option<String> {
        matches!(self.device, DeviceClass::Bare | DeviceClass::Browser).then(|| self.compose(Compiler::Browser))
    }

    /// Whether the shader must run on any device.
    pub fn is_baseline(&self) -> bool {
        self.device == DeviceClass::Bare
    }

    fn compose(&self, compiler: Compiler) -> String {
        self.shader.compose(compiler).unwrap_or_else(|fault| panic!("{}: {fault}", self.name)).text
    }
}

/// Model devices, from the least capable up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DeviceClass {
    /// WebGPU's default limits, and nothing optional.
    Bare,
    /// Subgroups of any width, packed dots and larger workgroups.
    Browser,
    /// Subgroups of 32, and emulated packed dots.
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
            max_storage_buffers_per_shader_stage: 9,
            ..Default::default()
        };
        match self {
            Self::Bare => wgpu::Limits::default(),
            Self::Browser | Self::Metal => larger(32),
            Self::Discrete => larger(48),
        }
    }

    pub(crate) fn traits(self) -> DeviceTraits {
        let bare = DeviceTraits::baseline(&self.limits());
        let browser = DeviceTraits { subgroups: true, packed_dots: true, ..bare };
        let native = DeviceTraits { subgroup_widths: [32, 32], ..browser };
        let gpu = Gpu::named("nvidia", "hopper");
        match self {
            Self::Bare => bare,
            Self::Browser => DeviceTraits { gpu: SOFTWARE, ..browser },
            Self::Metal => native,
            Self::Discrete => {
                DeviceTraits { gpu, is_large: true, mma_dim: Some(16), subgroup_barriers: true, ..native }
            }
        }
    }
}
