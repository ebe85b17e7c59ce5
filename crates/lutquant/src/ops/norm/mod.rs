//! The RMS norm as an op of its own.

mod kernel;
pub(crate) mod reference;
mod shape;

use std::ops::Range;
use std::sync::Arc;

pub(crate) use kernel::NormProblem;
pub use shape::{NormGate, NormShape};

use self::kernel::NormArgs;
use crate::call::{Bound, BufferRange, KeptView, Operand, Plan, StagingRoom, windows};
use crate::error::{Result, checked_count, ensure_at_most};
use crate::ops::Compiled;
use crate::{Call, Context, View};

/// `y = gains * x / sqrt(mean(x²) + epsilon)`, for each column of f32 or each group of one: ggml's `RMS_NORM`, with its
/// gains and an optional gate. It serves any number of columns, and is cheap to clone.
///
/// A norm whose result only matmuls read is cheaper [within them](crate::ProductBuilder::rms_norm).
///
/// ```
/// use lutquant::{Context, NormShape, reference};
///
/// # pollster::block_on(async {
/// let gpu = Context::request().await?;
/// // Two heads of two numbers, which share their gains.
/// let norm = gpu.rms_norm(NormShape::new(4, 1e-6).groups(2), &[1.0, 10.0]).prepare().await?;
/// let x = gpu.create_buffer(&[3.0f32, -3.0, 50.0, 50.0]).await?;
/// gpu.submit(&norm.bind(&x, &x, 1)?).await?;
/// assert!(reference::nmse(&gpu.read(&x).await?, &[1.0, -10.0, 1.0, 10.0]) < 1e-10);
/// # Ok::<(), lutquant::Error>(()) }).unwrap();
/// ```
#[derive(Clone, Debug)]
pub struct RmsNorm {
    op: Arc<Prepared>,
    gates: Option<KeptView>,
}

#[derive(Debug)]
struct Prepared {
    context: Context,
    compiled: Compiled<NormProblem>,
    gains: wgpu::Buffer,
    gains_stride: u32,
    room: StagingRoom,
}

/// The options of an [`RmsNorm`]. It has one kernel, which needs no optional feature and is all f32.
#[derive(Clone, Debug)]
#[must_use]
pub struct NormBuilder {
    context: Context,
    shape: NormShape,
    gains: Arc<[f32]>,
}

impl Context {
    /// Sets up an RMS norm. There is one of `gains` for each number of a column, or else for each number of a group.
    pub fn rms_norm(&self, shape: NormShape, gains: &[f32]) -> NormBuilder {
        NormBuilder { context: self.clone(), shape, gains: gains.into() }
    }
}

impl NormBuilder {
    /// Compiles the op's kernel, and uploads its gains.
    pub async fn prepare(self) -> Result<RmsNorm> {
        let Self { context, shape, gains } = self;
        let shape = shape.checked(gains.len())?;
        let column_bytes = 4 * shape.length as u64;
        ensure_at_most("a column, in bytes,", column_bytes, context.traits().bindable_bytes())?;
        let gains_stride = if gains.len() == shape.length { shape.group_length() as u32 } else { 0 };
        let fill = move |context: &Context| context.filled_buffer("lutquant gains", bytemuck::cast_slice(&gains));
        let op = Prepared {
            compiled: Compiled::new(&context, NormProblem(shape), None).await?,
            gains: context.scoped_in_background("uploading gains", fill).await?,
            gains_stride,
            room: StagingRoom::reserve(&context, 1 + u64::from(shape.gate.is_some()), column_bytes).await?,
            context,
        };
        Ok(RmsNorm { op: Arc::new(op), gates: None })
    }
}

impl RmsNorm {
    /// Binds `columns` columns of `x` and of `y`, which may be `x` itself. It is one dispatch, and one more for each
    /// other operand that shares the buffer of `y`.
    pub fn bind<'a>(&self, x: impl Into<View<'a>>, y: impl Into<View<'a>>, columns: usize) -> Result<Call> {
        let (op, count) = (&*self.op, checked_count("the number of columns", &[columns])?);
        let (shape, mut plan) = (op.compiled.problem.0, Plan::new(&op.context, Vec::new()));
        let length = shape.length as u32;
        let (x, y) = (x.into().input("x", count, length, 4)?, y.into().output("y", count, length, 4)?);
        let x = Some(x).filter(|x| !x.starts_as(&y));
        let gates = KeptView::gates(self.gates.as_ref(), count, shape.gate.map(|_| length))?;

        let mut most = y.columns_per_binding(&plan.device)?.min(plan.device.max_workgroups);
        for input in x.iter().chain(&gates) {
            y.ensure_apart_from_output(input)?;
            most = most.min(input.columns_per_binding(&plan.device)?);
            if input.shares_buffer_with([&y]) {
                most = most.min(op.room.columns()?);
            }
        }
        for columns in windows(0..if length > 0 { count } else { 0 }, most) {
            plan.start_part();
            op.add_window(&mut plan, &columns, [x, gates], y);
        }
        plan.finish()
    }

    /// This op, reading `gates` in the calls that are bound from it. They are f32, in the shape of `x`. The op's shape
    /// must [have a gate](NormShape::gate).
    #[must_use]
    pub fn with_gates<'a>(&self, gates: impl Into<View<'a>>) -> Self {
        Self { op: self.op.clone(), gates: Some(KeptView::new(gates)) }
    }
}

impl Prepared {
    /// `inputs` are x, unless the norm is in place, and the gates.
    fn add_window(&self, plan: &mut Plan<'_>, columns: &Range<u32>, inputs: [Option<Operand<'_>>; 2], y: Operand<'_>) {
        let (Compiled { problem: NormProblem(shape), kernel, program, .. }, device) = (&self.compiled, plan.device);
        let [x, gates] = inputs.map(|input| Some(plan.stage(program, input?.columns(columns), &y).bind_all(&device)));
        let y = y.bind(columns.clone(), &device);
        let args = NormArgs {
            x: x.as_ref().unwrap_or(&y).start_and_stride(4),
            gates: gates.as_ref().unwrap_or(&y).start_and_stride(4),
            y: y.start_and_stride(4),
            first_group: 0,
            gains_stride: self.gains_stride,
            is_in_place: x.is_none().into(),
            epsilon: shape.epsilon,
        };
        // What is absent is never read, and has the gains standing in for it.
        let [x, gates] = [x, gates].map(|input| input.unwrap_or_else(|| Bound::whole(&self.gains)).range);
        let buffers = [x, gates, BufferRange::whole(&self.gains), y.range];
        for groups in windows(0..shape.groups as u32, kernel.teams.saturating_mul(device.max_workgroups)) {
            let workgroups = [(groups.len() as u32).div_ceil(kernel.teams), columns.len() as u32, 1];
            plan.dispatch(program, NormArgs { first_group: groups.start, ..args }, buffers.clone(), workgroups);
        }
    }
}
