//! Compares a CPU reference with its formula for every combination of code, sign pattern and sub-scale.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use lutquant_block::decoder::Repack;

use crate::{Fields, identical};

/// The ranges of a format's fields.
#[derive(Clone, Copy, Debug)]
pub struct Sweep {
    /// The weights that one code or table index stands for.
    pub group_weights: usize,
    /// The number of codes or table indices.
    pub codes: u32,
    /// The number of sign patterns that a group can have.
    pub sign_patterns: u32,
    /// The number of sub-scales.
    pub sub_scales: u32,
    /// The weights that have a sub-scale in common.
    pub sub_scale_weights: usize,
    /// The block scales to try.
    pub scales: &'static [Scale],
}

/// The fields that decide one group's weights.
#[derive(Clone, Copy, Debug)]
pub struct Group {
    /// The code or table index.
    pub code: u32,
    /// The sign pattern.
    pub signs: u32,
    /// The sub-scale, as stored.
    pub sub_scale: u32,
    /// The block's scale.
    pub scale: Scale,
}

/// An f16 number.
#[derive(Clone, Copy, Debug)]
pub struct Scale {
    /// Its bit pattern.
    pub bits: u32,
    /// Its value.
    pub value: f64,
}

/// Full mantissas of both signs, the largest number, the smallest subnormal and both zeros.
pub const EDGE_SCALES: &[Scale] = &[
    Scale { bits: 0xBBFF, value: -2047.0 / 2048.0 },
    Scale { bits: 0x1401, value: 1025.0 / 1_048_576.0 },
    Scale { bits: 0x7BFF, value: 65504.0 },
    Scale { bits: 0x0001, value: 1.0 / 16_777_216.0 },
    Scale { bits: 0x0000, value: 0.0 },
    Scale { bits: 0x8000, value: -0.0 },
];

impl Sweep {
    /// A four-bit code for each weight, and nothing else but the block's scale.
    pub const NIBBLES: Self = Self {
        group_weights: 1,
        codes: 16,
        sign_patterns: 1,
        sub_scales: 1,
        sub_scale_weights: 32,
        scales: EDGE_SCALES,
    };

    /// Builds blocks with `write(fields, number of the group in its block, group)`. Weight `k` of each group must be
    /// `formula(group, k)` rounded to f32, bit for bit, and lie within the block's bound.
    pub fn check<B: Repack>(&self, write: impl Fn(&mut Fields, usize, Group), formula: impl Fn(Group, usize) -> f64) {
        let groups_per_block = B::WEIGHTS / self.group_weights;
        let pairs = self.shuffled_codes_and_signs(groups_per_block);
        let mut fields = Fields::of::<B>();
        for (&scale, turn) in self.scales.iter().flat_map(|scale| (0..self.sub_scales).map(move |turn| (scale, turn))) {
            // Neighbours have different sub-scales, and over all turns each place has had every one.
            let sub_scale_at = |place: usize| {
                (turn + 1237 * (place * self.group_weights / self.sub_scale_weights) as u32) % self.sub_scales
            };
            let sub_scales: Vec<u32> = (0..groups_per_block).map(sub_scale_at).collect();
            for pairs in pairs.chunks(groups_per_block) {
                let groups = pairs.iter().zip(&sub_scales);
                let groups = groups.map(|(&(code, signs), &sub_scale)| Group { code, signs, sub_scale, scale });
                groups.clone().enumerate().for_each(|(place, group)| write(&mut fields, place, group));
                self.check_block(fields.block::<B>(), groups, &formula);
            }
        }
    }

    fn check_block<B: Repack>(
        &self,
        block: &B,
        groups: impl Iterator<Item = Group>,
        formula: impl Fn(Group, usize) -> f64,
    ) {
        let bound = block.bound();
        for (place, group) in groups.enumerate() {
            for k in 0..self.group_weights {
                let i = place * self.group_weights + k;
                let (weight, expected) = (block.weight(i), formula(group, k) as f32);
                assert!(
                    identical(weight, expected),
                    "{} weight {i} is {weight:e}, not {expected:e}: {group:?}",
                    B::NAME
                );
                assert!(weight.abs() <= bound, "{} weight {weight:e} is beyond {bound:e}: {group:?}", B::NAME);
            }
        }
    }

    /// Every pair, repeated to fill whole blocks. In a regular order, reading the wrong place could give the right pair.
    fn shuffled_codes_and_signs(&self, groups_per_block: usize) -> Vec<(u32, u32)> {
        let count = (self.codes * self.sign_patterns).next_multiple_of(groups_per_block as u32);
        let mut numbers: Vec<u32> = (0..count).collect();
        numbers.sort_by_cached_key(|number| BuildHasherDefault::<DefaultHasher>::new().hash_one(number));
        numbers.into_iter().map(|number| (number % self.codes, number / self.codes % self.sign_patterns)).collect()
    }
}

impl Group {
    /// −1 if bit `k` of the sign pattern is set, otherwise 1.
    #[inline]
    pub fn sign(&self, k: usize) -> f64 {
        if self.signs >> k & 1 == 1 { -1.0 } else { 1.0 }
    }

    /// The sign of weight `k` where seven signs are stored, and the eighth makes the product of all eight positive.
    #[inline]
    pub fn parity_sign(&self, k: usize) -> f64 {
        if k < 7 { self.sign(k) } else { (0..7).map(|k| self.sign(k)).product() }
    }
}
