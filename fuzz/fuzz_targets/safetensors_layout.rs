//! Valid safetensors files whose tensors are named like the parts of quantized weights, with any types and shapes.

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

impl Arbitrary<'_> for File {
    fn arbitrary(input: &mut Unstructured) -> Result<Self> {
        let (mut members, mut data) = (Vec::new(), Vec::new());
        for _ in 0..input.int_in_range(1..=6)? {
            let (name, &(dtype, bits)) = (input.choose(&NAMES)?, input.choose(&DTYPES)?);
            let shape = (0..input.int_in_range(0..=4)?).map(|_| input.choose(&AXES)).collect::<Result<Vec<_>>>()?;
            let size = (shape.iter().fold(bits, |bits, &&axis| bits.saturating_mul(axis)) / 8).min(LARGEST_TENSOR);
            let offsets = [data.len(), data.len() + size as usize];
            members.push(format!(r#""{name}":{{"dtype":"{dtype}","shape":{shape:?},"data_offsets":{offsets:?}}}"#));
            data.extend(<[u8; 4]>::arbitrary(input)?.into_iter().cycle().take(size as usize));
        }
        let json = format!("{{{}}}", members.join(","));
        Ok(Self([&(json.len() as u64).to_le_bytes(), json.as_bytes(), &data].concat()))
    }
}

libfuzzer_sys::fuzz_target!(|file: File| exercise::exercise(&file.0));
