//! Dequantize and get_rows, which must equal the CPU reference with no tolerance.

use std::ops::Range;

use lutquant::synthetic::Random;
use lutquant::{Context, FloatType, Format, Matrix, Weights, reference};

use super::Result;
use super::guarded::{Columns, Spacing, place};

#[derive(Clone, Copy, Debug)]
pub struct Case {
    pub format: Format,
    /// Matrices, rows and the row length.
    pub shape: [usize; 3],
    pub output: FloatType,
    /// Of the ids and of y.
    pub spacings: [Spacing; 2],
    pub in_arena: bool,
    pub has_scales: bool,
}

impl Case {
    pub fn new(format: Format, shape: [usize; 3], output: FloatType) -> Self {
        Self { format, shape, output, spacings: Default::default(), in_arena: false, has_scales: false }
    }

    /// Dequantizes everything, and looks up `count` random ids for each matrix, of which some are out of range.
    pub async fn check(self, gpu: &Context, count: usize) -> Result<()> {
        let [matrices, rows, _] = self.shape;
        self.check_range(gpu, 0..matrices * rows).await?;
        let mut random = Random(count as u64);
        let out_of_range = [-1, rows as i32, i32::MAX, i32::MIN];
        let draw = |_| match random.below(8) {
            0 => out_of_range[random.below(4)],
            _ => random.below(rows.max(1)) as i32,
        };
        self.check_ids(gpu, &(0..matrices * count).map(draw).collect::<Vec<_>>(), count).await
    }

    pub async fn check_range(self, gpu: &Context, rows: Range<usize>) -> Result<()> {
        let blocks = self.blocks();
        let (matrix, weights) = self.upload(gpu, &blocks).await?;
        let op = gpu.dequantize(&weights).output_type(self.output).prepare().await?;
        let y = self.y(rows.len()).place(gpu).await?;
        gpu.submit(&op.bind_rows(y.view(), rows.clone())?).await?;
        assert_equal(&y.read().await?, &reference::dequantize(&matrix, rows.clone())?, self.output, (self, rows));
        Ok(())
    }

    /// Each matrix has `count` of the `ids`.
    pub async fn check_ids(self, gpu: &Context, ids: &[i32], count: usize) -> Result<()> {
        let blocks = self.blocks();
        let (matrix, weights) = self.upload(gpu, &blocks).await?;
        let op = gpu.get_rows(&weights).output_type(self.output).prepare().await?;
        let operands = [Columns::ids(ids, self.shape[0]).spaced(self.spacings[0]), self.y(ids.len())];
        let [placed_ids, y] = place(gpu, operands, [self.in_arena; 2]).await?;
        gpu.submit(&op.bind(placed_ids.view(), y.view(), count)?).await?;
        assert_equal(&y.read().await?, &reference::get_rows(&matrix, ids)?, self.output, (self, count));
        placed_ids.assert_unchanged().await
    }

    fn y(self, rows: usize) -> Columns {
        Columns::output(rows, self.shape[2], self.output).spaced(self.spacings[1])
    }

    fn blocks(self) -> Vec<u8> {
        Random(1).blocks(self.format, self.shape.iter().product(), 0.01)
    }

    async fn upload<'a>(self, gpu: &Context, blocks: &'a [u8]) -> Result<(Matrix<'a>, Weights)> {
        let scales = Random(2).values(if self.has_scales { self.shape[0] } else { 0 });
        let matrix = Matrix::new(self.format, &self.shape, blocks)?.with_scales(&scales)?;
        let mut upload = gpu.begin_upload(matrix.descriptor()).await?;
        // These pieces end inside blocks, rows and tiles.
        for piece in blocks.chunks(blocks.len() / 3 + 1) {
            upload.write(piece).await?;
        }
        Ok((matrix, upload.finish().await?))
    }
}

/// `found` is `exact` rounded to `output`. A zero may have either sign, and may stand for an f32 subnormal.
#[track_caller]
pub fn assert_equal(found: &[f32], exact: &[f32], output: FloatType, what: impl std::fmt::Debug) {
    assert_eq!(found.len(), exact.len());
    for (index, ((&found, exact), expected)) in found.iter().zip(exact).zip(reference::round(exact, output)).enumerate()
    {
        let is_right = found == expected || found == 0.0 && exact.is_subnormal();
        assert!(is_right, "{what:?} to {output:?}: number {index} is {found:e}, not {expected:e}");
    }
}
