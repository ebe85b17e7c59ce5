//! Writes GGUF files for tests and benchmarks. This is not part of the stable API.
//!
//! ```
//! use lutquant_files::{ElementType, Model, write::GgufWriter};
//!
//! let file = GgufWriter::new()
//!     .metadata("general.name", "tiny")
//!     .tensor("x.weight", ElementType::MXFP4, &[2, 32])
//!     .to_bytes(&[&[0x22; 34]])?;
//! assert_eq!(*Model::from_bytes(file)?.tensor("x.weight")?.rows(1..2)?, [0x22; 17]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use std::io::{self, Read, Write};

use crate::sniff::GGUF_MAGIC;
use crate::{Array, ElementType, Value};

/// Collects a header. It writes what it is told, repeated names included, so that tests can make bad files.
#[derive(Clone, Debug, Default)]
pub struct GgufWriter {
    metadata: Vec<(String, Value)>,
    tensors: Vec<Descriptor>,
}

#[derive(Clone, Debug)]
struct Descriptor {
    name: String,
    element_type: ElementType,
    shape: Vec<u64>,
    size: Option<u64>,
}

impl GgufWriter {
    /// Starts a version 3 file with no metadata and no tensors.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a metadata entry. `general.alignment` takes effect.
    pub fn metadata(&mut self, key: &str, value: impl Into<Value>) -> &mut Self {
        self.metadata.push((key.to_owned(), value.into()));
        self
    }

    /// Declares the next tensor. `shape` is slowest axis first.
    pub fn tensor(&mut self, name: &str, element_type: ElementType, shape: &[u64]) -> &mut Self {
        let weights = shape.iter().try_fold(1u64, |product, &axis| product.checked_mul(axis));
        let size = weights.and_then(|weights| element_type.size_in_bytes(weights));
        self.tensors.push(Descriptor { name: name.to_owned(), element_type, shape: shape.to_vec(), size });
        self
    }

    /// Declares a tensor whose size does not follow from its type and shape.
    pub fn tensor_of_size(&mut self, name: &str, element_type: ElementType, shape: &[u64], size: u64) -> &mut Self {
        self.tensors.push(Descriptor { name: name.to_owned(), element_type, shape: shape.to_vec(), size: Some(size) });
        self
    }

    /// The whole file, given each tensor's bytes in order.
    pub fn to_bytes(&self, tensors: &[&[u8]]) -> io::Result<Vec<u8>> {
        let mut data = self.write_header(Vec::new())?;
        tensors.iter().try_for_each(|bytes| data.write_all(bytes))?;
        data.finish()
    }

    /// Writes the header, and returns the writer for the tensors' bytes.
    pub fn write_header<W: Write>(&self, mut out: W) -> io::Result<DataWriter<W>> {
        let stated = self.metadata.iter().find(|(key, _)| key == "general.alignment").map(|(_, value)| value);
        let alignment = super::parse::alignment(stated).map_err(io::Error::other)?;

        let mut header = GGUF_MAGIC.to_vec();
        header.extend(3u32.to_le_bytes());
        header.extend((self.tensors.len() as u64).to_le_bytes());
        header.extend((self.metadata.len() as u64).to_le_bytes());
        for (key, value) in &self.metadata {
            put_string(&mut header, key.as_bytes());
            put_value(&mut header, value);
        }
        let (mut offset, mut sizes) = (0u64, Vec::new());
        for Descriptor { name, element_type, shape, size } in &self.tensors {
            let (Some(id), Some(size)) = (element_type.ggml_id(), *size) else {
                return Err(io::Error::other(format!("GGUF cannot hold {name:?} as {element_type} {shape:?}")));
            };
            put_string(&mut header, name.as_bytes());
            header.extend((shape.len() as u32).to_le_bytes());
            header.extend(shape.iter().rev().flat_map(|axis| axis.to_le_bytes()));
            header.extend(id.to_le_bytes());
            header.extend(offset.to_le_bytes());
            offset += size.next_multiple_of(alignment);
            sizes.extend((size > 0).then_some(size));
        }
        header.resize(header.len().next_multiple_of(alignment as usize), 0);
        out.write_all(&header)?;
        sizes.reverse();
        Ok(DataWriter { out, alignment, sizes, written: 0 })
    }
}

/// Takes the tensors' bytes in order, in pieces of any size, and puts the padding between them.
#[derive(Debug)]
pub struct DataWriter<W> {
    out: W,
    alignment: u64,
    /// Of the tensors still to be finished; the current one is last.
    sizes: Vec<u64>,
    written: u64,
}

impl<W: Write> DataWriter<W> {
    /// Checks that every tensor is complete, flushes, and gives the output back.
    pub fn finish(mut self) -> io::Result<W> {
        match self.sizes.iter().sum::<u64>() - self.written {
            0 => self.out.flush().map(|()| self.out),
            missing => Err(io::Error::other(format!("{missing} bytes of the declared tensors were not written"))),
        }
    }

    /// Gives the output back as it is, for a caller that leaves the data as a hole in a sparse file.
    pub fn into_inner(self) -> W {
        self.out
    }
}

impl<W: Write> Write for DataWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Some(&size) = self.sizes.last() else {
            return Err(io::Error::other(format!("{} bytes are beyond the declared tensors", bytes.len())));
        };
        let taken = self.out.write(&bytes[..(size - self.written).min(bytes.len() as u64) as usize])?;
        self.written += taken as u64;
        if self.written == size {
            io::copy(&mut io::repeat(0).take(size.next_multiple_of(self.alignment) - size), &mut self.out)?;
            self.sizes.pop();
            self.written = 0;
        }
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

fn put_string(out: &mut Vec<u8>, bytes: &[u8]) {
    out.extend((bytes.len() as u64).to_le_bytes());
    out.extend(bytes);
}

/// Defines the two functions that write a value or an array, each led by its type id.
macro_rules! value_writers {
    ($($id:literal $variant:ident($item:ident) => $put:expr,)*) => {
        fn put_value(out: &mut Vec<u8>, value: &Value) {
            match value {
                $(Value::$variant($item) => {
                    out.extend(u32::to_le_bytes($id));
                    $put(out);
                })*
            }
        }

        fn put_array(out: &mut Vec<u8>, array: &Array) {
            match array {
                $(Array::$variant(items) => {
                    out.extend(u32::to_le_bytes($id));
                    out.extend((items.len() as u64).to_le_bytes());
                    items.iter().for_each(|$item| $put(&mut *out));
                })*
            }
        }
    };
}

fn put<const SIZE: usize>(bytes: [u8; SIZE]) -> impl Fn(&mut Vec<u8>) {
    move |out| out.extend(bytes)
}

value_writers! {
    0 U8(number) => put(number.to_le_bytes()),
    1 I8(number) => put(number.to_le_bytes()),
    2 U16(number) => put(number.to_le_bytes()),
    3 I16(number) => put(number.to_le_bytes()),
    4 U32(number) => put(number.to_le_bytes()),
    5 I32(number) => put(number.to_le_bytes()),
    6 F32(number) => put(number.to_le_bytes()),
    7 Bool(truth) => put([u8::from(*truth)]),
    8 String(text) => |out| put_string(out, text.as_bytes()),
    9 Array(array) => |out| put_array(out, array),
    10 U64(number) => put(number.to_le_bytes()),
    11 I64(number) => put(number.to_le_bytes()),
    12 F64(number) => put(number.to_le_bytes()),
}
