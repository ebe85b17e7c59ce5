//! A scan, as the frame sees it.

use lutquant_shaders::{Shader, uniform};

use super::chunked::{Chunked, FULL_SIZE};
use super::recurrent::Recurrent;
use super::reference::{ScanFusion, ssm_scan_fused};
use super::{ScanInputs, ScanKernel, ScanShape};
use crate::call::copy_shader;
use crate::device::DeviceTraits;
use crate::error::Result;
use crate::ops::sequences::{Window, head_pairs, staging_bytes};
use crate::ops::{KernelKind, Problem};
use crate::reference::nmse;
use crate::synthetic::Random;
use crate::{Context, Format, Precision, Sequences};

/// The token counts that get a kernel of their own. Each serves the counts down to the one before it, and the last
/// serves all above it too.
const BUCKETS: [u32; 3] = [1, 128, 512];

uniform! {
    pub(super) struct ScanArgs {
        window: Window,
        x: [u32; 2],
        dt: [u32; 2],
        a: [u32; 2],
        b: [u32; 2],
        c: [u32; 2],
        gates: [u32; 2],
        gates_are_in_y: u32,
        padding: u32,
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct ScanProblem {
    /// It has been checked.
    pub(super) shape: ScanShape,
    pub(super) tokens: u32,
    precision: Precision,
    pub(super) fused: Fused,
}

/// What a scan does of the layer around it.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Fused {
    pub dt_bias: bool,
    pub skip: bool,
    pub gate: bool,
}

impl Fused {
    const ALL: Self = Self { dt_bias: true, skip: true, gate: true };

    pub fn heads_with_constants(self, shape: ScanShape) -> usize {
        if self.dt_bias || self.skip { shape.heads } else { 0 }
    }
}

impl ScanProblem {
    /// Each bucket's most tokens, and its problem.
    pub fn buckets(shape: ScanShape, precision: Precision) -> Vec<(usize, Self)> {
        BUCKETS.map(|tokens| (tokens as usize, Self { shape, tokens, precision, fused: Fused::default() })).into()
    }

    pub(super) fn with(self, fused: Fused) -> Self {
        Self { fused, ..self }
    }

    pub(super) fn state_size(&self) -> u32 {
        self.shape.state_size as u32
    }

    /// At least 1, as is the next, because shaders divide by them.
    pub(super) fn head_size(&self) -> u32 {
        self.shape.head_size.max(1) as u32
    }

    pub(super) fn group_rows(&self) -> u32 {
        self.shape.group_rows().max(1) as u32
    }

    /// Whether the workspace can hold one token of a workgroup's rows.
    pub(super) fn can_stage(&self, block_m: u32, device: &DeviceTraits) -> bool {
        staging_bytes(block_m, self.state_size(), 1, device) <= device.binding_bytes
    }

    /// Completes the shader of a kernel with the parameters of operands.wgsl, and adds the pass that stages.
    pub(super) fn shaders(&self, shader: Shader) -> Vec<Shader> {
        let shader = shader
            .param("STATE_SIZE", self.state_size())
            .param("HEAD_SIZE", self.head_size())
            .param("GROUP_ROWS", self.group_rows())
            .param("A_PER_ELEMENT", self.shape.a_per_element)
            .param("HAS_DT_BIAS", self.fused.dt_bias)
            .param("HAS_SKIP", self.fused.skip)
            .param("HAS_GATE", self.fused.gate)
            .param("HEAD_PAIRS", head_pairs(self.fused.heads_with_constants(self.shape)))
            // With one decay for a whole head, accuracy costs nothing.
            .param("EXACT_DECAY", !self.shape.a_per_element || self.precision == Precision::Exact);
        vec![shader, copy_shader()]
    }
}

impl Problem for ScanProblem {
    type Kernel = ScanKernel;

    fn kind(kernel: &ScanKernel) -> &dyn KernelKind<Self> {
        kernel.kind()
    }

    fn kernels(&self, device: &DeviceTraits) -> Vec<ScanKernel> {
        let optional = [device.subgroups.then(|| Recurrent::choose(self, device)), Chunked::choose(self, device)];
        [Recurrent::choose(self, &device.without_options())].into_iter().chain(optional.into_iter().flatten()).collect()
    }

    fn best(&self, device: &DeviceTraits) -> ScanKernel {
        // A chunk's time hardly depends on the state's size or on the rows, so it pays only when both are large.
        let chunks_pay =
            device.is_large && device.gpu.has_matrix_cores && self.shape.state_size > 96 && self.shape.rows() >= 3072;
        let chunked = Chunked::choose(self, device).filter(|&kernel| chunks_pay && kernel == FULL_SIZE);
        chunked.unwrap_or_else(|| Recurrent::choose(self, device))
    }

    fn precision(&self) -> Precision {
        self.precision
    }

    fn label(&self) -> String {
        format!("{}×{}×{} scan", self.shape.heads, self.shape.head_size, self.shape.state_size)
    }

    fn samples(_: &[Format]) -> Vec<Self> {
        let shapes = [(ScanShape::mamba2(2, 32, 64), Fused::ALL), (ScanShape::mamba1(6, 1, 16), Fused::default())];
        shapes.map(|(shape, fused)| Self { shape, tokens: BUCKETS[2], precision: Precision::Fast, fused }).into()
    }

    async fn is_right(self, context: &Context, kernel: ScanKernel) -> Result<bool> {
        // More than any step or chunk, and a whole number of none.
        const TOKENS: usize = 37;
        let (shape, mut random) = (self.shape, Random(4));
        let lengths = [shape.rows(), shape.heads, shape.state_size, shape.state_size];
        let [x, dt, b, c] = lengths.map(|length| random.values(TOKENS * length));
        let a: Vec<f32> = [-0.02, -1.0].into_iter().cycle().take(shape.heads * shape.a_per_head()).collect();
        let state = random.values(shape.rows() * shape.state_size);
        let [dt_bias, skip, gates] = [shape.heads, shape.heads, x.len()].map(|length| random.values(length));
        let builder = context.ssm_scan(shape).kernel(kernel);
        let (op, fusion) = if self.fused.gate {
            let op = builder.dt_bias(&dt_bias).skip(&skip).gate(true).prepare().await?;
            let fusion = ScanFusion { dt_bias: Some(&dt_bias), skip: Some(&skip), gates: Some(&gates) };
            (op.with_gates(&context.create_buffer(&gates).await?), fusion)
        } else {
            (builder.prepare().await?, ScanFusion::default())
        };
        let inputs = ScanInputs { x: &x[..], dt: &dt, a: &a, b: &b, c: &c };
        let expected = ssm_scan_fused(shape, inputs, fusion, &state, &[0], TOKENS)?;

        let inputs = ScanInputs {
            x: &context.create_buffer(&x).await?,
            dt: &context.create_buffer(&dt).await?,
            a: &context.create_buffer(&a).await?,
            b: &context.create_buffer(&b).await?,
            c: &context.create_buffer(&c).await?,
        };
        let (state, y) = (context.create_buffer(&state).await?, context.create_buffer(&x).await?);
        context.submit(&op.bind(inputs, Sequences::new(1, &state), &y, TOKENS)?).await?;
        let error =
            nmse(&context.read(&y).await?, &expected.y).max(nmse(&context.read(&state).await?, &expected.state));
        Ok(error <= if kernel.kind().rounds() { 1e-5 } else { 1e-9 })
    }

    #[cfg(feature = "test-hooks")]
    fn catalogue(_: usize) -> Vec<Self> {
        let scans = [
            (ScanShape::mamba2(48, 64, 128), Precision::Fast),
            (ScanShape::mamba2(6, 80, 100).groups(2), Precision::Fast),
            (ScanShape::mamba2(1, 3, 1024), Precision::Exact),
            (ScanShape::mamba2(1, 1, 0), Precision::Exact),
            (ScanShape::mamba1(1536, 1, 16), Precision::Fast),
            (ScanShape::mamba1(5, 2, 1), Precision::Exact),
        ];
        let buckets = scans.into_iter().flat_map(|(shape, precision)| Self::buckets(shape, precision));
        buckets.flat_map(|(_, plain)| [plain, plain.with(Fused::ALL)]).collect()
    }

    #[cfg(feature = "test-hooks")]
    fn is_common(&self) -> bool {
        self.state_size() <= 256
    }
}
