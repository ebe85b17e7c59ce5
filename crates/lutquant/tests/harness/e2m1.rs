//! The conversion of plain packed E2M1, which must equal the CPU reference bit for bit.

use lutquant::synthetic::Random;
use lutquant::{Context, ConvertE2m1, FloatType, reference};

use super::Result;
use super::guarded::{Columns, Spacing, place};

/// An op, with its output type.
pub struct Trial {
    pub output: FloatType,
    pub op: ConvertE2m1,
}

impl Trial {
    pub async fn of_each_kernel(gpu: &Context, output: FloatType) -> Result<Vec<Self>> {
        let builder = || gpu.convert_e2m1().output_type(output);
        let ops = builder().kernels().into_iter().map(|kernel| builder().kernel(kernel).prepare());
        Ok(lutquant::prepare_all(ops).await?.into_iter().map(|op| Self { output, op }).collect())
    }

    /// Converts `count` random elements. The input and the output start `offsets` words past a good alignment.
    pub async fn check(&self, gpu: &Context, count: usize, offsets: [usize; 2], in_arena: bool) -> Result<()> {
        let mut random = Random(count as u64);
        let words: Vec<i32> = (0..count.div_ceil(8)).map(|_| random.bits() as i32).collect();
        let [packed, y] = offsets.map(|offset| Spacing { offset, gap: 0 });
        let operands = [Columns::ids(&words, 1).spaced(packed), Columns::output(1, count, self.output).spaced(y)];
        let [packed, y] = place(gpu, operands, [in_arena; 2]).await?;
        gpu.submit(&self.op.bind(packed.view(), y.view(), count)?).await?;

        let (found, expected) = (y.read().await?, reference::convert_e2m1(bytemuck::cast_slice(&words), count)?);
        let wrong = found.iter().zip(expected).position(|(found, expected)| found.to_bits() != expected.to_bits());
        assert_eq!(wrong, None, "{count} to {:?} by {}", self.output, self.op.kernel());
        packed.assert_unchanged().await
    }
}
