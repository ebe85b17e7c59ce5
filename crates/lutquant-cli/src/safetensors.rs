//! Plain arrays in safetensors files.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use half::{bf16, f16};
use lutquant::files::{ElementType, Model};

use crate::npy::Array;
use crate::output::Output;

/// Reads f16, bf16, f32 or f64.
pub fn read_floats(file: &Model, name: &str) -> Result<Array<f32>> {
    match file.tensor(name)?.info().element_type() {
        ElementType::F16 => read(file, name, |bytes| f16::from_le_bytes(bytes).to_f32()),
        ElementType::BF16 => read(file, name, |bytes| bf16::from_le_bytes(bytes).to_f32()),
        ElementType::F32 => read(file, name, f32::from_le_bytes),
        ElementType::F64 => read(file, name, |bytes| f64::from_le_bytes(bytes) as f32),
        other => bail!("{name} holds {other}, but must hold F16, BF16, F32 or F64"),
    }
}

/// Reads i32 or i64.
pub fn read_ids(file: &Model, name: &str) -> Result<Array<i64>> {
    match file.tensor(name)?.info().element_type() {
        ElementType::I32 => read(file, name, |bytes| i32::from_le_bytes(bytes).into()),
        ElementType::I64 => read(file, name, i64::from_le_bytes),
        other => bail!("{name} holds {other}, but must hold I32 or I64"),
    }
}

fn read<const BYTES: usize, T>(file: &Model, name: &str, decode: impl Fn([u8; BYTES]) -> T) -> Result<Array<T>> {
    let tensor = file.tensor(name)?;
    let shape = tensor.info().shape().iter().map(|&size| size.try_into()).collect::<Result<_, _>>()?;
    let bytes = tensor.rows(0..tensor.info().row_count())?;
    Ok(Array { shape, values: bytes.as_chunks().0.iter().copied().map(decode).collect() })
}

/// Writes the header for these arrays of f32, whose values the caller then writes in the same order.
pub fn create(path: &Path, inputs: &[PathBuf], arrays: &[(&str, &[usize])]) -> Result<Output> {
    let (mut entries, mut end) = (serde_json::Map::new(), 0);
    for &(name, shape) in arrays {
        let start = end;
        end += shape.iter().fold(4u64, |bytes, &size| bytes.saturating_mul(size as u64));
        entries
            .insert(name.into(), serde_json::json!({ "dtype": "F32", "shape": shape, "data_offsets": [start, end] }));
    }
    let mut header = serde_json::to_vec(&entries)?;
    header.resize(header.len().next_multiple_of(8), b' ');
    let mut output = Output::create(path, inputs)?;
    output.write(&[&(header.len() as u64).to_le_bytes()[..], &header].concat())?;
    Ok(output)
}
