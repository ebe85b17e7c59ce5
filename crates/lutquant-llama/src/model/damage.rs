//! Finds the weight that has made the logits NaN. Looking at every weight while loading would slow all sound files down.

use super::Model;
use crate::error::{Error, Result};
use crate::load::{Joint, Uploaded};

impl Model {
    pub(super) async fn damage(&self) -> Error {
        self.damaged_tensor().await.map_or_else(|error| error, |tensor| Error::NotFinite { tensor })
    }

    async fn damaged_tensor(&self) -> Result<Option<String>> {
        for Uploaded { weights, parts, is_alternating } in &self.uploaded {
            let shape = weights.descriptor();
            let sums = self.resources.gpu.multiply(weights, &vec![1.0; shape.matrices() * shape.row_length()]).await?;
            if let Some(row) = sums.iter().position(|sum| !sum.is_finite()) {
                let joint =
                    if *is_alternating { Joint::Alternating([&parts[0], &parts[1]]) } else { Joint::Stacked(parts) };
                let (part, _) = joint.origins()[row % shape.rows()];
                return Ok(Some(parts[part].name.clone()));
            }
        }
        Ok(None)
    }
}
