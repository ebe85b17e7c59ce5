//! A matmul, as the frame sees it.

use lutquant_shaders::Shader;

use super::activations::Activations;
use super::bind::RouteArgs;
use super::{Gate, Kernel};
use crate::call::copy_shader;
use crate::check::{self, Column, Comparison};
use crate::device::DeviceTraits;
use crate::error::Result;
use crate::ops::{KernelKind, Problem};
use crate::synthetic::sample_rows;
use crate::weights::RowFormat;
use crate::{Context, Descriptor, FloatType, Format, Matrix, Precision};

/// The column counts that get a kernel of their own. Each serves the counts down to the one before it, and the last
/// serves all above it too.
pub(crate) const BUCKETS: [u32; 10] = [1, 2, 4, 8, 16, 32, 64, 128, 256, 512];

/// The self-test's matrices have a partial tile of rows, which are long enough for many threads to share one.
const SAMPLE_SHAPE: [usize; 2] = [40, 2304];
/// One column, and enough for gemm, with a partial block of them.
const SAMPLE_COLUMNS: [u32; 2] = [1, 19];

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
    pub epilogue: Epilogue,
}

/// The parameters of epilogue.wgsl.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Epilogue {
    pub has_scale_and_bias: bool,
    pub gate: Option<Gate>,
    pub accumulate: bool,
    pub output: FloatType,
}

/// What a workgroup's columns are. jobs.wgsl describes each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Jobs {
    Plain,
    Batched,
    PerSlot,
    Routed,
}

impl MatmulProblem {
    /// The plain matmul of every matrix of `weights` with `columns` columns.
    pub fn new(weights: &Descriptor, columns: u32, precision: Precision) -> Self {
        let [m, matrices] = [weights.rows(), weights.matrices()].map(|count| count.max(1) as u32);
        let n = BUCKETS.into_iter().find(|&n| n >= columns).unwrap_or(BUCKETS[BUCKETS.len() - 1]);
        Self { row: weights.row_format(), m, matrices, n, precision, has_experts: false, epilogue: Epilogue::default() }
    }

    pub(super) fn jobs(&self, block_n: u32) -> Jobs {
        match self.has_experts {
            true if block_n == 1 => Jobs::PerSlot,
            true => Jobs::Routed,
            false if self.matrices > 1 => Jobs::Batched,
            false => Jobs::Plain,
        }
    }

    /// Completes the shader of a kernel with what all have in common, and adds the passes that come before it.
    pub(super) fn shaders(&self, shader: Shader, block_n: u32, table_copies: u32, x: Activations) -> Vec<Shader> {
        let (jobs, ids_pass) = match self.jobs(block_n) {
            Jobs::Plain => ("PLAIN", None),
            Jobs::Batched => ("BATCHED", None),
            Jobs::PerSlot => ("PER_SLOT", Some(copy_shader())),
            Jobs::Routed => ("ROUTED", Some(Shader::new::<RouteArgs>("matmul/route"))),
        };
        let gate = match self.epilogue.gate {
            None => "NO_GATE",
            Some(Gate::SwiGlu) => "SWIGLU",
            Some(Gate::SwiGluGptOss) => "SWIGLU_GPT_OSS",
        };
        let mut shader = (self.row.add_to(shader, table_copies))
            .param("JOBS", jobs)
            .param("HAS_SCALE_AND_BIAS", self.epilogue.has_scale_and_bias)
            .param("GATE", gate)
            .param("ACCUMULATE", self.epilogue.accumulate)
            .param("OUTPUT", self.epilogue.output.in_wgsl());
        // Rows, columns and chunks are clamped to what the host has checked, ids are compared with the segment's
        // experts, and table indices are bit fields as wide as their table. The checks cost 5 to 10% on an H100.
        shader.stays_in_bounds = true;
        [shader, x.shader()].into_iter().chain(ids_pass).collect()
    }
}

impl Epilogue {
    pub fn rows_per_value(&self) -> u32 {
        if self.gate.is_some() { 2 } else { 1 }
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

    fn tuned(&self, context: &Context) -> Option<Kernel> {
        context.tuned_kernel(self)
    }

    fn precision(&self) -> Precision {
        self.precision
    }

    fn label(&self) -> String {
        format!("{}{}", self.row.format, if self.has_experts { " experts" } else { "" })
    }

    fn samples(formats: &[Format]) -> Vec<Self> {
        let plain = formats.iter().flat_map(|&format| Descriptor::new(format, &SAMPLE_SHAPE));
        let mut samples: Vec<Self> =
            plain.flat_map(|weights| SAMPLE_COLUMNS.map(|n| Self::new(&weights, n, Precision::Fast))).collect();
        let of_first_format = samples.iter().take(SAMPLE_COLUMNS.len());
        let experts: Vec<Self> =
            of_first_format.map(|&plain| Self { has_experts: true, matrices: 3, ..plain }).collect();
        samples.extend(experts);
        samples
    }

    async fn is_right(self, context: &Context, kernel: Kernel) -> Result<bool> {
        let ([m, k], n) = (SAMPLE_SHAPE, self.n.min(SAMPLE_COLUMNS[1]) as usize);
        let (format, matrices) = (self.row.format, self.matrices as usize);
        let (blocks, x) = (sample_rows(format, matrices * m, k), check::activations(n, k, 2));
        let scales: &'static [f32] = if self.has_experts { &[0.5, -1.0, 2.0] } else { &[] };
        let matrix = Matrix::new(format, &[matrices, m, k], &blocks)?.with_scales(scales)?;
        // Experts' ids repeat, and some are out of range.
        let (slots, cycle): (usize, &[i32]) = if self.has_experts { (4, &[2, 0, -1, 2, 1]) } else { (1, &[0]) };
        let ids: Vec<i32> = cycle.iter().copied().cycle().take(n * slots).collect();

        let (weights, x_buffer) = (context.upload(&matrix).await?, context.create_buffer(&x).await?);
        let y = context.create_buffer(&vec![f32::NAN; n * slots * m]).await?;
        let call = if self.has_experts {
            let op = context.experts(&weights, slots).max_columns(n).kernel(kernel).prepare().await?;
            op.bind(&x_buffer, &context.create_buffer(&ids).await?, &y, n)?
        } else {
            context.matmul(&weights).max_columns(n).kernel(kernel).prepare().await?.bind(&x_buffer, &y, n)?
        };
        context.submit(&call).await?;

        let y: Vec<f32> = context.read(&y).await?;
        let compare = move || {
            let matrix = Matrix::new(format, &[matrices, m, k], &blocks)?.with_scales(scales)?;
            let columns_of = |id: i32| {
                let slots_of_id = y.chunks(m).enumerate().filter(|&(slot, _)| ids[slot] == id);
                slots_of_id.map(|(slot, y)| Column { x: &x[slot / slots * k..][..k], y }).collect::<Vec<_>>()
            };
            let mut comparison = Comparison::default();
            for id in 0..matrices {
                comparison.add(kernel, &matrix, id * m..(id + 1) * m, id * m, &columns_of(id as i32))?;
            }
            Ok(comparison.verdict().is_ok() && columns_of(-1).iter().flat_map(|column| column.y).all(|&y| y == 0.0))
        };
        context.in_background(move |_| std::future::ready(compare())).await
    }

    /// Each format gets a problem of few columns and one of many, with random options.
    #[cfg(feature = "test-hooks")]
    fn catalogue(seed: usize) -> Vec<Self> {
        let mut random = crate::synthetic::Random(seed as u64);
        let mut problems = Vec::new();
        for (turn, &format) in (seed..).zip(Format::ALL) {
            for n in [BUCKETS[turn % 3], BUCKETS[3 + turn % 7]] {
                let shape = [[14336, 4096], [100, 3 * format.block_weights()]][random.below(2)];
                let weights = Descriptor::new(format, &shape).expect("the rows are whole blocks");
                let (matrices, has_experts) = [(1, false), (2, false), (2, true)][random.below(3)];
                let epilogue = Epilogue {
                    has_scale_and_bias: random.below(2) == 1,
                    gate: [None, Some(Gate::SwiGlu), Some(Gate::SwiGluGptOss)][random.below(3)],
                    accumulate: random.below(2) == 1,
                    output: [FloatType::F32, FloatType::F16][random.below(2)],
                };
                problems.push(Self { matrices, has_experts, epilogue, ..Self::new(&weights, n, Precision::Fast) });
            }
        }
        problems
    }
}
