use lutquant_block::bits::{bits, sign};

use crate::DOUBLED;

/// The CPU reference for plain packed E2M1: element `index` of `packed`.
///
/// Even elements take the low nibbles and odd elements the high ones. Unlike in a GGUF block, code 8 is −0, as the Open
/// Compute Project defines it.
///
/// ```
/// let packed = [0xF1];
/// assert_eq!([0, 1].map(|index| lutquant_fp4::e2m1_value(&packed, index)), [0.5, -6.0]);
/// ```
///
/// # Panics
/// Unless `index` is below twice the length of `packed`.
#[inline]
pub fn e2m1_value(packed: &[u8], index: usize) -> f32 {
    let code = bits(packed[index / 2].into(), 4 * (index % 2), 4);
    0.5 * f32::from(DOUBLED[bits(code, 0, 3) as usize]) * sign(bits(code, 3, 1))
}
