use std::fmt::Debug;

use lutquant_files::write::GgufWriter;
use lutquant_files::{Array, ElementType, Error, Model, Text};

/// Bytes that differ from their neighbours and from those of another seed.
pub fn pattern(seed: u8, length: usize) -> Vec<u8> {
    (0..length).map(|index| (index * 37 + index / 7 + usize::from(seed) * 101) as u8).collect()
}

/// Bytes with no short period, which could hide a wrong stride.
pub fn noise(seed: u8) -> impl FnMut() -> u8 {
    let mut state = u32::from(seed);
    move || {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        (state >> 24) as u8
    }
}

pub fn f32_bytes(values: &[f32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

/// A GGUF file with a little of everything. Its last tensor ends where the file does.
pub fn small_gguf() -> Vec<u8> {
    GgufWriter::new()
        .metadata("general.alignment", 32u32)
        .metadata("tokens", vec![Text::from("a"), Text::from("bc")])
        .metadata("nested", vec![Array::I32(vec![-1, 2]), Array::Bool(vec![true])])
        .tensor("experts.weight", ElementType::NVFP4, &[2, 3, 64])
        .tensor("experts.scale", ElementType::F32, &[2])
        .tensor_of_size("future", ElementType::UnknownId(99), &[5], 7)
        .tensor("norm.weight", ElementType::F32, &[8])
        .to_bytes(&[&pattern(1, 216), &f32_bytes(&[0.25, 2.0]), &pattern(2, 7), &pattern(3, 32)])
        .unwrap()
}

/// A GGUF tensor: name, type, shape, and the bytes that it takes in the file.
pub type Placed<'a> = (&'a str, ElementType, &'a [u64], u64);

/// Adds these tensors to `writer`'s file. Their bytes are the F32 0.25 over and over.
pub fn gguf_of(writer: &mut GgufWriter, tensors: &[Placed]) -> Vec<u8> {
    let mut data = Vec::new();
    for &(name, element_type, shape, size) in tensors {
        writer.tensor_of_size(name, element_type, shape, size);
        data.extend(0.25f32.to_le_bytes().into_iter().cycle().take(size as usize));
    }
    writer.to_bytes(&[&data]).unwrap()
}

pub fn open_gguf(tensors: &[Placed]) -> Result<Model, Error> {
    Model::from_bytes(gguf_of(&mut GgufWriter::new(), tensors))
}

/// Each list of tensors as one shard of a model.
pub fn gguf_shards_of<const COUNT: usize>(shards: [&[Placed]; COUNT]) -> [Vec<u8>; COUNT] {
    std::array::from_fn(|number| {
        let mut writer = GgufWriter::new();
        gguf_of(writer.metadata("split.no", number as u16).metadata("split.count", COUNT as u16), shards[number])
    })
}

/// A safetensors tensor: name, dtype, shape and bytes.
pub type Stored = (&'static str, &'static str, Vec<u64>, Vec<u8>);

/// A tensor of a one-byte dtype, with every byte `byte`.
pub fn filled(name: &'static str, dtype: &'static str, shape: &[u64], byte: u8) -> Stored {
    (name, dtype, shape.to_vec(), vec![byte; shape.iter().product::<u64>() as usize])
}

pub fn floats(name: &'static str, shape: &[u64], values: &[f32]) -> Stored {
    (name, "F32", shape.to_vec(), f32_bytes(values))
}

pub fn safetensors(tensors: &[Stored]) -> Vec<u8> {
    safetensors_with(None, tensors)
}

/// The same with ComfyUI's list of marks in the metadata.
pub fn safetensors_with(list: Option<&str>, tensors: &[Stored]) -> Vec<u8> {
    let metadata = list.map(|list| serde_json::json!({ "_quantization_metadata": list }));
    let (mut members, mut data) = (Vec::new(), Vec::new());
    members.extend(metadata.map(|metadata| format!(r#""__metadata__":{metadata}"#)));
    for (name, dtype, shape, bytes) in tensors {
        let offsets = [data.len(), data.len() + bytes.len()];
        members.push(format!(r#""{name}":{{"dtype":"{dtype}","shape":{shape:?},"data_offsets":{offsets:?}}}"#));
        data.extend(bytes);
    }
    with_header(&format!("{{{}}}", members.join(",")), &data)
}

pub fn with_header(json: &str, data: &[u8]) -> Vec<u8> {
    [&(json.len() as u64).to_le_bytes(), json.as_bytes(), data].concat()
}

/// One weight in each of five FP4 layouts.
pub fn five_fp4_layouts() -> Vec<Stored> {
    vec![
        filled("a_blocks", "U8", &[2, 1, 2, 16], 0x22),
        filled("a_scales", "U8", &[2, 1, 2], 127),
        filled("b.blocks", "U8", &[1, 2, 1, 16], 0x22),
        filled("b.scales", "U8", &[1, 2, 1], 127),
        filled("c.weight_packed", "U8", &[2, 32], 0x22),
        filled("c.weight_scale", "U8", &[2, 2], 127),
        filled("d.weight_packed", "U8", &[2, 32], 0x22),
        filled("d.weight_scale", "F8_E4M3", &[2, 4], 0x38),
        floats("d.weight_global_scale", &[1], &[4.0]),
        filled("e.weight", "U8", &[2, 32], 0x22),
        filled("e.weight_scale", "F8_E4M3", &[2, 4], 0x38),
        floats("e.weight_scale_2", &[], &[0.25]),
    ]
}

pub fn names(model: &Model) -> Vec<&str> {
    model.tensors().map(|info| info.name()).collect()
}

pub fn all_rows(model: &Model, name: &str) -> Vec<u8> {
    let tensor = model.tensor(name).unwrap();
    tensor.rows(0..tensor.info().row_count()).unwrap().into_owned()
}

/// Overwrites the bytes that lie `skip` beyond the first `marker`.
pub fn patch_after(file: &mut [u8], marker: &str, skip: usize, bytes: &[u8]) {
    let found = file.windows(marker.len()).position(|window| window == marker.as_bytes()).unwrap();
    file[found + marker.len() + skip..][..bytes.len()].copy_from_slice(bytes);
}

#[track_caller]
pub fn assert_refused(result: Result<impl Debug, Error>, words: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(words), "{message:?} lacks {words:?}");
}
