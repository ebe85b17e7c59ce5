use std::borrow::Cow;

use lutquant_files::{ElementType, Model, Value};

use crate::fixtures::*;

#[test]
fn unaligned_floats_are_borrowed() {
    let values = [1.0, 2.0, 3.0, 4.0];
    let model = Model::from_bytes(safetensors(&[filled("odd", "U8", &[3], 7), floats("x", &[2, 2], &values)])).unwrap();
    let tensor = model.tensor("x").unwrap();
    assert_eq!((tensor.info().element_type().ggml_id(), tensor.scales()), (Some(0), &[][..]));
    assert!(matches!(tensor.rows(1..2), Ok(Cow::Borrowed(bytes)) if *bytes == f32_bytes(&values[2..])));
}

#[test]
fn tensors_come_in_the_order_of_their_data() {
    let json = r#"{"a": {"dtype": "BF16", "shape": [1], "data_offsets": [2, 4], "note": [[]]},
        "__metadata__": {"format": "pt", "step": 3},
        "b\u00e9": {"data_offsets": [0, 2], "shape": [], "dtype": "F16"}}   "#;
    let model = Model::from_bytes(with_header(json, &[1, 2, 3, 4])).unwrap();
    assert_eq!(names(&model), ["bé", "a"]);
    assert_eq!((model.info("a").unwrap().element_type(), all_rows(&model, "a")), (ElementType::BF16, vec![3, 4]));
    assert_eq!(["format", "step"].map(|key| model.metadata(key).and_then(Value::as_str)), [Some("pt"), Some("3")]);
}

#[test]
fn a_header_length_that_looks_like_text() {
    for length in [b'{', b'<', b' '].map(usize::from) {
        assert_eq!(Model::from_bytes(with_header(&format!("{:length$}", "{}"), &[])).unwrap().tensors().len(), 0);
    }
}

#[test]
fn dtypes_that_ggml_lacks() {
    let tensors = [filled("fp8", "F8_E5M2", &[2], 1), filled("new", "F3", &[2], 2), filled("block", "Q4_0", &[32], 3)];
    let model = Model::from_bytes(safetensors(&tensors)).unwrap();
    assert!(model.tensors().all(|info| info.element_type().ggml_id().is_none()));
    assert_eq!(all_rows(&model, "fp8"), [1, 1]);
    assert_refused(model.tensor("new"), "tensor 'new' has the unknown type F3");
    assert_refused(model.tensor("block"), "unknown type Q4_0");
}

#[test]
fn malformed_headers() {
    let tensor = |fields: &str| format!(r#"{{"x": {{"dtype": "U8", {fields}}}}}"#);
    let byte = r#"{"dtype": "U8", "shape": [1], "data_offsets": [0, 1]}"#;
    let empty = r#"{"dtype": "U8", "shape": [0], "data_offsets": [0, 0]}"#;
    let cases = [
        (r#"{"x": 1,}"#.to_owned(), "tensor 'x' is not a JSON object"),
        ("{x}".to_owned(), "the safetensors header is not valid JSON"),
        ("{} {}".to_owned(), "the safetensors header is not valid JSON"),
        (tensor(r#""shape": [1]"#), "tensor 'x' has no valid data_offsets"),
        (tensor(r#""shape": [-1], "data_offsets": [0, 1]"#), "tensor 'x' has no valid shape"),
        (tensor(r#""shape": [2], "data_offsets": [0, 1]"#), "'x' (U8 [2]) cannot take the 1 bytes"),
        (tensor(r#""shape": [1], "data_offsets": [1, 0]"#), "impossible data_offsets [1, 0]"),
        (tensor(r#""shape": [1], "data_offsets": [0, 18446744073709551615]"#), "impossible data_offsets"),
        (tensor(r#""shape": [0, 4294967296, 4294967296], "data_offsets": [0, 0]"#), "impossibly large shape"),
        (tensor(&format!(r#""shape": {:?}"#, [1; 17])), "number of axes is 17"),
        (tensor(&format!(r#""shape": {}"#, "[".repeat(100_000))), "not valid JSON"),
        (format!(r#"{{"x": {byte}, "y": {byte}}}"#), "overlap"),
        (format!(r#"{{"x": {empty}, "x": {empty}}}"#), "two tensors are named 'x'"),
        (format!(r#"{{"{}": {empty}}}"#, "x".repeat(4097)), "a name's length in bytes is 4097"),
    ];
    for (json, words) in cases {
        assert_refused(Model::from_bytes(with_header(&json, &[0; 4])), words);
    }
    assert_refused(Model::from_bytes(b"\0\0\0\x7F\0\0\0\0{}"), "is 2130706432, over the limit");
}
