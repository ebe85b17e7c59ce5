//! Valid safetensors files that hold an FP4 weight, with some of its parts renamed, retyped, reshaped or added.

#![no_main]

#[path = "../../crates/lutquant-files/tests/files/exercise.rs"]
mod exercise;

use arbitrary::{Arbitrary, Result, Unstructured};

const NAMES: [&str; 14] = [
    "x",
    "x_blocks",
    "x_scales",
    "x.blocks",
    "x.scales",
    "x.weight",
    "x.weight_blocks",
    "x.weight_scales",
    "x.weight_packed",
    "x.weight_scale",
    "x.weight_scale_2",
    "x.weight_global_scale",
    "x.pre_quant_scale",
    "x.qweight",
];
/// With the bits that an element takes.
const DTYPES: [(&str, u64); 7] =
    [("U8", 8), ("F8_E4M3", 8), ("F8_E8M0", 8), ("F32", 32), ("I32", 32), ("F4", 4), ("NEW", 8)];
/// Few enough that the shapes of two parts often agree.
const AXES: [u64; 12] = [0, 1, 2, 3, 4, 8, 16, 32, 1 << 32, 1 << 58, 1 << 62, u64::MAX];
const LARGEST_TENSOR: u64 = 4096;

#[derive(Debug)]
struct File(Vec<u8>);

type Part = (&'static str, (&'static str, u64), Vec<u64>);

/// Chance alone would hardly ever make three parts agree.
fn valid_weight(input: &mut Unstructured) -> Result<Vec<Part>> {
    let [u8, e4m3, _, f32, ..] = DTYPES;
    let (experts, rows, blocks) = (*input.choose(&AXES)?, *input.choose(&AXES)?, input.int_in_range(0..=3)?);
    let shape = |last: &[u64]| [&[experts, rows], last].concat();
    let nvfp4 = |codes, global| {
        vec![(codes, u8, shape(&[32 * blocks])), ("x.weight_scale", e4m3, shape(&[4 * blocks])), (global, f32, vec![])]
    };
    Ok(match input.int_in_range(0..=3)? {
        0 => vec![("x_blocks", u8, shape(&[blocks, 16])), ("x_scales", u8, shape(&[blocks]))],
        1 => vec![("x.weight_packed", u8, shape(&[16 * blocks])), ("x.weight_scale", u8, shape(&[blocks]))],
        2 => nvfp4("x.weight_packed", "x.weight_global_scale"),
        _ => nvfp4("x.weight", "x.weight_scale_2"),
    })
}

fn damage(parts: &mut Vec<Part>, input: &mut Unstructured) -> Result<()> {
    let which = input.choose_index(parts.len())?;
    match input.int_in_range(0..=4)? {
        0 => parts[which].0 = input.choose(&NAMES)?,
        1 => parts[which].1 = *input.choose(&DTYPES)?,
        2 => parts[which].2.push(*input.choose(&AXES)?),
        3 => drop(parts[which].2.pop()),
        _ => parts.push((input.choose(&NAMES)?, parts[which].1, parts[which].2.clone())),
    }
    Ok(())
}

impl Arbitrary<'_> for File {
    fn arbitrary(input: &mut Unstructured) -> Result<Self> {
        let mut parts = valid_weight(input)?;
        for _ in 0..input.int_in_range(0..=12)? {
            damage(&mut parts, input)?;
        }
        let (mut members, mut data) = (Vec::new(), Vec::new());
        for (name, (dtype, bits), shape) in parts {
            let size = (shape.iter().fold(bits, |bits, &axis| bits.saturating_mul(axis)) / 8).min(LARGEST_TENSOR);
            let offsets = [data.len(), data.len() + size as usize];
            members.push(format!(r#""{name}":{{"dtype":"{dtype}","shape":{shape:?},"data_offsets":{offsets:?}}}"#));
            data.extend(<[u8; 4]>::arbitrary(input)?.into_iter().cycle().take(size as usize));
        }
        let json = format!("{{{}}}", members.join(","));
        Ok(Self([&(json.len() as u64).to_le_bytes(), json.as_bytes(), &data].concat()))
    }
}

libfuzzer_sys::fuzz_target!(|file: File| exercise::exercise(&file.0));
