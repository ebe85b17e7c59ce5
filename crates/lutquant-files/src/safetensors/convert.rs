//! Turns safetensors FP4, whose codes and scales lie apart, into GGUF blocks.

use crate::{ElementType, ErrorKind, TensorInfo};

const E4M3_SIGN: u8 = 0x80;
const E4M3_NAN: u8 = 0x7F;
/// The sign bits of the two E2M1 codes in a byte.
const CODE_SIGNS: u8 = 0x88;

/// Converts whole rows of `tensor`, of which `first_row` is the first.
pub(crate) fn blocks(tensor: &TensorInfo, first_row: u64, codes: &[u8], scales: &[u8]) -> Result<Vec<u8>, ErrorKind> {
    if tensor.element_type == ElementType::MXFP4 {
        return Ok(mxfp4(codes, scales));
    }
    // ggml reads E4M3's two NaNs as numbers, which would hide the damage.
    if let Some(position) = first_nan(scales) {
        let groups = tensor.row_length() / 16;
        let (row, group) = (first_row + position as u64 / groups, position as u64 % groups);
        let reason = format!("the E4M3 scale of row {row}, group {group} is NaN");
        return Err(ErrorKind::BadScale { tensor: tensor.name.clone(), reason });
    }
    Ok(nvfp4(codes, scales))
}

fn first_nan(scales: &[u8]) -> Option<usize> {
    let magnitudes = || scales.iter().map(|scale| scale & !E4M3_SIGN);
    // NaN is the largest magnitude, and a maximum vectorises where a search does not.
    (magnitudes().fold(0, u8::max) == E4M3_NAN).then(|| magnitudes().position(|magnitude| magnitude == E4M3_NAN))?
}

fn mxfp4(codes: &[u8], scales: &[u8]) -> Vec<u8> {
    let mut blocks = vec![[0; 17]; scales.len()];
    for ((block, codes), &scale) in blocks.iter_mut().zip(codes.as_chunks::<16>().0).zip(scales) {
        block[0] = scale;
        block[1..].copy_from_slice(&split_order(codes));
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
            block[4 + 8 * group..][..8].copy_from_slice(&split_order(codes).map(|pair| pair ^ signs));
        }
    }
    blocks.into_flattened()
}

/// From neighbours sharing a byte, to the first half of the codes in low nibbles and the second half in high ones.
fn split_order<const BYTES: usize>(pairs: &[u8; BYTES]) -> [u8; BYTES] {
    let mut split = [0; BYTES];
    for index in 0..BYTES / 2 {
        let (early, late) = (pairs[index], pairs[BYTES / 2 + index]);
        split[2 * index] = (early & 0x0F) | (late << 4);
        split[2 * index + 1] = (early >> 4) | (late & 0xF0);
    }
    split
}
