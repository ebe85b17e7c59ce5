use crate::error::{Result, ensure_setting};

/// How the next token is picked. The default always takes the most likely one.
///
/// As in llama.cpp, top-k, top-p and min-p apply in that order to the model's own probabilities, and the temperature to
/// the tokens that they keep. Tokens that tie with the last one kept are kept too.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Sampling {
    pub(super) temperature: f32,
    pub(super) top_k: usize,
    pub(super) top_p: f32,
    pub(super) min_p: f32,
    pub(super) seed: u64,
}

impl Default for Sampling {
    fn default() -> Self {
        Self { temperature: 0.0, top_k: 0, top_p: 1.0, min_p: 0.0, seed: 0 }
    }
}

impl Sampling {
    /// Divides the logits. At 0, the default, the most likely token is taken, and the other options play no part.
    pub fn temperature(self, temperature: f32) -> Self {
        Self { temperature, ..self }
    }

    /// Keeps only this many of the most likely tokens. The default, 0, keeps all.
    pub fn top_k(self, top_k: usize) -> Self {
        Self { top_k, ..self }
    }

    /// Keeps only the most likely tokens that together reach this probability. The default, 1, keeps all.
    pub fn top_p(self, top_p: f32) -> Self {
        Self { top_p, ..self }
    }

    /// Keeps only tokens with at least this share of the most likely one's probability. The default, 0, keeps all.
    pub fn min_p(self, min_p: f32) -> Self {
        Self { min_p, ..self }
    }

    /// The same seed, tokens and device give the same choices. The default is 0, so pass a new one for variety.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Refuses options that are out of range, as generating would.
    pub fn check(&self) -> Result<()> {
        let is_temperature = (0.0..=1e6).contains(&self.temperature);
        ensure_setting(is_temperature, "the temperature", self.temperature.into(), "from 0 to 1000000")?;
        ensure_setting((0.0..=1.0).contains(&self.top_p), "top-p", self.top_p.into(), "from 0 to 1")?;
        ensure_setting((0.0..=1.0).contains(&self.min_p), "min-p", self.min_p.into(), "from 0 to 1")
    }
}
