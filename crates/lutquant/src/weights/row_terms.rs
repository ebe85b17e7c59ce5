use lutquant_block::layout::TILE_ROWS;

use super::{Part, Weights};
use crate::device::scoped;
use crate::error::{Result, ensure_equal};

impl Weights {
    /// For each part, a buffer of the scale and the bias of every row of its tiles. Where there are neither,
    /// kernels do not read it, and the table stands in.
    pub(crate) async fn row_terms(&self, bias: Option<&[f32]>) -> Result<Vec<wgpu::Buffer>> {
        let descriptor = self.descriptor();
        if let Some(bias) = bias.filter(|bias| bias.len() != descriptor.rows()) {
            ensure_equal("the length of the bias", bias.len(), descriptor.total_rows())?;
        }
        if bias.is_none() && !descriptor.has_scales() {
            return Ok(vec![self.table().clone(); self.parts().len()]);
        }
        let terms_of = |row: usize| [descriptor.scale_of(row), bias.map_or(0.0, |bias| bias[row % bias.len()])];
        let fill = |part: &Part| {
            let tiles = (0..part.plan.tiles()).map(|tile| part.plan.rows_of_tile(tile, descriptor.rows()));
            let padded = tiles.flat_map(|rows| rows.map(terms_of).chain(std::iter::repeat([0.0; 2])).take(TILE_ROWS));
            self.context().filled_buffer("lutquant row terms", bytemuck::cast_slice(&padded.collect::<Vec<_>>()))
        };
        scoped(self.context().device(), "uploading scales and biases", || self.parts().iter().map(fill).collect()).await
    }
}
