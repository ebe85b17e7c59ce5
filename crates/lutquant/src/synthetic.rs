//! Random weights and activations, for the self-test, the tuner, the benchmark and the tests.

use crate::Format;

/// A small seeded generator (SplitMix64), the same on every platform.
#[derive(Clone, Debug)]
pub struct Random(pub u64);

impl Random {
    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
        mixed ^ mixed >> 31
    }

    pub fn below(&mut self, end: usize) -> usize {
        (self.bits() % end as u64) as usize
    }

    /// Uniform between −1 and 1.
    pub fn signed(&mut self) -> f32 {
        (self.bits() >> 40) as f32 / (1 << 23) as f32 - 1.0
    }

    pub fn values(&mut self, count: usize) -> Vec<f32> {
        (0..count).map(|_| self.signed()).collect()
    }

    /// Blocks of random bytes, whose scales have either sign and lie within a factor of 2 of `scale`.
    pub fn blocks(&mut self, format: Format, weights: usize, scale: f32) -> Vec<u8> {
        let mut bytes = vec![0; weights / format.block_weights() * format.block_bytes()];
        for word in bytes.chunks_mut(8) {
            word.copy_from_slice(&self.bits().to_le_bytes()[..word.len()]);
        }
        for block in bytes.chunks_mut(format.block_bytes()) {
            let draw = self.signed();
            (format.spec().set_scale)(block, scale * (0.5 + 1.5 * draw.abs()).copysign(draw));
        }
        bytes
    }
}

/// The self-test's weights. In every third row the scales are subnormal as f16, which a device may flush.
pub fn sample_rows(format: Format, rows: usize, length: usize) -> Vec<u8> {
    let mut random = Random(1);
    // NVFP4's scales are E4M3, whose subnormals are larger.
    let subnormal = if format.name() == "NVFP4" { 5e-3 } else { 1e-5 };
    (0..rows).flat_map(|row| random.blocks(format, length, if row % 3 == 2 { subnormal } else { 0.05 })).collect()
}

/// The `scale` at which [`Random::blocks`] gives weights with this root mean square.
pub fn scale_for_rms(format: Format, rms: f32) -> f32 {
    let mut weights = vec![0.0; 1 << 20];
    // Formats with coarse scales do not follow in proportion, so later steps are damped.
    (0..10).fold(rms, |scale, step| {
        (format.spec().dequantize)(&Random(0).blocks(format, weights.len(), scale), &mut weights);
        let found =
            (weights.iter().map(|&weight| f64::from(weight).powi(2)).sum::<f64>() / weights.len() as f64).sqrt();
        scale * (rms / found as f32).powf(if step < 2 { 1.0 } else { 0.7 })
    })
}
