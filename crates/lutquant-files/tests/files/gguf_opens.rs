use std::borrow::Cow;

use lutquant_files::write::GgufWriter;
use lutquant_files::{Array, ElementType, ErrorKind, Escaped, GgufHeader, Model, Tensor, Text, Value};

use crate::fixtures::*;

fn open(writer: &GgufWriter, tensors: &[&[u8]]) -> Model {
    Model::from_bytes(writer.to_bytes(tensors).unwrap()).unwrap()
}

/// The file was written by ggml's Python package, so this does not rest on our own writer.
#[test]
fn a_file_from_ggmls_writer() {
    let model = Model::from_bytes(include_bytes!("../data/written_by_gguf_py.gguf")).unwrap();
    assert_eq!(model.metadata("general.architecture").and_then(Value::as_str), Some("test"));
    let expected = [
        ("u8", Value::U8(200)),
        ("i8", Value::I8(-100)),
        ("u16", Value::U16(60_000)),
        ("i16", Value::I16(-30_000)),
        ("u32", Value::U32(4_000_000_000)),
        ("i32", Value::I32(-2_000_000_000)),
        ("u64", Value::U64(1 << 63)),
        ("i64", Value::I64(-1 << 62)),
        ("f32", Value::F32(0.25)),
        ("f64", Value::F64(0.1)),
        ("bool", Value::Bool(true)),
        ("strings", vec![Text::from("a"), Text::from("Ġb")].into()),
        ("numbers", vec![1, -2].into()),
        ("nested", vec![Array::F32(vec![0.5]), Array::Bool(vec![true, false])].into()),
    ];
    for (key, value) in expected {
        assert_eq!(model.metadata(key), Some(&value), "{key}");
    }
    // One tensor of two one-block rows for each type, named after it and filled with its id.
    assert_eq!(model.tensors().len(), 33);
    for info in model.tensors() {
        assert_eq!(info.element_type().to_string(), info.name());
        assert_eq!(info.shape()[0], 2);
        let stated = model.metadata(&format!("size.{}", info.name())).and_then(Value::as_u64).unwrap();
        assert_eq!(all_rows(&model, info.name()), vec![info.element_type().ggml_id().unwrap() as u8; stated as usize]);
    }
}

#[test]
fn rows_count_through_all_leading_axes_and_are_borrowed() {
    let model = Model::from_bytes(small_gguf()).unwrap();
    assert_eq!(names(&model), ["experts.weight", "experts.scale", "future", "norm.weight"]);
    let tensor = model.tensor("experts.weight").unwrap();
    assert_eq!((tensor.info().shape(), tensor.info().size_in_bytes()), (&[2, 3, 64][..], 216));
    assert!(matches!(tensor.rows(2..5), Ok(Cow::Borrowed(bytes)) if *bytes == pattern(1, 216)[72..180]));
    assert!(tensor.rows(6..6).unwrap().is_empty());
    assert_refused(tensor.rows(5..7), "rows 5..7 are not within the 6 rows of tensor 'experts.weight'");
    assert_refused(tensor.rows(std::ops::Range { start: 3, end: 2 }), "rows 3..2");
}

#[test]
fn version_2() {
    let mut file = small_gguf();
    file[4] = 2;
    assert_eq!(all_rows(&Model::from_bytes(file).unwrap(), "norm.weight"), pattern(3, 32));
}

#[test]
fn any_alignment() {
    for alignment in [1u32, 8, 16, 24, 64, 4096] {
        let mut writer = GgufWriter::new();
        writer.metadata("general.alignment", alignment);
        writer.tensor("a", ElementType::MXFP4, &[32]).tensor("b", ElementType::IQ4_NL, &[32]);
        let file = writer.to_bytes(&[&pattern(1, 17), &pattern(2, 18)]).unwrap();
        let stride = 18usize.next_multiple_of(alignment as usize);
        assert_eq!((file.len() % alignment as usize, &file[file.len() - stride..][..18]), (0, &pattern(2, 18)[..]));
        let model = Model::from_bytes(file).unwrap();
        assert_eq!((all_rows(&model, "a"), all_rows(&model, "b")), (pattern(1, 17), pattern(2, 18)));
    }
}

#[test]
fn an_unknown_type_is_listed_and_an_error_only_on_use() {
    let model = Model::from_bytes(small_gguf()).unwrap();
    let info = model.info("future").unwrap();
    assert_eq!((info.element_type().ggml_id(), info.element_type().to_string()), (Some(99), "type 99".to_owned()));
    assert_eq!(info.size_in_bytes(), 32);
    assert!(matches!(info.refusal(), Some(ErrorKind::UnknownType { .. })));
    assert_refused(model.tensor("future"), "tensor 'future' has the unknown type id 99");
    assert_eq!(all_rows(&model, "norm.weight"), pattern(3, 32));
}

#[test]
fn a_partial_block_is_an_error_only_on_use() {
    let model = open(GgufWriter::new().tensor_of_size("x", ElementType::IQ2_XXS, &[2, 128], 66), &[&[0; 66]]);
    assert_refused(model.tensor("x"), "rows of 128 weights are not a whole number of IQ2_XXS blocks of 256");
}

#[test]
fn empty_tensors_and_scalars() {
    let mut writer = GgufWriter::new();
    writer.tensor("no rows", ElementType::IQ4_NL, &[0, 32]).tensor("scalar", ElementType::F32, &[]);
    let model = open(writer.tensor("empty rows", ElementType::IQ4_NL, &[3, 0]), &[&f32_bytes(&[1.5])]);
    assert_eq!((all_rows(&model, "no rows"), all_rows(&model, "empty rows")), (vec![], vec![]));
    assert_eq!(all_rows(&model, "scalar"), f32_bytes(&[1.5]));
}

#[test]
fn a_file_without_data_may_end_before_its_padding() {
    let mut file = GgufWriter::new().to_bytes(&[]).unwrap();
    file.truncate(24);
    assert_refused(Model::from_bytes(file).unwrap().tensor("x"), "no tensor is named 'x'; the model has none");
}

#[test]
fn strings_with_nul_or_invalid_utf8_and_keys_with_hyphens() {
    let mut writer = GgufWriter::new();
    writer.metadata("command-r.name", "a\0b").metadata("tokens", vec![Text::from(&b"\xF0\x9F"[..])]);
    writer.tensor("first?", ElementType::I8, &[1]).tensor("first!", ElementType::I8, &[1]);
    let mut file = writer.to_bytes(&[&[1], &[2]]).unwrap();
    patch_after(&mut file, "first", 0, b"\xFF");
    let model = Model::from_bytes(file).unwrap();

    assert_eq!(model.metadata("command-r.name").and_then(Value::as_str), Some("a\0b"));
    let token = &model.metadata("tokens").and_then(Value::as_strings).unwrap()[0];
    assert_eq!((token.as_bytes(), &*token.to_str()), (&b"\xF0\x9F"[..], "\u{FFFD}"));
    assert_eq!(names(&model), [r"first\xff", "first!"]);
    assert_eq!(all_rows(&model, r"first\xff"), [1]);
}

#[test]
fn numbers_are_read_whatever_their_width() {
    assert_eq!([Value::U8(7), Value::I32(7), Value::U64(7)].map(|value| value.as_u64()), [Some(7); 3]);
    assert_eq!((Value::I8(-1).as_u64(), Value::I8(-1).as_i64()), (None, Some(-1)));
    assert_eq!((Value::U64(u64::MAX).as_i64(), Value::F32(1.0).as_u64()), (None, None));
    assert_eq!((Value::U32(10_000).as_f32(), Value::F64(0.5).as_f32()), (Some(10_000.0), Some(0.5)));
}

#[test]
fn a_misspelt_name_gets_the_nearest_real_ones() {
    let mut writer = GgufWriter::new();
    for name in ["output.weight", "blk.1.ffn_down.weight", "blk.0.ffn_up.weight", "blk.0.ffn_down.weight", "blk.0.a"] {
        writer.tensor(name, ElementType::F32, &[0]);
    }
    let model = open(&writer, &[]);
    for wrong in ["blk.0.ffn_dwon.weight", "blk.0.ffn_down", "BLK.0.FFN_DOWN.WEIGHT", "blk.0.ffn_down.weight_packed"] {
        assert_refused(model.tensor(wrong), &format!("named '{wrong}'; nearest: 'blk.0.ffn_down.weight', '"));
    }
}

#[test]
fn text_from_a_file_stays_text() {
    let hostile = "a\n\x1b[2J\u{202e}\u{9b}é";
    let escaped = r"a\n\u{1b}[2J\u{202e}\u{9b}é";
    let model = open(GgufWriter::new().tensor_of_size(hostile, ElementType::UnknownId(4), &[0], 0), &[]);
    assert_refused(model.tensor(hostile), escaped);
    assert_refused(model.tensor("a"), escaped);
    assert_refused(Model::open(hostile), escaped);
    assert_eq!(Value::from(hostile).to_string(), format!("\"{escaped}\""));
    assert_eq!(format!("{:>4}|{:6}|", Escaped("\t"), ElementType::F16), r"  \t|F16   |");
}

#[test]
fn models_can_be_shared_between_threads() {
    fn shared<T: Send + Sync>(value: &T) -> &T {
        value
    }
    let model = Model::from_bytes(small_gguf()).unwrap();
    let tensor: Tensor = shared(&model).tensor("experts.weight").unwrap();
    let rows = std::thread::scope(|scope| scope.spawn(|| shared(&tensor).rows(0..6)).join().unwrap());
    assert_eq!(*rows.unwrap(), pattern(1, 216));
    assert!(shared(&GgufHeader::parse(&[], 0)).is_err());
}
