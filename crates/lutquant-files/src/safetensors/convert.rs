//! Turns safetensors FP4, whose codes and scales lie apart, into GGUF blocks.

use std::ops::Range;

use super::GroupScales;
use crate::{ElementType, ErrorKind, TensorInfo};

const E4M3_SIGN: u8 = 0x80;
const E4M3_NAN: u8 = 0x7F;
/// The sign bits of 16 E2M1 codes.
const CODE_SIGNS: u64 = 0x8888_8888_8888_8888;

/// Converts `rows`, which must lie within `tensor`. `codes` and `scales` are all of its bytes.
pub(crate) fn blocks(
    tensor: &TensorInfo,
    groups: &GroupScales,
    rows: &Range<u64>,
    codes: &[u8],
    scales: &[u8],
) -> Result<Vec<u8>, ErrorKind> {
    let [codes, mut scales] = groups.gather(tensor, rows, codes, scales);
    if tensor.element_type == ElementType::MXFP4 {
        return Ok(mxfp4(&codes, &scales));
    }
    // NaN is the largest magnitude, and a maximum vectorises where a search does not.
    if scales.iter().map(|scale| scale & !E4M3_SIGN).fold(0, u8::max) == E4M3_NAN {
        clear_nans(&codes, scales.to_mut()).map_err(|position| {
            let per_row = tensor.row_length() / 16;
            let (row, group) = (rows.start + position as u64 / per_row, position as u64 % per_row);
            let reason = format!("the E4M3 scale of row {row}, group {group} is NaN, and its codes are not all zero");
            ErrorKind::BadScale { tensor: tensor.name.clone(), reason }
        })?;
    }
    Ok(nvfp4(&codes, &scales))
}

/// Zeroes the NaN scales of groups of zeros, which ModelOpt has written. Fails with the position of any other NaN,
/// because ggml would read it as a number and hide the damage.
fn clear_nans(codes: &[u8], scales: &mut [u8]) -> Result<(), usize> {
    for (position, (codes, scale)) in codes.as_chunks::<8>().0.iter().zip(scales).enumerate() {
        if *scale & !E4M3_SIGN == E4M3_NAN {
            if u64::from_le_bytes(*codes) & !CODE_SIGNS != 0 {
                return Err(position);
            }
            *scale = 0;
        }
    }
    Ok(())
}

fn mxfp4(codes: &[u8], scales: &[u8]) -> Vec<u8> {
    let mut blocks = vec![[0; 17]; scales.len()];
    for ((block, codes), &scale) in blocks.iter_mut().zip(codes.as_chunks::<16>().0).zip(scales) {
        block[0] = scale;
        block[1..].copy_from_slice(&split_order_32(codes));
    }
    blocks.into_flattened()
}

fn nvfp4(codes: &[u8], scales: &[u8]) -> Vec<u8> {
    let mut blocks = vec![[0; 36]; scales.len() / 4];
    for ((block, codes), scales) in blocks.iter_mut().zip(codes.as_chunks::<32>().0).zip(scales.as_chunks::<4>().0) {
        for (group, (codes, &scale)) in codes.as_chunks::<8>().0.iter().zip(scales).enumerate() {
            // GGUF's scales have no sign, so a negative one hands its sign to its codes.
            let signs = if scale & E4M3_SIGN == 0 { 0 } else { CODE_SIGNS };
            block[group] = scale & !E4M3_SIGN;
            block[4 + 8 * group..][..8]
                .copy_from_slice(&(split_order_16(u64::from_le_bytes(*codes)) ^ signs).to_le_bytes());
        }
    }
    blocks.into_flattened()
}

/// From neighbours sharing a byte, to the first half of the codes in low nibbles and the second half in high ones.
fn split_order_32(pairs: &[u8; 16]) -> [u8; 16] {
    let mut split = [0; 16];
    for index in 0..8 {
        let (early, late) = (pairs[index], pairs[8 + index]);
        split[2 * index] = (early & 0x0F) | (late << 4);
        split[2 * index + 1] = (early >> 4) | (late & 0xF0);
    }
    split
}

/// The same for 16 codes, as a perfect shuffle: swap the middle quarters of the word, then of each half and quarter.
///
/// At this width it measured over three times as fast as the loop above, and at 32 codes half as fast.
fn split_order_16(nibbles: u64) -> u64 {
    let swap = |word: u64, distance: u32, lower: u64| {
        let differing = (word ^ word >> distance) & lower;
        word ^ differing ^ differing << distance
    };
    let nibbles = swap(nibbles, 16, 0x0000_0000_FFFF_0000);
    let nibbles = swap(nibbles, 8, 0x0000_FF00_0000_FF00);
    swap(nibbles, 4, 0x00F0_00F0_00F0_00F0)
}
