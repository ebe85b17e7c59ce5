//! One RMS norm on guarded buffers, compared with the CPU reference.

use lutquant::synthetic::Random;
use lutquant::{Call, Context, FloatType, NormGate, NormShape, reference};

use super::Result;
use super::guarded::{Columns, Spacing, place};

#[derive(Clone, Copy, Debug)]
pub struct Case {
    pub groups: usize,
    pub group_length: usize,
    pub columns: usize,
    pub shares_gains: bool,
    pub gate: Option<NormGate>,
    pub is_in_place: bool,
    /// Of x, the gates and y.
    pub spacings: [Spacing; 3],
    pub in_arena: [bool; 3],
}

impl Case {
    pub fn new(groups: usize, group_length: usize, columns: usize) -> Self {
        let (spacings, in_arena) = Default::default();
        Self { groups, group_length, columns, shares_gains: false, gate: None, is_in_place: false, spacings, in_arena }
    }

    pub async fn check(&self, gpu: &Context) -> Result<Call> {
        self.check_on(gpu, &Random(1).values(self.columns * self.groups * self.group_length)).await
    }

    /// Outputs whose right value is NaN must be NaN.
    pub async fn check_on(&self, gpu: &Context, x: &[f32]) -> Result<Call> {
        let (length, mut random) = (self.groups * self.group_length, Random(2));
        let shape = self.gate.into_iter().fold(NormShape::new(length, 0.01).groups(self.groups), NormShape::gate);
        let gains = random.values(if self.shares_gains { self.group_length.min(length) } else { length });
        let gates: Vec<f32> = random.values(x.len()).iter().map(|draw| 6.0 * draw).collect();
        let expected = reference::rms_norm(shape, &gains, x, self.gate.map(|_| &gates[..]))?;

        let blank = |i: usize| Columns::output(self.columns, length, FloatType::F32).spaced(self.spacings[i]);
        let y = if self.is_in_place { blank(2).holding(x) } else { blank(2) };
        let [x, gates, y] = place(gpu, [blank(0).holding(x), blank(1).holding(&gates), y], self.in_arena).await?;
        let op = gpu.rms_norm(shape, &gains).prepare().await?;
        let op = if self.gate.is_some() { op.with_gates(gates.view()) } else { op };
        let call = op.bind(if self.is_in_place { y.view() } else { x.view() }, y.view(), self.columns)?;
        gpu.submit(&call).await?;
        x.assert_unchanged().await?;
        gates.assert_unchanged().await?;
        for (index, (value, right)) in y.read().await?.into_iter().zip(expected).enumerate() {
            let is_right = if right.is_nan() { value.is_nan() } else { (value - right).abs() <= 4e-6 * right.abs() };
            assert!(is_right, "y[{index}] is {value:e}, not {right:e}: {self:?}");
        }
        Ok(call)
    }
}
