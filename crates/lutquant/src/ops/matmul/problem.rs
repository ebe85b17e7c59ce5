//! A matmul, as the frame sees it.

use lutquant_shaders::Shader;

use super::activations::Conversion;
use super::bind::RouteArgs;
use super::epilogue::Epilogue;
use super::kernel::MatmulKind;
use super::sum::sum_shader;
use super::{Kernel, samples, slices};
use crate::call::copy_shader;
use crate::device::DeviceTraits;
use crate::error::Result;
use crate::ops::{KernelKind, Problem};
use crate::weights::RowFormat;
use crate::{Context, Descriptor, Format, Precision};

/// The column counts that may get a kernel of their own. Each serves the counts down to the one before it, and the last
/// serves all above it too.
pub(crate) const BUCKETS: [u32; 14] = [1, 2, 3, 4, 5, 6, 7, 8, 16, 32, 64, 128, 256, 512];

#[derive(Clone, Copy, Debug)]
pub(crate) struct MatmulProblem {
    pub row: RowFormat,
    /// The rows of one matrix.
    pub m: u32,
    /// The matrices that one call is expected to use.
    pub matrices: u32,
    /// The columns that each of them is expected to get: one of [`BUCKETS`].
    pub n: u32,
    pub precision: Precision,
    pub has_experts: bool,
    pub has_norm: bool,
    /// Whether a kernel could sum the slots itself. That takes an input for each, one segment, and no norm or gate.
    pub may_sum_in_kernel: bool,
    pub epilogue: Epilogue,
}

/// What a workgroup's columns are. jobs.wgsl describes each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Jobs {
    Plain,
    Batched,
    PerSlot,
    Routed,
    PerToken,
}

impl MatmulProblem {
    /// The plain matmul of every matrix of `weights` with `columns` columns.
    pub fn new(weights: &Descriptor, columns: u32, precision: Precision) -> Self {
        let [m, matrices] = [weights.rows(), weights.matrices()].map(|count| count.max(1) as u32);
        let n = BUCKETS.into_iter().find(|&n| n >= columns).unwrap_or(BUCKETS[BUCKETS.len() - 1]);
        let (row, epilogue) = (weights.row_format(), Epilogue::default());
        Self { row, m, matrices, n, precision, has_experts: false, has_norm: false, may_sum_in_kernel: false, epilogue }
    }

    /// The same product with nothing fused, as the tuner times it and profiles know it.
    pub(super) fn unfused(self) -> Self {
        Self { has_norm: false, may_sum_in_kernel: false, epilogue: Epilogue::default(), ..self }
    }

    pub(super) fn jobs(&self, kernel: &dyn MatmulKind) -> Jobs {
        match self.has_experts {
            true if kernel.sums_slots() => Jobs::PerToken,
            true if kernel.block()[1] == 1 => Jobs::PerSlot,
            true => Jobs::Routed,
            false if self.matrices > 1 => Jobs::Batched,
            false => Jobs::Plain,
        }
    }

    /// The pass that brings activations into the layout that `kernel` reads.
    pub(super) fn conversion(&self, kernel: &dyn MatmulKind) -> Conversion {
        let has_norm = self.has_norm && !kernel.applies_norm();
        Conversion { layout: kernel.activations(), has_norm, chunks: self.row.chunks }
    }

    /// Completes the shader of a kernel with what all have in common, and adds the passes around it.
    pub(super) fn shaders(&self, shader: Shader, kernel: &dyn MatmulKind, table_copies: u32) -> Vec<Shader> {
        let (jobs, ids_pass) = match self.jobs(kernel) {
            Jobs::Plain => ("PLAIN", None),
            Jobs::Batched => ("BATCHED", None),
            Jobs::PerSlot => ("PER_SLOT", Some(copy_shader())),
            Jobs::PerToken => ("PER_TOKEN", None),
            Jobs::Routed => ("ROUTED", Some(Shader::new::<RouteArgs>("matmul/route"))),
        };
        // A kernel that sums the slots scales and biases each before, and has a plain epilogue after.
        let after_sum = Epilogue { output: self.epilogue.output, ..Epilogue::default() };
        let epilogue = match kernel.slices() {
            1 if kernel.sums_slots() => after_sum,
            1 => self.epilogue,
            _ => Epilogue::default(),
        };
        let mut shader = epilogue.add_to(self.row.add_to(shader, table_copies)).param("JOBS", jobs);
        // Rows, columns and chunks, which also index gates and gains, are clamped to what the host has checked. Ids are
        // compared with the segment's experts, and table indices are bit fields as wide as their table. The checks cost
        // 5 to 10% on an H100.
        shader.stays_in_bounds = true;
        let sum = epilogue.summed_slots.map(|slots| sum_shader(slots, epilogue.output));
        let sum = sum.or((kernel.slices() > 1).then(|| slices::sum_shader(kernel.slices(), self)));
        let staging = self.epilogue.rows_per_gate.or(self.epilogue.summed_slots).map(|_| copy_shader());
        [shader, self.conversion(kernel).shader()]
            .into_iter()
            .chain([ids_pass, sum, staging].into_iter().flatten())
            .collect()
    }
}

impl Problem for MatmulProblem {
    type Kernel = Kernel;

    fn kind(kernel: &Kernel) -> &dyn KernelKind<Self> {
        kernel.kind()
    }

    fn kernels(&self, device: &DeviceTraits) -> Vec<Kernel> {
        super::choose::each_kind(self, device)
    }

    fn best(&self, device: &DeviceTraits) -> Kernel {
        super::choose::best(self, device)
    }

    /// The tuner has not timed the dispatch that its kernel would need to sum the slots.
    fn tuned(&self, context: &Context) -> Option<Kernel> {
        context.tuned_kernel(self).filter(|_| !self.best(&context.traits()).kind().sums_slots())
    }

    fn precision(&self) -> Precision {
        self.precision
    }

    fn label(&self) -> String {
        let kind = match self.has_experts {
            true if self.epilogue.summed_slots.is_some() => " summed experts",
            true => " experts",
            false => "",
        };
        format!("{}{kind}{}", self.row.format, if self.has_norm { " with a norm" } else { "" })
    }

    fn samples(formats: &[Format]) -> Vec<Self> {
        samples::all(formats)
    }

    async fn is_right(self, context: &Context, kernel: Kernel) -> Result<bool> {
        if self.epilogue.summed_slots.is_some() {
            samples::fused_is_right(self, context, kernel).await
        } else {
            samples::is_right(self, context, kernel).await
        }
    }

    /// Each format gets a problem of few columns and one of many, with random options.
    #[cfg(feature = "test-hooks")]
    fn catalogue(seed: usize) -> Vec<Self> {
        use crate::{FloatType, Gate};

        let mut random = crate::synthetic::Random(seed as u64);
        let mut problems = samples::all(Format::ALL.get(..1).unwrap_or_default());
        for (turn, &format) in (seed..).zip(Format::ALL) {
            // Up to 4 columns, up to 8 and beyond, which have different kernels.
            for n in [BUCKETS[turn % 4], BUCKETS[4 + turn % 4], BUCKETS[8 + turn % 6]] {
                let shape = [[14336, 4096], [100, 3 * format.block_weights()]][random.below(2)];
                let weights = Descriptor::new(format, &shape).expect("the rows are whole blocks");
                let (matrices, has_experts) = [(1, false), (2, false), (2, true)][random.below(3)];
                let [has_norm, has_scales, has_biases, sums, has_scale, accumulate] =
                    [(); 6].map(|()| random.below(2) == 1);
                let gate = [Gate::SwiGlu, Gate::SwiGluGptOss, Gate::GeGlu, Gate::Sigmoid].get(random.below(6)).copied();
                let number = [FloatType::F32, FloatType::F16][random.below(2)];
                let epilogue = Epilogue {
                    has_scales,
                    has_biases,
                    gate,
                    rows_per_gate: gate.and([None, Some(1), Some(shape[0] as u32)][random.below(3)]),
                    summed_slots: (has_experts && sums).then_some(4),
                    output: super::epilogue::Output { has_scale, accumulate, number },
                };
                let plain = Self::new(&weights, n, Precision::Fast);
                problems.push(Self { matrices, has_experts, has_norm, epilogue, ..plain });
            }
        }
        problems
    }
}
