//! Safetensors files that hold an FP4 weight: first intact, then with parts renamed, retyped, reshaped, added or taken
//! away. The mutation tests and the fuzz targets share this file.

use lutquant_files::Model;

use crate::choices::Choices;
use crate::exercise::exercise;
use crate::fixtures::{Stored, noise, safetensors_with};
use crate::fp4_makers::{Fp4, MAKERS, NVFP4_LIST, NVFP4_MARK, mark};

const NAMES: [&str; 22] = [
    "x",
    "x_blocks",
    "x_scales",
    "x.blocks",
    "x.scales",
    "x.scale",
    "x.weight",
    "x.weight_blocks",
    "x.weight_scales",
    "x.weight_packed",
    "x.weight_scale",
    "x.weight_scale_2",
    "x.weight_global_scale",
    "x_weight",
    "x_weight_scale",
    "x_weight_scale_2",
    "x.comfy_quant",
    "x.input_scale",
    "x.pre_quant_scale",
    "x.weight.absmax",
    "x.qweight",
    "x.other",
];
/// With the bits that an element takes.
const DTYPES: [(&str, u64); 8] =
    [("U8", 8), ("I8", 8), ("F8_E4M3", 8), ("F8_E8M0", 8), ("F32", 32), ("I32", 32), ("F4", 4), ("NEW", 8)];
/// Few enough that the shapes of two parts often agree.
const AXES: [u64; 13] = [0, 1, 2, 3, 4, 8, 16, 32, 128, 1 << 32, 1 << 58, 1 << 62, u64::MAX];
const MARKS: [&str; 4] =
    [NVFP4_MARK, r#""nvfp4""#, r#"{"format":"nvfp4","group_size":16,"orig_shape":[1,64]}"#, r#"{"format":"\u001b"}"#];
const LARGEST_TENSOR: u64 = 4096;

pub fn exercise_layouts(mut choices: Choices) {
    let shape = [choices.pick(&[1, 2, 0]), choices.pick(&[1, 2, 3, 0, 33, 65, 129]), choices.pick(&[64, 128, 0])];
    let mut weight = Fp4::new(choices.pick(&MAKERS), shape, noise(choices.byte()));
    if weight.is_nvfp4() && !weight.scales.is_empty() && choices.below(2) == 1 {
        let group = choices.below(weight.scales.len());
        weight.scales[group] = choices.pick(&[0x7F, 0xFF]);
        weight.codes[16 * group..][..16].fill(choices.pick(&[0, 8, 1]));
    }
    let mut ends = [(); 2].map(|()| choices.below((shape[0] * shape[1]) as usize + 1) as u64);
    ends.sort_unstable();
    weight.assert_read(&Model::from_bytes(weight.file()).unwrap(), ends[0]..ends[1]);

    let (mut parts, mut list) = (weight.parts(), weight.list().map(str::to_owned));
    for _ in 0..choices.below(8) {
        damage(&mut parts, &mut list, &mut choices);
    }
    exercise(&safetensors_with(list.as_deref(), &parts));
}

fn damage(parts: &mut Vec<Stored>, list: &mut Option<String>, choices: &mut Choices) {
    let which = choices.below(parts.len());
    match choices.below(9) {
        0 => parts[which].0 = choices.pick(&NAMES),
        1 => parts[which].1 = choices.pick(&DTYPES).0,
        2 => parts[which].2.push(choices.pick(&AXES)),
        3 => drop(parts[which].2.pop()),
        4 => parts.push((choices.pick(&NAMES), parts[which].1, parts[which].2.clone(), Vec::new())),
        5 if parts.len() > 1 => drop(parts.remove(which)),
        // The same axis of all parts, so that they may still agree.
        5 | 6 => {
            let (position, axis) = (choices.below(3), choices.pick(&AXES));
            parts.iter_mut().filter_map(|part| part.2.get_mut(position)).for_each(|old| *old = axis);
        }
        7 => {
            parts.retain(|part| part.0 != "x.comfy_quant");
            parts.push(mark(&garbled(choices.pick(&MARKS), choices)));
        }
        _ => *list = Some(garbled(&NVFP4_LIST.replace(NVFP4_MARK, choices.pick(&MARKS)), choices)),
    }
    for (_, dtype, shape, bytes) in parts {
        let bits = DTYPES.iter().find(|known| known.0 == *dtype).unwrap().1;
        let size = shape.iter().fold(bits, |bits, &axis| bits.saturating_mul(axis)) / 8;
        if size != bytes.len() as u64 {
            *bytes = choices.data(size.min(LARGEST_TENSOR)).collect();
        }
    }
}

fn garbled(text: &str, choices: &mut Choices) -> String {
    let mut bytes = text.as_bytes().to_vec();
    for _ in 0..choices.below(4) {
        bytes[choices.below(text.len())] = choices.byte();
    }
    String::from_utf8_lossy(&bytes).into_owned()
}
