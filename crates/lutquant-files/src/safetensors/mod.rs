//! The safetensors container.
//!
//! The `safetensors` crate is not used because it refuses a whole file for one dtype that it does not know, counts in
//! `usize`, and does not say how much of a truncated file is missing.

mod assemble;
mod comfy;
pub(crate) mod convert;
mod gather;
pub(crate) mod json;
mod layout;
mod recognise;

use serde_json::value::RawValue;

pub(crate) use self::assemble::assemble;
pub(crate) use self::comfy::Marks;
pub(crate) use self::gather::GroupScales;
use crate::catalog::{Metadata, add_metadata};
use crate::error::malformed;
use crate::info::check_placement;
use crate::{ElementType, ErrorKind, Span, TensorInfo, Value, limits};

const LENGTH_BYTES: usize = size_of::<u64>();

/// The tensors of one file as they are stored, in the order of their data. `index` becomes their [`Span::file`].
pub(crate) fn header(file: &[u8], index: usize) -> Result<(Vec<TensorInfo>, Metadata), ErrorKind> {
    let actual = file.len() as u64;
    let truncated = |needed: usize| ErrorKind::Truncated { what: "its header", needed: needed as u64, actual };
    let length = u64::from_le_bytes(*file.first_chunk().ok_or(truncated(LENGTH_BYTES))?);
    let data_start = LENGTH_BYTES + limits::JSON_BYTES.check(length)?;
    let json = file.get(LENGTH_BYTES..data_start).ok_or(truncated(data_start))?;

    let (mut tensors, mut metadata) = (Vec::new(), Metadata::new());
    json::for_each_member(json, "the safetensors header", |name, value| {
        if name == "__metadata__" {
            return read_metadata(value, &mut metadata);
        }
        limits::TENSORS.check(tensors.len() as u64 + 1)?;
        tensors.push(descriptor(name, value, index, data_start as u64)?);
        Ok(())
    })?;
    tensors.sort_by_key(|tensor| tensor.data);
    check_placement(tensors.iter(), actual)?;
    Ok((tensors, metadata))
}

fn read_metadata(object: &RawValue, metadata: &mut Metadata) -> Result<(), ErrorKind> {
    if object.get() == "null" {
        return Ok(());
    }
    json::for_each_member(object.get().as_bytes(), "__metadata__", |key, value| {
        // The format allows only strings. Anything else is kept as its JSON.
        let text = json::string(value).unwrap_or_else(|| value.get().to_owned());
        add_metadata(metadata, key, Value::from(text.as_str()))
    })
}

fn descriptor(name: String, object: &RawValue, file: usize, data_start: u64) -> Result<TensorInfo, ErrorKind> {
    let (mut dtype, mut shape, mut offsets) = (None, None, None);
    json::for_each_member(object.get().as_bytes(), format_args!("tensor '{name}'"), |field, value| {
        match field.as_str() {
            "dtype" => dtype = json::string(value),
            "data_offsets" => offsets = serde_json::from_str::<[u64; 2]>(value.get()).ok(),
            "shape" => {
                limits::RANK.check(value.get().split(',').count() as u64)?;
                shape = serde_json::from_str::<Vec<u64>>(value.get()).ok();
            }
            _ => {}
        }
        Ok(())
    })?;
    let invalid = |field| malformed!("tensor '{name}' has no valid {field}");
    let dtype = dtype.ok_or_else(|| invalid("dtype"))?;
    limits::NAME_BYTES.check(dtype.len() as u64)?;
    let shape = shape.ok_or_else(|| invalid("shape"))?;
    let [start, end] = offsets.ok_or_else(|| invalid("data_offsets"))?;
    if start > end || end.checked_add(data_start).is_none() {
        return Err(malformed!("tensor '{name}' has the impossible data_offsets [{start}, {end}]"));
    }

    let data = Span { file, start: data_start + start, end: data_start + end };
    let mut tensor = TensorInfo::new(name, shape, ElementType::from_dtype(&dtype), data)?;
    if tensor.element_type == ElementType::UnknownDtype {
        tensor.refuse_type(dtype);
    } else if tensor.refusal.is_none() && tensor.element_type.size_in_bytes(tensor.weight_count()) != Some(data.len()) {
        return Err(malformed!("tensor {} cannot take the {} bytes of its data_offsets", tensor.summary(), data.len()));
    }
    Ok(tensor)
}
