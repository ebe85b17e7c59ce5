//! The scales of GGUF weights, and the other tensors beside them.

use lutquant_files::write::GgufWriter;
use lutquant_files::{ElementType, Error, Model};

use crate::fixtures::*;
use crate::pieces::{joined, read};

fn scales_of(weights: (ElementType, &[u64]), scale_type: ElementType, stored: &[f32]) -> Result<Vec<f32>, Error> {
    let blocks = vec![0; weights.0.size_in_bytes(weights.1.iter().product()).unwrap() as usize];
    let mut writer = GgufWriter::new();
    writer.tensor("x.scale", scale_type, &[stored.len() as u64]).tensor("x.weight", weights.0, weights.1);
    let model = Model::from_bytes(writer.to_bytes(&[&f32_bytes(stored), &blocks]).unwrap())?;
    Ok(model.tensor("x.weight")?.scales().to_vec())
}

const MATRIX: (ElementType, &[u64]) = (ElementType::NVFP4, &[2, 64]);
const EXPERTS: (ElementType, &[u64]) = (ElementType::NVFP4, &[3, 2, 64]);

#[test]
fn one_for_the_tensor_or_one_per_expert() {
    assert_eq!(scales_of(MATRIX, ElementType::F32, &[0.25]).unwrap(), [0.25]);
    assert_eq!(scales_of(EXPERTS, ElementType::F32, &[0.25]).unwrap(), [0.25]);
    assert_eq!(scales_of(EXPERTS, ElementType::F32, &[0.25, 1.0, 3.0]).unwrap(), [0.25, 1.0, 3.0]);
}

#[test]
fn a_scale_outlives_requantizing() {
    for element_type in [ElementType::IQ4_NL, ElementType::F16] {
        assert_eq!(scales_of((element_type, &[2, 64]), ElementType::F32, &[0.25]).unwrap(), [0.25]);
    }
}

#[test]
fn none_without_a_fitting_neighbour() {
    assert!(Model::from_bytes(small_gguf()).unwrap().tensor("norm.weight").unwrap().scales().is_empty());
    assert!(scales_of((ElementType::F32, &[2, 4]), ElementType::F32, &[2.0; 4]).unwrap().is_empty());
}

#[test]
fn malformed_scales_are_errors() {
    assert_refused(scales_of(MATRIX, ElementType::F32, &[1.0; 2]), "'x.scale' (F32 [2]) should be one F32");
    assert_refused(scales_of(MATRIX, ElementType::F32, &[]), "'x.scale' (F32 [0]) should be one F32");
    assert_refused(scales_of(MATRIX, ElementType::I32, &[1.0]), "'x.scale' (I32 [1]) should be one F32");
    assert_refused(scales_of(EXPERTS, ElementType::F32, &[1.0; 2]), "or one for each of 3 experts");
    assert_refused(scales_of(EXPERTS, ElementType::F32, &[1.0, f32::NAN, 1.0]), "value 1 of 'x.scale' is NaN");
}

const WEIGHT: Placed = ("x.weight", ElementType::NVFP4, &[2, 64], 72);
const HALVES: Placed = ("x.weight", ElementType::F16, &[2, 64], 256);

fn one(name: &str) -> Placed<'_> {
    (name, ElementType::F32, &[1], 4)
}

#[test]
fn a_scale_may_be_named_after_the_weight() {
    for weight in [WEIGHT, HALVES] {
        let model = open_gguf(&[weight, one("x.weight.scale")]).unwrap();
        assert_eq!(model.tensor("x.weight").unwrap().scales(), [0.25]);
        let model = open_gguf(&[weight, ("x.weight.scale", ElementType::F32, &[2], 8)]).unwrap();
        assert_refused(model.tensor("x.weight"), "'x.weight.scale' (F32 [2]) should be one F32");
    }
    let experts = [("x.weight", EXPERTS.0, EXPERTS.1, 216), ("x.weight.scale", ElementType::F32, &[3], 12)];
    assert_eq!(open_gguf(&experts).unwrap().tensor("x.weight").unwrap().scales(), [0.25; 3]);

    let files = gguf_shards_of([&[one("x.weight.scale")], &[WEIGHT]]);
    let header = joined(&files);
    let pending = header.tensor("x.weight").unwrap();
    let span = pending.scale_span().unwrap();
    assert_eq!(pending.with_scales(read(&files[span.file()], span)).unwrap().scales(), [0.25]);
}

#[test]
fn two_scales_are_refused_even_if_equal() {
    for weight in [WEIGHT, HALVES] {
        let model = open_gguf(&[weight, one("x.scale"), one("x.weight.scale")]).unwrap();
        assert_refused(model.tensor("x.weight"), "it has both 'x.scale' and 'x.weight.scale'");
    }
    let parameter: Placed = ("x.scale", ElementType::F32, &[64], 256);
    let model = open_gguf(&[HALVES, parameter, one("x.weight.scale")]).unwrap();
    assert_eq!(model.tensor("x.weight").unwrap().scales(), [0.25]);
}

#[test]
fn an_unknown_companion_refuses_its_weight_alone() {
    let unknown =
        ["x.weight_scale", "x.weight_scale_2", "x.weight.zero", "x.scale_2", "x.weight_bias", "x.R_input.weight"];
    let bystander = ("xy.weight", WEIGHT.1, WEIGHT.2, WEIGHT.3);
    for name in unknown {
        let words = format!("it looks like ggml's NVFP4, but '{name}' (F32 [1]) is not understood");
        let model = open_gguf(&[WEIGHT, one(name), bystander]).unwrap();
        assert_refused(model.tensor("x.weight"), &words);
        assert_eq!(all_rows(&model, "xy.weight").len(), 72);
        assert_refused(joined(&gguf_shards_of([&[WEIGHT], &[one(name)]])).tensor("x.weight"), &words);
        assert_eq!(all_rows(&open_gguf(&[HALVES, one(name)]).unwrap(), "x.weight").len(), 256);
    }
    for weight in [WEIGHT, HALVES] {
        assert_refused(open_gguf(&[weight, one("x.pre_quant_scale")]).unwrap().tensor("x.weight"), "AWQ");
    }
    for name in ["w.scale", "w_scale", "w_zeros"] {
        let model = open_gguf(&[("w", WEIGHT.1, WEIGHT.2, WEIGHT.3), one(name)]).unwrap();
        assert_refused(model.tensor("w"), &format!("'{name}' (F32 [1]) is not understood"));
    }
}

#[test]
fn harmless_companions_change_nothing() {
    let harmless =
        ["x.bias", "x.input_scale", "x.weight.input_scale", "x.norm.weight", "x_norm.weight", "w_2", "w.bias"];
    let mut tensors = vec![WEIGHT, ("w", WEIGHT.1, WEIGHT.2, WEIGHT.3)];
    tensors.extend(harmless.map(one));
    let model = open_gguf(&tensors).unwrap();
    for name in names(&model) {
        assert!(model.tensor(name).unwrap().scales().is_empty());
    }
}

#[test]
fn a_scale_without_its_weight() {
    let model = open_gguf(&[one("x.weight.scale"), one("y.scale")]).unwrap();
    assert_refused(model.tensor("x.weight.scale"), "it is a scale of 'x.weight', which is not in the model");
    assert_eq!(all_rows(&model, "y.scale"), f32_bytes(&[0.25]));
}

#[test]
fn blocks_of_a_later_quantization_version_are_refused() {
    let open = |version: u32| {
        let mut writer = GgufWriter::new();
        Model::from_bytes(gguf_of(writer.metadata("general.quantization_version", version), &[WEIGHT, one("norm")]))
    };
    assert_eq!(all_rows(&open(2).unwrap(), "x.weight").len(), 72);
    assert_refused(open(3).unwrap().tensor("x.weight"), "it is NVFP4 of general.quantization_version 3");
    assert_eq!(all_rows(&open(3).unwrap(), "norm"), f32_bytes(&[0.25]));
}
