//! Chooses and compiles the kernel that dequantize and get_rows have in common.

use lutquant_block::layout::TILE_ROWS;
use lutquant_shaders::rows::Decode;

use crate::arena::Arena;
use crate::device::{DeviceTraits, Pipeline};
use crate::error::Result;
use crate::view::Operand;
use crate::{Descriptor, Error, FloatType, View, Weights};

#[derive(Debug)]
pub(super) struct Prepared {
    pub weights: Weights,
    /// One for each part of the weights.
    pub row_terms: Vec<wgpu::Buffer>,
    pub output: FloatType,
    pub kernel: Decode,
    pub pipeline: Pipeline,
    pub arena: Arena,
    /// Stands in for weights that have no parts.
    pub no_weights: Option<wgpu::Buffer>,
}

impl Prepared {
    pub async fn new(weights: Weights, output: FloatType) -> Result<Self> {
        let context = weights.context();
        let mut kernel = kernel_for(weights.descriptor(), output, &context.traits());
        let pipeline = match context.pipeline(kernel.compose()).await {
            Err(Error::Device { .. }) => {
                let baseline = kernel_for(weights.descriptor(), output, &context.traits().without_options());
                kernel = Decode { may_pack: false, ..baseline };
                context.pipeline(kernel.compose()).await
            }
            other => other,
        }?;
        let (row_terms, arena) = (weights.row_terms(None).await?, Arena::new(context).await?);
        let no_weights = if weights.parts().is_empty() { Some(context.create_zeroed_buffer(16).await?) } else { None };
        Ok(Self { weights, row_terms, output, kernel, pipeline, arena, no_weights })
    }

    /// Checks that `y` holds `count` rows.
    pub fn output_rows<'a>(&self, y: View<'a>, count: u32) -> Result<Operand<'a>> {
        y.output("y", count, self.weights.descriptor().row_length() as u32, self.output.size())
    }
}

/// The largest workgroup that a row fills and the device holds. On an H100, more than 128 threads pay only for sharing
/// the largest tables. It needs no optional feature.
pub(crate) fn kernel_for(shape: &Descriptor, output: FloatType, traits: &DeviceTraits) -> Decode {
    let rows = shape.shader_rows();
    let sizes = [256, 128, 64].into_iter().skip(if traits.is_large && rows.table_bytes(1) >= 8 << 10 { 0 } else { 1 });
    let (has_scales, may_pack) = (shape.has_scales(), output == FloatType::F16);
    let with = |threads| Decode { rows, output: output.in_shaders(), has_scales, may_pack, threads };
    let is_filled = |kernel: &Decode| kernel.threads / 2 / (TILE_ROWS as u32) < rows.chunks;
    let fits =
        |kernel: &Decode| kernel.threads <= traits.max_threads && kernel.workgroup_bytes() <= traits.workgroup_bytes;
    sizes.map(with).filter(is_filled).find(fits).unwrap_or(with(Decode::MIN_THREADS))
}
