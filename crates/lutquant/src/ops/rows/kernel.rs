//! The kernel of rows/rows.wgsl, which dequantize and get_rows share.

use lutquant_block::decoder::CHUNK;
use lutquant_block::layout::TILE_ROWS;
use lutquant_shaders::Shader;

use super::bind::RowsArgs;
use super::{Dequantize, GetRows, Prepared, reference};
use crate::device::{DeviceTraits, Feature};
use crate::error::Result;
use crate::ops::{KernelKind, Problem};
use crate::reference::{round, widen};
use crate::synthetic::sample_rows;
use crate::weights::RowFormat;
use crate::{Context, Descriptor, FloatType, Format, Matrix};

/// The self-test's matrix has a whole tile of rows and a partial one.
const SAMPLE_SHAPE: [usize; 2] = [19, 1024];

#[derive(Clone, Copy, Debug)]
pub(crate) struct RowsProblem {
    row: RowFormat,
    has_scales: bool,
    pub(super) output: FloatType,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RowsKernel {
    threads: u32,
    packs_f16: bool,
}

impl RowsProblem {
    pub fn new(weights: &Descriptor, output: FloatType) -> Self {
        Self { row: weights.row_format(), has_scales: weights.has_scales(), output }
    }

    /// A thread holds the words of all its steps in registers, and a chunk of floats is many words.
    pub(super) fn max_steps(&self) -> u32 {
        if self.row.is_quantized() { 4 } else { 1 }
    }
}

impl RowsKernel {
    /// The chunks of each row that a workgroup decodes in one step.
    pub(super) fn step_chunks(&self) -> u32 {
        self.threads / TILE_ROWS as u32
    }
}

impl Problem for RowsProblem {
    type Kernel = RowsKernel;

    fn kind(kernel: &RowsKernel) -> &dyn KernelKind<Self> {
        kernel
    }

    fn kernels(&self, device: &DeviceTraits) -> Vec<RowsKernel> {
        let mut kernels = vec![self.best(&device.without_options()), self.best(device)];
        kernels.dedup();
        kernels
    }

    /// The largest workgroup that a row fills and the device holds. On an H100, more than 128 threads pay only for
    /// sharing the largest tables.
    fn best(&self, device: &DeviceTraits) -> RowsKernel {
        let max_threads = if device.is_large && self.row.table_bytes(1) >= 8 << 10 { 256 } else { 128 };
        let with = |threads| RowsKernel { threads, packs_f16: device.packs_f16 && self.output == FloatType::F16 };
        let is_useful =
            |kernel: &RowsKernel| kernel.threads <= max_threads && kernel.step_chunks() / 2 < self.row.chunks;
        let mut useful = [256, 128, 64].map(with).into_iter().filter(is_useful);
        useful.find(|&kernel| self.fits(kernel, device)).unwrap_or(with(32))
    }

    fn label(&self) -> String {
        format!("{} rows to {:?}", self.row.format, self.output)
    }

    fn samples(formats: &[Format]) -> Vec<Self> {
        let sample = |&format: &Format, output: FloatType| {
            let row = RowFormat { format, chunks: (SAMPLE_SHAPE[1] / CHUNK) as u32 };
            Self { row, has_scales: output == FloatType::Bf16, output }
        };
        let narrow =
            formats.iter().take(1).flat_map(|format| [FloatType::F16, FloatType::Bf16].map(|to| sample(format, to)));
        formats.iter().map(|format| sample(format, FloatType::F32)).chain(narrow).collect()
    }

    async fn is_right(self, context: &Context, kernel: RowsKernel) -> Result<bool> {
        let ([m, k], ids) = (SAMPLE_SHAPE, [18, 0, -1, 5, 19, 5]);
        let blocks = sample_rows(self.row.format, m, k);
        let matrix = Matrix::new(self.row.format, &SAMPLE_SHAPE, &blocks)?;
        let matrix = matrix.with_scales(if self.has_scales { &[0.3] } else { &[] })?;
        let op = Prepared::new(context.upload(&matrix).await?, self.output, Some(kernel)).await?;
        let row_bytes = k * self.output.size();
        let y = context.create_buffer(&vec![u8::MAX; (m + ids.len()) * row_bytes]).await?;
        let (ids_buffer, picked) = (context.create_buffer(&ids).await?, y.slice((m * row_bytes) as u64..));
        context.submit(&Dequantize(op.clone()).bind(&y)?).await?;
        context.submit(&GetRows(op).bind(&ids_buffer, picked, ids.len())?).await?;

        let expected = [reference::dequantize(&matrix, 0..m)?, reference::get_rows(&matrix, &ids)?].concat();
        Ok(widen(&context.read(&y).await?, self.output) == round(&expected, self.output))
    }

    #[cfg(feature = "test-hooks")]
    fn catalogue(seed: usize) -> Vec<Self> {
        let of_format = |(turn, &format): (usize, &Format)| {
            let [long, short] =
                [128, format.block_weights().div_ceil(CHUNK) as u32].map(|chunks| RowFormat { format, chunks });
            let (narrow_row, output) = ([short, long][seed % 2], [FloatType::F16, FloatType::Bf16][turn % 2]);
            [
                Self { row: long, has_scales: false, output: FloatType::F32 },
                Self { row: narrow_row, has_scales: true, output },
            ]
        };
        Format::ALL.iter().enumerate().flat_map(of_format).collect()
    }
}

impl KernelKind<RowsProblem> for RowsKernel {
    fn name(&self) -> &'static str {
        if self.packs_f16 { "packing" } else { "plain" }
    }

    fn needs(&self) -> &'static [Feature] {
        if self.packs_f16 { &[Feature::F16Packing] } else { &[] }
    }

    fn threads(&self) -> u32 {
        self.threads
    }

    fn workgroup_bytes(&self, problem: &RowsProblem) -> u32 {
        let chunk_words = if problem.row.is_quantized() { 12 } else { CHUNK as u32 };
        4 * (self.threads * chunk_words + 2 * TILE_ROWS as u32) + problem.row.table_bytes(1)
    }

    fn shaders(&self, problem: &RowsProblem) -> Vec<Shader> {
        let shader = Shader::new::<RowsArgs>("rows/rows")
            .slot("staging", if problem.row.is_quantized() { "rows/staged_integers" } else { "rows/staged_floats" })
            .param("THREADS", self.threads)
            .param("MAX_STEPS", problem.max_steps())
            .param("OUTPUT", problem.output.in_wgsl())
            .param("HAS_SCALES", problem.has_scales)
            .param("PACKS_F16", self.packs_f16);
        vec![problem.row.add_to(shader, 1)]
    }
}
