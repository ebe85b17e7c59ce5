use lutquant_files::{ElementType, Model};

use crate::fixtures::*;

const RISING_PAIRS: [u8; 8] = [0x10, 0x32, 0x54, 0x76, 0x98, 0xBA, 0xDC, 0xFE];

fn open(tensors: &[Stored]) -> Model {
    Model::from_bytes(safetensors(tensors)).unwrap()
}

fn model_opt(rows: u64, codes: Vec<u8>, scales: Vec<u8>) -> Vec<Stored> {
    vec![
        ("x.weight", "U8", vec![rows, codes.len() as u64 / rows], codes),
        ("x.weight_scale", "F8_E4M3", vec![rows, scales.len() as u64 / rows], scales),
        floats("x.weight_scale_2", &[], &[1.0]),
    ]
}

/// Code `index` where neighbours share a byte.
fn paired(bytes: &[u8], index: usize) -> u8 {
    bytes[index / 2] >> (4 * (index % 2)) & 15
}

/// Code `index` where the first half takes the low nibbles.
fn split(bytes: &[u8], index: usize) -> u8 {
    bytes[index % bytes.len()] >> (4 * (index / bytes.len())) & 15
}

fn e2m1(code: u8) -> f32 {
    [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0][usize::from(code % 8)] * if code < 8 { 1.0 } else { -1.0 }
}

fn unsigned_e4m3(byte: u8) -> f32 {
    match (i32::from(byte >> 3 & 15), f32::from(byte & 7)) {
        (0, mantissa) => mantissa / 512.0,
        (exponent, mantissa) => (8.0 + mantissa) * 2f32.powi(exponent - 10),
    }
}

#[test]
fn each_layout_is_one_tensor() {
    let model = open(&every_fp4_layout());
    let expected: [(_, _, &[u64], &[f32]); 5] = [
        ("a", ElementType::MXFP4, &[2, 1, 64], &[]),
        ("b", ElementType::MXFP4, &[1, 2, 32], &[]),
        ("c.weight", ElementType::MXFP4, &[2, 64], &[]),
        ("d.weight", ElementType::NVFP4, &[2, 64], &[0.25]),
        ("e.weight", ElementType::NVFP4, &[2, 64], &[0.25]),
    ];
    assert_eq!(names(&model), expected.map(|row| row.0));
    for (name, element_type, shape, scales) in expected {
        let tensor = model.tensor(name).unwrap();
        assert_eq!(
            (tensor.info().element_type(), tensor.info().shape(), tensor.scales()),
            (element_type, shape, scales)
        );
        assert_eq!(all_rows(&model, name).len() as u64, tensor.info().size_in_bytes());
    }
    assert_refused(model.tensor("a_blocks"), "nearest: 'a'");
}

#[test]
fn nibble_order() {
    let model =
        open(&[("x_blocks", "U8", vec![1, 1, 1, 16], RISING_PAIRS.repeat(2)), filled("x_scales", "U8", &[1, 1, 1], 9)]);
    assert_eq!(all_rows(&model, "x"), [vec![9], (0..16).map(|code| code * 0x11).collect()].concat());

    let model = open(&model_opt(1, RISING_PAIRS.repeat(4), vec![0x38, 0x40, 0x01, 0x7E]));
    let group = [0x80, 0x91, 0xA2, 0xB3, 0xC4, 0xD5, 0xE6, 0xF7];
    assert_eq!(all_rows(&model, "x.weight"), [vec![0x38, 0x40, 0x01, 0x7E], group.repeat(4)].concat());
}

#[test]
fn mxfp4_keeps_every_code_and_scale_in_any_range_of_rows() {
    let (codes, scales) = (pattern(1, 8 * 32 * 16), (0..=255).collect::<Vec<u8>>());
    let model = open(&[
        ("x_blocks", "U8", vec![2, 4, 32, 16], codes.clone()),
        ("x_scales", "U8", vec![2, 4, 32], scales.clone()),
    ]);
    let tensor = model.tensor("x").unwrap();
    let blocks = [0..3, 3..3, 3..8].map(|rows| tensor.rows(rows).unwrap()).concat();
    assert_eq!(blocks.len(), 256 * 17);
    for (number, block) in blocks.chunks(17).enumerate() {
        assert_eq!(block[0], scales[number]);
        assert!((0..32).all(|index| split(&block[1..], index) == paired(&codes, 32 * number + index)));
    }
}

#[test]
fn nvfp4_keeps_every_weight_also_under_negative_scales() {
    let codes = pattern(2, 256 * 8);
    let scales: Vec<u8> = (0..=255).map(|byte| if byte & 0x7F == 0x7F { 0 } else { byte }).collect();
    let model = open(&model_opt(8, codes.clone(), scales.clone()));
    let tensor = model.tensor("x.weight").unwrap();
    let blocks = [0..5, 5..8].map(|rows| tensor.rows(rows).unwrap()).concat();
    for index in 0..256 * 16 {
        let (block, group) = (&blocks[index / 64 * 36..], index / 16 % 4);
        let sign = if scales[index / 16] < 0x80 { 1.0 } else { -1.0 };
        assert!(block[group] < 0x7F);
        assert_eq!(
            e2m1(split(&block[4 + 8 * group..][..8], index % 16)) * unsigned_e4m3(block[group]),
            e2m1(paired(&codes, index)) * unsigned_e4m3(scales[index / 16]) * sign,
        );
    }
}

#[test]
fn a_nan_scale_is_an_error_for_its_row() {
    for nan in [0x7F, 0xFF] {
        let mut scales = vec![0x38; 12];
        scales[9] = nan;
        let model = open(&model_opt(3, vec![0; 96], scales));
        let tensor = model.tensor("x.weight").unwrap();
        assert_eq!(tensor.rows(0..2).unwrap().len(), 72);
        assert_refused(tensor.rows(1..3), "tensor 'x.weight' has a bad scale: the E4M3 scale of row 2, group 1 is NaN");
    }
}

#[test]
fn stacked_experts_have_a_scale_each() {
    let model = open(&[
        filled("x.weight_packed", "U8", &[2, 3, 32], 0),
        filled("x.weight_scale", "F8_E4M3", &[2, 3, 4], 0),
        floats("x.weight_global_scale", &[2], &[4.0, 0.5]),
        floats("x.input_global_scale", &[1], &[7.0]),
    ]);
    assert_eq!(model.tensor("x.weight").unwrap().scales(), [0.25, 2.0]);
    assert_eq!(names(&model), ["x.weight", "x.input_global_scale"]);
}

#[test]
fn floats_beside_calibration_scales_are_plain_floats() {
    let model = open(&[floats("x.weight", &[1, 1], &[3.0]), floats("x.weight_scale", &[1], &[0.5])]);
    assert_eq!(
        (all_rows(&model, "x.weight"), model.tensor("x.weight").unwrap().scales()),
        (f32_bytes(&[3.0]), &[][..])
    );
}

#[test]
fn other_layouts_are_listed_and_refused_by_name() {
    let weight = || filled("x.weight", "U8", &[2, 32], 0);
    let packed = || filled("x.weight_packed", "U8", &[2, 32], 0);
    let scale = |shape: &[u64]| filled("x.weight_scale", "F8_E4M3", shape, 0);
    let second = || floats("x.weight_scale_2", &[], &[1.0]);
    let one = |name| floats(name, &[1], &[1.0]);
    let words = |name, dtype| (name, dtype, vec![2, 8], vec![0; 64]);
    let cases = [
        (
            vec![weight(), scale(&[2, 4]), second(), one("x.pre_quant_scale")],
            "x.weight",
            "'x.pre_quant_scale' shows that it uses AWQ",
        ),
        (vec![one("x.weight"), one("x.pre_quant_scale")], "x.weight", "AWQ"),
        (vec![weight(), scale(&[128, 4]), second()], "x.weight", "(F8_E4M3 [128, 4]) should be [2, 4]; it is swizzled"),
        (vec![weight(), scale(&[4, 2]), second()], "x.weight", "should be [2, 4]"),
        (vec![weight(), scale(&[2, 4])], "x.weight", "its part 'x.weight_scale_2' is not in the model"),
        (vec![weight(), second()], "x.weight", "its part 'x.weight_scale' is not in the model"),
        (vec![weight(), filled("x.weight_scale", "U8", &[2, 2], 0)], "x.weight", "should be F8_E4M3 for NVFP4"),
        (vec![weight(), scale(&[2, 4]), floats("x.weight_scale_2", &[2], &[1.0; 2])], "x.weight", "should be one F32"),
        (
            vec![filled("x.weight", "U8", &[2, 24], 0), scale(&[2, 3]), second()],
            "x.weight",
            "rows of 48 weights are not a whole number of NVFP4 blocks of 64",
        ),
        (vec![packed(), scale(&[2, 4])], "x.weight", "its part 'x.weight_global_scale' is not in the model"),
        (
            vec![packed(), scale(&[2, 4]), floats("x.weight_global_scale", &[1], &[0.0])],
            "x.weight",
            "is 0.0, which gives no finite",
        ),
        (vec![packed(), one("x.weight_zero_point")], "x.weight", "zero points"),
        (vec![packed(), one("x.weight")], "x.weight_packed", "another tensor has that name"),
        (
            vec![words("x.weight_packed", "I32"), one("x.weight_scale")],
            "x.weight",
            "(I32 [2, 8]) is quantized, but not to FP4",
        ),
        (
            vec![filled("x.weight", "I8", &[2, 32], 0), one("x.weight_scale")],
            "x.weight",
            "(I8 [2, 32]) is quantized, but not to FP4",
        ),
        (vec![filled("x.weight", "F8_E4M3", &[2, 32], 0), one("x.weight_scale_inv")], "x.weight", "block-scaled FP8"),
        (vec![weight(), one("x.weight.absmax")], "x.weight", "bitsandbytes"),
        (vec![words("x.weight", "U32"), one("x.scales")], "x.weight", "MLX"),
        (vec![words("x.qweight", "I32")], "x.qweight", "GPTQ"),
        (vec![filled("x_blocks", "U8", &[1, 2, 8], 0)], "x", "should end in an axis of 16 bytes"),
        (vec![filled("x_blocks", "U8", &[1, 2, 16], 0)], "x", "its part 'x_scales' is not in the model"),
    ];
    for (mut tensors, name, words) in cases {
        tensors.push(one("bystander"));
        let model = open(&tensors);
        assert!(names(&model).contains(&name), "{words}");
        assert_refused(model.tensor(name), &format!("tensor '{name}' has "));
        assert_refused(model.tensor(name), words);
        assert_eq!(all_rows(&model, "bystander"), f32_bytes(&[1.0]));
    }
}
