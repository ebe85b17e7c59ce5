use lutquant_files::{ElementType, Model};

use crate::fixtures::*;
use crate::fp4_makers::{Fp4, MAKERS, Maker, decoded};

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

#[test]
fn each_layout_is_one_tensor() {
    let model = open(&five_fp4_layouts());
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
fn quark_and_deepseek_are_mxfp4_in_pair_order() {
    let ramp = [0.0, 1.0, 2.0, 3.0, 4.0, 6.0, 8.0, 12.0, 0.0, -1.0, -2.0, -3.0, -4.0, -6.0, -8.0, -12.0];
    let layouts = [("U8", "x.weight_scale", "U8"), ("U8", "x.weight_scale", "F8_E8M0"), ("I8", "x.scale", "F8_E8M0")];
    for (code_type, scales, scale_type) in layouts {
        let codes = ("x.weight", code_type, vec![1, 16], RISING_PAIRS.repeat(2));
        let model = open(&[codes, filled(scales, scale_type, &[1, 1], 128)]);
        assert_eq!(names(&model), ["x.weight"]);
        assert_eq!(decoded(ElementType::MXFP4, &all_rows(&model, "x.weight")), ramp.repeat(2));
    }
}

#[test]
fn fused_experts_are_stored_column_by_column() {
    let mut codes = filled("x", "U8", &[2, 32, 3], 0);
    let mut scales = filled("x_weight_scale", "F8_E4M3", &[2, 4, 3], 0x38);
    // Expert 1, row 2: weights 18 and 19, which are in group 1.
    codes.3[96 + 9 * 3 + 2] = 0xA7;
    scales.3[12 + 3 + 2] = 0x40;
    let model = open(&[codes, scales, floats("x_weight_scale_2", &[2, 1, 1], &[0.25, 2.0])]);
    let tensor = model.tensor("x").unwrap();
    assert_eq!((names(&model), tensor.info().shape(), tensor.scales()), (vec!["x"], &[2, 3, 64][..], &[0.25, 2.0][..]));

    let mut expected = [0.0; 6 * 64];
    expected[5 * 64 + 18..][..2].copy_from_slice(&[12.0, -2.0]);
    assert_eq!(decoded(ElementType::NVFP4, &all_rows(&model, "x")), expected);
}

#[test]
fn every_layout_keeps_every_weight_in_any_range_of_rows() {
    for maker in MAKERS {
        for shape in [[1, 128, 128], [1, 1, 64], [3, 87, 320], [2, 0, 64], [2, 3, 0]] {
            let weight = Fp4::new(maker, shape, noise(2));
            let (model, count) = (Model::from_bytes(weight.file()).unwrap(), shape[0] * shape[1]);
            for rows in [0..count, 0..count / 2, count / 4..count, count * 9 / 10..count, count..count] {
                weight.assert_read(&model, rows);
            }
            assert_eq!(names(&model), [weight.name()]);
        }
    }
}

#[test]
fn every_scale_keeps_its_value() {
    for maker in [Maker::GptOss, Maker::ModelOpt] {
        let mut weight = Fp4::new(maker, [1, 128, 64], noise(2));
        let scales = (0..=255).filter(|scale| maker == Maker::GptOss || scale % 128 != 127);
        weight.scales.iter_mut().zip(scales).for_each(|(old, new)| *old = new);
        weight.assert_read(&Model::from_bytes(weight.file()).unwrap(), 0..128);
    }
}

#[test]
fn an_empty_weight_may_have_any_number_of_rows() {
    let parts =
        [("x", "U8"), ("x_weight_scale", "F8_E4M3")].map(|(name, dtype)| filled(name, dtype, &[2, 0, 1 << 60], 0));
    let model = open(&[&parts[..], &[floats("x_weight_scale_2", &[], &[1.0])]].concat());
    assert_eq!((model.info("x").unwrap().row_count(), all_rows(&model, "x")), (1 << 61, vec![]));
}

#[test]
fn a_nan_scale_gives_zeros_on_zeros_and_is_otherwise_an_error_for_its_row() {
    for (maker, nan) in MAKERS.into_iter().flat_map(|maker| [(maker, 0x7F), (maker, 0xFF)]) {
        let mut weight = Fp4::new(maker, [1, 3, 64], || 0x32);
        if !weight.is_nvfp4() {
            continue;
        }
        weight.scales[9] = nan;
        weight.codes[9 * 16..][..16].copy_from_slice(&[0, 8].repeat(8));
        // Code 2 is 1, and the scale 0x32 is 0.625.
        let mut expected = [0.625; 3 * 64];
        expected[9 * 16..][..16].fill(0.0);
        let model = Model::from_bytes(weight.file()).unwrap();
        assert_eq!(decoded(ElementType::NVFP4, &all_rows(&model, weight.name())), expected);

        weight.codes[9 * 16 + 15] = 1;
        let model = Model::from_bytes(weight.file()).unwrap();
        let tensor = model.tensor(weight.name()).unwrap();
        assert_eq!(tensor.rows(0..2).unwrap().len(), 72);
        assert_refused(tensor.rows(1..3), "has a bad scale: the E4M3 scale of row 2, group 1 is NaN");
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
