//! Quantized safetensors weights that must not be read, and neighbours that must not stop one.

use lutquant_files::Model;

use crate::fixtures::*;
use crate::fp4_makers::{Fp4, MAKERS, Maker, mark};

fn open(tensors: &[Stored]) -> Model {
    Model::from_bytes(safetensors(tensors)).unwrap()
}

fn one(name: &'static str) -> Stored {
    floats(name, &[1], &[1.0])
}

/// The file opens, and of `name` and a bystander only `name` is refused.
#[track_caller]
fn assert_refuses(tensors: &[Stored], name: &str, words: &str) {
    let model = open(&[tensors, &[one("bystander")]].concat());
    assert!(names(&model).contains(&name), "{words}");
    assert_refused(model.tensor(name), &format!("tensor '{name}' has "));
    assert_refused(model.tensor(name), words);
    assert_eq!(all_rows(&model, "bystander"), f32_bytes(&[1.0]));
}

#[test]
fn other_layouts_are_listed_and_refused_by_name() {
    let weight = || filled("x.weight", "U8", &[2, 32], 0);
    let packed = || filled("x.weight_packed", "U8", &[2, 32], 0);
    let scale = |shape: &[u64]| filled("x.weight_scale", "F8_E4M3", shape, 0);
    let second = || floats("x.weight_scale_2", &[], &[1.0]);
    let fp8 = |name| filled(name, "F8_E4M3", &[2, 32], 0);
    let e8m0 = |shape: &[u64]| filled("x.scale", "F8_E8M0", shape, 0);
    let int8 = || filled("x.weight", "I8", &[2, 32], 0);
    let fused = || filled("x", "U8", &[1, 32, 2], 0);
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
        (
            vec![weight(), filled("x.weight_scale", "U8", &[2, 2], 0), second()],
            "x.weight",
            "should be F8_E4M3 for NVFP4",
        ),
        (
            vec![weight(), filled("x.weight_scale", "U8", &[32, 8], 0)],
            "x.weight",
            "MXFP4, but 'x.weight_scale' (U8 [32, 8]) should be [2, 2]",
        ),
        (vec![weight(), one("x.weight_scale")], "x.weight", "scaled codes packed in U8, which is not read"),
        (vec![int8(), e8m0(&[2, 1])], "x.weight", "DeepSeek's FP4, but 'x.scale' (F8_E8M0 [2, 1]) should be [2, 2]"),
        (vec![int8(), one("x.scale")], "x.weight", "scaled INT8"),
        (vec![int8(), one("x.SCB")], "x.weight", "bitsandbytes' 8-bit"),
        (vec![fp8("x.weight"), e8m0(&[1, 1])], "x.weight", "it looks like scaled FP8, which is not read"),
        (vec![fp8("x.weight"), one("x.weight_scale")], "x.weight", "it looks like scaled FP8, which is not read"),
        (vec![fp8("x.weight"), one("x.scale_weight")], "x.weight", "ComfyUI's scaled FP8"),
        (vec![fp8("x.weight"), mark(r#"{"format": "float8_e4m3fn"}"#)], "x.weight", "ComfyUI's 'float8_e4m3fn'"),
        (vec![fp8("x"), one("x_weight_scale")], "x", "it looks like scaled FP8"),
        (vec![fp8("x"), one("x_scale_inv")], "x", "it looks like scaled FP8"),
        (
            vec![fused(), filled("x_weight_scale", "F8_E4M3", &[1, 4, 2], 0)],
            "x",
            "experts, but its part 'x_weight_scale_2'",
        ),
        (vec![fused(), filled("x_weight_scale", "F8_E4M3", &[1, 2, 4], 0)], "x", "should be [1, 4, 2]"),
        (vec![fused(), filled("x_weight_scale", "U8", &[1, 2, 2], 0)], "x", "which is not read"),
        (vec![one("x"), one("x_pre_quant_scale")], "x", "AWQ"),
        (vec![one("x.weight"), one("x.weight.absmax")], "x.weight", "bitsandbytes"),
        (vec![packed()], "x.weight", "compressed-tensors' packing, but its part 'x.weight_scale' is not in the model"),
        (vec![packed(), one("x.weight_g_idx")], "x.weight", "reordered groups"),
        (vec![words("x.W_q", "I32")], "x.W_q", "HQQ"),
        (vec![filled("x._weight_qdata", "U8", &[2, 32], 0)], "x._weight_qdata", "torchao"),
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
        (vec![words("x.weight_packed", "I32"), one("x.weight_scale")], "x.weight", "scaled codes packed in I32"),
        (
            vec![int8(), one("x.weight_scale")],
            "x.weight",
            "scaled INT8, which is not read: it is 'x.weight' (I8 [2, 32]) with 'x.weight_scale' (F32 [1])",
        ),
        (vec![fp8("x.weight"), one("x.weight_scale_inv")], "x.weight", "block-scaled FP8"),
        (vec![weight(), one("x.weight.absmax")], "x.weight", "bitsandbytes"),
        (vec![words("x.weight", "U32"), one("x.scales")], "x.weight", "MLX"),
        (vec![words("x.qweight", "I32")], "x.qweight", "GPTQ"),
        (vec![filled("x_blocks", "U8", &[1, 2, 8], 0)], "x", "should end in an axis of 16 bytes"),
        (vec![filled("x_blocks", "U8", &[1, 2, 16], 0)], "x", "its part 'x_scales' is not in the model"),
    ];
    for (tensors, name, words) in cases {
        assert_refuses(&tensors, name, words);
    }
}

#[test]
fn an_unknown_companion_refuses_any_layout_and_names_it() {
    let layouts = [
        "gpt-oss's MXFP4",
        "compressed-tensors' MXFP4",
        "Quark's or ModelOpt's MXFP4",
        "DeepSeek's FP4",
        "compressed-tensors' NVFP4",
        "ModelOpt's NVFP4",
        "ModelOpt's fused NVFP4 experts",
        "ComfyUI's NVFP4",
    ];
    for (maker, layout) in MAKERS.into_iter().zip(layouts) {
        let weight = Fp4::new(maker, [1, 2, 64], noise(1));
        let unknown: &[_] = match weight.name() {
            "x" => &["x_zeros", "x_weight_zero_point", "x_g_idx", "x.scale", "x_global_scale"],
            _ => &["x.zeros", "x.weight_scale_swizzled", "x.weight_scale_scale", "x.R_input.weight", "x.anything"],
        };
        for &name in unknown {
            let words = format!("it looks like {layout}, but '{name}' (F32 [1]) is not understood");
            assert_refuses(&[weight.parts(), vec![one(name)]].concat(), weight.name(), &words);
        }
        let factor = if weight.name() == "x" { "x_pre_quant_scale" } else { "x.pre_quant_scale" };
        assert_refuses(&[weight.parts(), vec![one(factor)]].concat(), weight.name(), "AWQ's scaling of the input");
    }
}

#[test]
fn another_layouts_scale_is_not_ignored() {
    let cases = [
        (Maker::ModelOpt, "x.weight_global_scale"),
        (Maker::PackedNvfp4, "x.weight_scale_2"),
        (Maker::PackedMxfp4, "x.weight_scale_2"),
        (Maker::Quark, "x.weight_global_scale"),
        (Maker::Quark, "x.scale"),
        (Maker::DeepSeek, "x.weight_scale_2"),
    ];
    for (maker, name) in cases {
        let parts = [Fp4::new(maker, [1, 2, 64], noise(1)).parts(), vec![one(name)]].concat();
        assert_refuses(&parts, "x.weight", &format!("'{name}' (F32 [1]) is not understood"));
    }
}

#[test]
fn harmless_neighbours_change_nothing() {
    let harmless = ["x.bias", "x_bias", "x.input_scale", "x_input_scale", "x.input_global_scale", "x.k_scale"];
    let neighbours = [filled("x_2_blocks", "U8", &[1, 1, 16], 0), filled("x_2_scales", "U8", &[1, 1], 0)];
    // A list of marks would have to name the neighbour too.
    for maker in MAKERS.into_iter().filter(|&maker| maker != Maker::ComfyByList) {
        let weight = Fp4::new(maker, [1, 2, 64], noise(1));
        let parts = [&weight.parts()[..], &harmless.map(one), &neighbours].concat();
        let model = open(&parts);
        weight.assert_read(&model, 0..2);
        assert_eq!(names(&model), [&[weight.name()], &harmless[..], &["x_2"]].concat());
    }
}

#[test]
fn arrays_that_are_no_quantized_weights_are_read_as_they_are() {
    let tensors = [
        ("ids", "I32", vec![1, 1], vec![7; 4]),
        one("ids_offset"),
        one("attention.W_q"),
        one("router.weight"),
        one("router.scale"),
        filled("fp8.weight", "F8_E4M3", &[2, 2], 7),
        one("fp8.bias"),
    ];
    let model = open(&tensors);
    for (name, _, _, bytes) in tensors {
        assert_eq!((all_rows(&model, name), model.tensor(name).unwrap().scales()), (bytes, &[][..]));
    }
}
