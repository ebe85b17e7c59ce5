//! ComfyUI's NVFP4, and its marks.

use lutquant_files::{ElementType, Model};

use crate::fixtures::*;
use crate::fp4_makers::{Fp4, Maker, NVFP4_LIST, NVFP4_MARK, decoded, mark};

/// One whole tile of scales, so that nothing but a mark tells it from ModelOpt's.
fn weight() -> Fp4 {
    Fp4::new(Maker::ComfyByList, [1, 128, 64], noise(1))
}

fn open(list: Option<&str>, marks: &[Stored]) -> Model {
    let parts = [&weight().parts(), marks, &[floats("bystander", &[1], &[1.0])]].concat();
    let model = Model::from_bytes(safetensors_with(list, &parts)).unwrap();
    assert_eq!(all_rows(&model, "bystander"), f32_bytes(&[1.0]));
    model
}

fn with_either_mark(text: &str) -> [Model; 2] {
    [open(None, &[mark(text)]), open(Some(&NVFP4_LIST.replace(NVFP4_MARK, text)), &[])]
}

#[test]
fn scales_are_tiled_and_the_even_weight_is_high() {
    // With two tiles across, row r, group g is at 512*(r/128*2 + g/4) + 16*(r%32) + 4*(r/32%4) + g%4.
    let places = [(0, 0, 0), (0, 3, 3), (32, 0, 4), (1, 0, 16), (127, 3, 511), (70, 5, 617), (129, 6, 1554)];
    for (row, group, byte) in places {
        let mut scales = filled("x.weight_scale", "F8_E4M3", &[256, 8], 0);
        scales.3[byte] = 0x40;
        let codes = filled("x.weight", "U8", &[130, 64], 0x7A);
        let parts = [codes, scales, floats("x.weight_scale_2", &[], &[1.0]), mark(NVFP4_MARK)];
        let model = Model::from_bytes(safetensors(&parts)).unwrap();

        let mut expected = vec![0.0; 130 * 128];
        expected[128 * row + 16 * group..][..16].copy_from_slice(&[12.0, -2.0].repeat(8));
        assert!(decoded(ElementType::NVFP4, &all_rows(&model, "x.weight")) == expected, "byte {byte}");
        assert_eq!(names(&model), ["x.weight"]);
        assert_eq!(model.info("x.weight").unwrap().size_in_bytes(), 130 * 72);
    }
}

#[test]
fn marks_that_mean_nvfp4() {
    let full = r#"{"format": "nvfp4", "full_precision_matrix_mult": true, "group_size": 16,
        "orig_dtype": "torch.bfloat16", "orig_shape": [128, 64]}"#;
    for text in [NVFP4_MARK, r#""nvfp4""#, full] {
        with_either_mark(text).iter().for_each(|model| weight().assert_read(model, 0..128));
    }
    for list in [NVFP4_LIST, r#"{"layers": {}}"#] {
        weight().assert_read(&open(Some(list), &[mark(NVFP4_MARK)]), 0..128);
    }
}

#[test]
fn a_list_may_leave_out_the_prefix_of_a_checkpoint() {
    let names = [
        "model.diffusion_model.x.weight",
        "model.diffusion_model.x.weight_scale",
        "model.diffusion_model.x.weight_scale_2",
    ];
    let mut parts = weight().parts();
    parts.iter_mut().zip(names).for_each(|(part, name)| part.0 = name);
    let model = Model::from_bytes(safetensors_with(Some(NVFP4_LIST), &parts)).unwrap();
    assert_eq!(all_rows(&model, names[0]), all_rows(&open(Some(NVFP4_LIST), &[]), "x.weight"));
}

#[test]
fn marks_that_are_not_understood() {
    let long = format!(r#"{{"format": "{}"}}"#, "x".repeat(5000));
    let cases = [
        (r#"{"format": "nvfp3", "group_size": 8}"#, "marks it as ComfyUI's 'nvfp3', which is not read"),
        (r#"{"format": "nvfp4", "format": "mxfp8"}"#, "ComfyUI's 'mxfp8'"),
        (r#""\u001b[2J""#, r"ComfyUI's '\u{1b}[2J'"),
        (r#"{"format": "nvfp4", "convrot": true}"#, "is not understood: it has 'convrot' = true"),
        (r#"{"format": "nvfp4", "group_size": 32}"#, "it has 'group_size' = 32"),
        (r#"{"format": "nvfp4", "orig_shape": [120, 64]}"#, "it has 'orig_shape' = [120, 64]"),
        (r#"{"format": 4}"#, "it has 'format' = 4"),
        ("{}", "it names no format"),
        ("[]", "it is not a JSON object"),
        (&long, "its size in bytes is 5014, over the limit of 4096"),
    ];
    for (text, words) in cases {
        with_either_mark(text).iter().for_each(|model| assert_refused(model.tensor("x.weight"), words));
    }
    let tensors = [
        (mark(""), "it is not a JSON object"),
        (mark(&NVFP4_MARK[..12]), "it is cut short"),
        (filled("x.comfy_quant", "U8", &[2], 0xFF), "it is not UTF-8"),
        (floats("x.comfy_quant", &[1], &[1.0]), "it is F32, not U8"),
    ];
    for (mark, words) in tensors {
        let words = format!("ComfyUI's mark for it in 'x.comfy_quant' is not understood: {words}");
        assert_refused(open(Some(NVFP4_LIST), &[mark]).tensor("x.weight"), &words);
    }
    let other = NVFP4_LIST.replace("nvfp4", "mxfp8");
    let disagreeing = open(Some(&other), &[mark(NVFP4_MARK)]);
    assert_refused(disagreeing.tensor("x.weight"), "'_quantization_metadata' marks it as ComfyUI's 'mxfp8'");
}

#[test]
fn a_list_that_says_nothing_clear_leaves_the_layout_in_doubt() {
    let cases = [
        (NVFP4_LIST.replace("\"x\"", "\"y\""), "does not list 'x'"),
        ("{}".to_owned(), "does not list 'x'"),
        (NVFP4_LIST.replace("1.0", "2.0"), r#"is not understood: it has 'format_version' = "2.0""#),
        (NVFP4_LIST.replace("}}}", r#"}}, "rotation": 1}"#), "is not understood: it has 'rotation' = 1"),
        (r#"{"layers": ["x"]}"#.to_owned(), "is not understood: its 'layers' is not a JSON object"),
        ("yes".to_owned(), "is not understood: it is not a JSON object"),
    ];
    for (list, words) in cases {
        let words =
            format!("it looks like ComfyUI's or ModelOpt's NVFP4, but ComfyUI's '_quantization_metadata' {words}");
        assert_refused(open(Some(&list), &[]).tensor("x.weight"), &words);
    }
}

#[test]
fn a_mark_does_not_fit_other_parts() {
    for maker in [Maker::GptOss, Maker::PackedNvfp4, Maker::FusedExperts, Maker::Quark, Maker::DeepSeek] {
        let weight = Fp4::new(maker, [1, 128, 64], noise(1));
        let model = Model::from_bytes(safetensors_with(Some(NVFP4_LIST), &weight.parts())).unwrap();
        assert_refused(model.tensor(weight.name()), "ComfyUI's NVFP4, but");
    }
    let cases = [
        (Maker::ModelOpt, [1, 130, 64], "(F8_E4M3 [130, 4]) should be [256, 4]; it is not in whole tiles"),
        (Maker::ModelOpt, [2, 128, 64], "should have two axes"),
        (Maker::ComfyByList, [1, 130, 80], "rows of 80 weights are not a whole number of NVFP4 blocks of 64"),
    ];
    for (maker, shape, words) in cases {
        let parts = Fp4::new(maker, shape, noise(1)).parts();
        let model = Model::from_bytes(safetensors_with(Some(NVFP4_LIST), &parts)).unwrap();
        assert_refused(model.tensor("x.weight"), "it looks like ComfyUI's NVFP4, but");
        assert_refused(model.tensor("x.weight"), words);
    }
}

#[test]
fn marked_floats_are_refused_only_if_they_have_a_scale() {
    let parts = [floats("x.weight", &[1, 1], &[3.0]), floats("x.weight_scale", &[], &[0.5])];
    let open = |parts| Model::from_bytes(safetensors_with(Some(NVFP4_LIST), parts)).unwrap();
    assert_eq!(all_rows(&open(&parts[..1]), "x.weight"), f32_bytes(&[3.0]));
    assert_refused(open(&parts).tensor("x.weight"), "it is F32, but ComfyUI marks it as quantized");
}
