//! The grammar of a GGUF header.

use super::block_size::{self, Misfit};
use super::cursor::{Cursor, Stop};
use crate::catalog::{Catalog, Metadata, add_metadata};
use crate::error::malformed;
use crate::info::check_placement;
use crate::sniff::{FileKind, GGUF_MAGIC, SNIFFED_BYTES, not_a_model, sniff};
use crate::{Array, ElementType, ErrorKind, Span, TensorInfo, Value, limits};

/// An empty name, a rank, a type and an offset.
const SMALLEST_DESCRIPTOR: u64 = 8 + 4 + 4 + 8;
/// An empty key, a type and a byte.
const SMALLEST_ENTRY: u64 = 8 + 4 + 1;
const SMALLEST_STRING: u64 = 8;
const SMALLEST_ARRAY: u64 = 4 + 8;

pub(super) fn header(prefix: &[u8], file_length: u64) -> Result<(Catalog, Vec<Misfit>), Stop> {
    let cursor = &mut Cursor::new(prefix, file_length);
    match sniff(cursor.peek(file_length.min(SNIFFED_BYTES as u64))?)? {
        FileKind::Gguf => cursor.bytes(GGUF_MAGIC.len())?,
        FileKind::Safetensors => return Err(malformed!("this is a safetensors file, where GGUF is needed").into()),
        FileKind::Json => return Err(not_a_model("it is JSON").into()),
    };
    match cursor.number(u32::from_le_bytes)? {
        2 | 3 => {}
        version if (1..=0xFFFF).contains(&version.swap_bytes()) => return Err(ErrorKind::BigEndian.into()),
        version => return Err(ErrorKind::UnsupportedVersion { version }.into()),
    }
    let tensor_count = cursor.count(&limits::TENSORS, SMALLEST_DESCRIPTOR)?;
    let entry_count = cursor.count(&limits::METADATA_ENTRIES, SMALLEST_ENTRY)?;

    let mut metadata = Metadata::new();
    for _ in 0..entry_count {
        let key = cursor.name()?;
        let value = value(cursor, &key)?;
        add_metadata(&mut metadata, key, value)?;
    }
    let alignment = alignment(metadata.get("general.alignment"))?;
    let mut tensors = (0..tensor_count).map(|_| descriptor(cursor, alignment)).collect::<Result<Vec<_>, _>>()?;
    place(&mut tensors, cursor.position().next_multiple_of(alignment))?;
    let misfits = block_size::check(&tensors, alignment, file_length)?;
    check_placement(tensors.iter(), file_length)?;
    extend_unsized(&mut tensors, file_length);
    Ok((Catalog::new(tensors, metadata)?, misfits))
}

fn value(cursor: &mut Cursor, key: &str) -> Result<Value, Stop> {
    Ok(match cursor.number(u32::from_le_bytes)? {
        0 => Value::U8(cursor.number(u8::from_le_bytes)?),
        1 => Value::I8(cursor.number(i8::from_le_bytes)?),
        2 => Value::U16(cursor.number(u16::from_le_bytes)?),
        3 => Value::I16(cursor.number(i16::from_le_bytes)?),
        4 => Value::U32(cursor.number(u32::from_le_bytes)?),
        5 => Value::I32(cursor.number(i32::from_le_bytes)?),
        6 => Value::F32(cursor.number(f32::from_le_bytes)?),
        7 => Value::Bool(cursor.number(|[byte]| byte != 0)?),
        8 => Value::String(cursor.text()?),
        9 => Value::Array(array(cursor, key, 1)?),
        10 => Value::U64(cursor.number(u64::from_le_bytes)?),
        11 => Value::I64(cursor.number(i64::from_le_bytes)?),
        12 => Value::F64(cursor.number(f64::from_le_bytes)?),
        id => return Err(malformed!("metadata '{key}' has the unknown value type {id}").into()),
    })
}

fn array(cursor: &mut Cursor, key: &str, depth: u64) -> Result<Array, Stop> {
    limits::ARRAY_DEPTH.check(depth)?;
    Ok(match cursor.number(u32::from_le_bytes)? {
        0 => Array::U8(cursor.numbers(u8::from_le_bytes)?),
        1 => Array::I8(cursor.numbers(i8::from_le_bytes)?),
        2 => Array::U16(cursor.numbers(u16::from_le_bytes)?),
        3 => Array::I16(cursor.numbers(i16::from_le_bytes)?),
        4 => Array::U32(cursor.numbers(u32::from_le_bytes)?),
        5 => Array::I32(cursor.numbers(i32::from_le_bytes)?),
        6 => Array::F32(cursor.numbers(f32::from_le_bytes)?),
        7 => Array::Bool(cursor.numbers(|[byte]| byte != 0)?),
        8 => {
            let count = cursor.count(&limits::ARRAY_LENGTH, SMALLEST_STRING)?;
            Array::String((0..count).map(|_| cursor.text()).collect::<Result<_, _>>()?)
        }
        9 => {
            let count = cursor.count(&limits::ARRAY_LENGTH, SMALLEST_ARRAY)?;
            Array::Array((0..count).map(|_| array(cursor, key, depth + 1)).collect::<Result<_, _>>()?)
        }
        10 => Array::U64(cursor.numbers(u64::from_le_bytes)?),
        11 => Array::I64(cursor.numbers(i64::from_le_bytes)?),
        12 => Array::F64(cursor.numbers(f64::from_le_bytes)?),
        id => return Err(malformed!("metadata '{key}' has items of the unknown value type {id}").into()),
    })
}

/// The format asks for a multiple of 8 and ggml's reader for a power of two, so either is accepted.
pub(super) fn alignment(stated: Option<&Value>) -> Result<u64, ErrorKind> {
    let Some(stated) = stated else { return Ok(32) };
    match stated.as_u64() {
        Some(bytes @ 1..=0xFFFF_FFFF) if bytes.is_power_of_two() || bytes.is_multiple_of(8) => Ok(bytes),
        _ => Err(malformed!("general.alignment is {stated}, not a 32-bit power of two or multiple of 8")),
    }
}

/// Leaves the tensor's span empty, and counted from the data section, for [`place`] to finish.
fn descriptor(cursor: &mut Cursor, alignment: u64) -> Result<TensorInfo, Stop> {
    let name = cursor.name()?;
    let rank = limits::RANK.check(cursor.number(u32::from_le_bytes)?.into())?;
    let shape = cursor.bytes(8 * rank)?.as_chunks().0.iter().rev().copied().map(u64::from_le_bytes).collect();
    let element_type = ElementType::from_ggml_id(cursor.number(u32::from_le_bytes)?);
    let offset = cursor.number(u64::from_le_bytes)?;
    if !offset.is_multiple_of(alignment) {
        return Err(
            malformed!("tensor '{name}' has offset {offset}, not a multiple of the alignment {alignment}").into()
        );
    }
    let mut tensor = TensorInfo::new(name, shape, element_type, Span { file: 0, start: offset, end: offset })?;
    if let ElementType::UnknownId(id) = element_type {
        tensor.refuse_type(format!("id {id}"));
    }
    Ok(tensor)
}

/// Gives each tensor its bytes in the file.
fn place(tensors: &mut [TensorInfo], data_start: u64) -> Result<(), ErrorKind> {
    for tensor in tensors.iter_mut() {
        // A tensor of unknown size has at least its first byte in the file.
        let size = match tensor.refusal {
            Some(_) => Some(is_unsized(tensor).into()),
            None => tensor.element_type.size_in_bytes(tensor.weight_count()),
        };
        let offset = tensor.data.start;
        let Some(end) = size.and_then(|size| data_start.checked_add(offset)?.checked_add(size)) else {
            let TensorInfo { name, shape, .. } = tensor;
            return Err(malformed!("tensor '{name}' of shape {shape:?} at offset {offset} would end beyond 2^64"));
        };
        tensor.data = Span { file: 0, start: data_start + offset, end };
    }
    Ok(())
}

fn is_unsized(tensor: &TensorInfo) -> bool {
    tensor.refusal.is_some() && tensor.weight_count() > 0
}

/// Gives each tensor of unknown size the room up to the next one.
fn extend_unsized(tensors: &mut [TensorInfo], file_length: u64) {
    let mut starts: Vec<u64> = tensors.iter().map(|tensor| tensor.data.start).collect();
    starts.sort_unstable();
    for tensor in tensors.iter_mut().filter(|tensor| is_unsized(tensor)) {
        let next = starts.get(starts.partition_point(|&start| start <= tensor.data.start));
        tensor.data.end = next.map_or(file_length, |&start| start.min(file_length));
    }
}
