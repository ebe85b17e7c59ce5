use lutquant_block::layout::TILE_ROWS;

use super::{Descriptor, Segment, Weights};
use crate::Context;
use crate::error::{Result, ensure_equal};

impl Weights {
    /// For each segment, a buffer of the scale and the bias of every row of its tiles. Where there are neither,
    /// kernels do not read it, and the table stands in.
    pub(crate) async fn scale_and_bias(&self, bias: Option<&[f32]>) -> Result<Vec<wgpu::Buffer>> {
        let descriptor = self.descriptor();
        if let Some(bias) = bias.filter(|bias| bias.len() != descriptor.rows()) {
            ensure_equal("the length of the bias", bias.len(), descriptor.total_rows())?;
        }
        if bias.is_none() && !descriptor.has_scales() {
            return Ok(vec![self.table().clone(); self.segments().len()]);
        }
        let (weights, bias) = (self.clone(), bias.map(<[f32]>::to_vec));
        let fill = move |context: &Context| {
            let of_segment = |segment: &Segment| {
                let pairs = pairs_of(segment, weights.descriptor(), bias.as_deref());
                context.filled_buffer("lutquant scales and biases", bytemuck::cast_slice(&pairs))
            };
            weights.segments().iter().map(of_segment).collect()
        };
        self.context().scoped_in_background("uploading scales and biases", fill).await
    }
}

fn pairs_of(segment: &Segment, descriptor: &Descriptor, bias: Option<&[f32]>) -> Vec<[f32; 2]> {
    let of_row = |row: usize| [descriptor.scale_of(row), bias.map_or(0.0, |bias| bias[row % bias.len()])];
    let tiles = (0..segment.plan.tiles()).map(|tile| segment.plan.rows_of_tile(tile, descriptor.rows()));
    tiles.flat_map(|rows| rows.map(of_row).chain(std::iter::repeat([0.0; 2])).take(TILE_ROWS)).collect()
}
