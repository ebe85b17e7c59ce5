//! The conversion on the CPU.

use crate::error::{Result, ensure_at_most};
use crate::reference::zeros;

/// The first `count` elements of plain packed E2M1. See [`ConvertE2m1`](crate::ConvertE2m1).
pub fn convert_e2m1(packed: &[u8], count: usize) -> Result<Vec<f32>> {
    ensure_at_most("the number of E2M1 elements", count, 2 * packed.len() as u64)?;
    let mut values = zeros(&[count])?;
    values.iter_mut().enumerate().for_each(|(index, value)| *value = lutquant_fp4::e2m1_value(packed, index));
    Ok(values)
}
