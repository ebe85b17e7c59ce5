//! The `X.scale` tensors of GGUF files.

use lutquant_files::write::GgufWriter;
use lutquant_files::{ElementType, Error, Model};

use crate::fixtures::*;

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
