//! One router on guarded buffers, compared with the CPU reference.

use lutquant::synthetic::Random;
use lutquant::{Context, FloatType, reference};

use super::Result;
use super::guarded::{Columns, Spacing, place};

#[derive(Clone, Copy, Debug)]
pub struct Case {
    pub experts: usize,
    pub slots: usize,
    /// Of the logits, the ids and the weights.
    pub spacings: [Spacing; 3],
    pub in_arena: [bool; 3],
}

impl Case {
    pub fn new(experts: usize, slots: usize) -> Self {
        Self { experts, slots, spacings: Default::default(), in_arena: [false; 3] }
    }

    /// The logits take so few values that many are equal.
    pub async fn check(&self, gpu: &Context, tokens: usize) -> Result<()> {
        let logits: Vec<f32> =
            Random(1).values(tokens * self.experts).iter().map(|draw| (40.0 * draw).round() / 8.0).collect();
        self.check_on(gpu, &logits).await.map(drop)
    }

    /// Returns the ids. Weights whose right value is NaN must be NaN.
    pub async fn check_on(&self, gpu: &Context, logits: &[f32]) -> Result<Vec<i32>> {
        let (tokens, expected) = (logits.len() / self.experts, reference::router(self.experts, self.slots, logits)?);
        let blank = |i: usize, length: usize| Columns::output(tokens, length, FloatType::F32).spaced(self.spacings[i]);
        let operands = [blank(0, self.experts).holding(logits), blank(1, self.slots), blank(2, self.slots)];
        let [logits, ids, weights] = place(gpu, operands, self.in_arena).await?;
        let op = gpu.router(self.experts, self.slots).prepare().await?;
        gpu.submit(&op.bind(logits.view(), ids.view(), weights.view(), tokens)?).await?;
        logits.assert_unchanged().await?;

        let ids: Vec<i32> = bytemuck::cast_vec(ids.read().await?);
        assert!(ids == expected.ids, "the ids are {ids:?}, not {:?}: {self:?}", expected.ids);
        for (index, (value, right)) in weights.read().await?.into_iter().zip(expected.weights).enumerate() {
            let bound = 1e-5 * right + f32::MIN_POSITIVE;
            let is_right = if right.is_nan() { value.is_nan() } else { (value - right).abs() <= bound };
            assert!(is_right, "weight {index} is {value:e}, not {right:e}: {self:?}");
        }
        Ok(ids)
    }
}
