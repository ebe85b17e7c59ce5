//! GGUF files with valid headers, whose tensors have related names and rooms that suit other blocks. The mutation tests
//! and the fuzz targets share this file.

use lutquant_files::ElementType::{self, F16, F32, I8, MXFP4, NVFP4, Q2_0, Q4_K, Q8_1, UnknownId};
use lutquant_files::write::GgufWriter;

use crate::choices::Choices;

const NAMES: [&str; 12] = [
    "x.weight",
    "x.scale",
    "x.weight.scale",
    "x.input_scale",
    "x.bias",
    "x.pre_quant_scale",
    "x.weight_zero_point",
    "x.other",
    "x.inner.weight",
    "y.weight",
    "y",
    "y.scale",
];
const TYPES: [ElementType; 10] = [NVFP4, F32, F32, Q2_0, Q8_1, MXFP4, Q4_K, F16, I8, UnknownId(99)];
const SHAPES: [&[u64]; 8] = [&[2, 64], &[1], &[2], &[2, 1, 256], &[8, 128], &[16, 256], &[0, 64], &[3, 48]];

pub fn file(mut choices: Choices) -> Vec<u8> {
    let mut writer = GgufWriter::new();
    writer.metadata("general.alignment", choices.pick(&[32u32, 1, 8, 24]));
    writer.metadata("general.quantization_version", choices.pick(&[2u32, 2, 2, 3]));
    let (mut names, mut data) = (NAMES.to_vec(), Vec::new());
    for _ in 0..=choices.below(5) {
        let name = names.remove(choices.below(names.len()));
        let (element_type, shape) = (choices.pick(&TYPES), choices.pick(&SHAPES));
        let weights: u64 = shape.iter().product();
        let own_size = element_type.size_in_bytes(weights).unwrap_or(weights);
        let size = match choices.below(8) {
            0 => weights / 128 * 34,
            1 => weights / 32 * choices.below(48) as u64,
            2 => own_size + u64::from(choices.byte()),
            _ => own_size,
        };
        writer.tensor_of_size(name, element_type, shape, size);
        data.extend(choices.data(size));
    }
    writer.to_bytes(&[&data]).unwrap()
}
