//! Tensors that are known to be in the file, in the right shape and in a format that runs.

use std::ops::Range;

use lutquant::files::{self, TensorInfo};
use lutquant::{Descriptor, Format};

use super::Reader;
use crate::error::{Error, Result, malformed, unsupported};
use crate::file::Header;

/// A tensor that is decoded on the host: gains, a bias, or the like.
#[derive(Clone)]
pub struct Vector {
    pub name: String,
    pub descriptor: Descriptor,
}

/// Some of the rows of each matrix of a tensor, with their bias.
#[derive(Clone)]
pub struct Matrix {
    pub name: String,
    /// Of the whole tensor.
    pub descriptor: Descriptor,
    pub rows: Range<usize>,
    /// For all rows of the tensor.
    pub bias: Option<Vector>,
}

/// An RMS norm of the residual.
#[derive(Clone)]
pub struct Norm {
    pub gains: Vector,
    pub epsilon: f32,
}

impl Matrix {
    pub fn format(&self) -> Format {
        self.descriptor.format()
    }

    /// One half of a tensor that joins gate and up, say.
    pub fn only(&self, rows: Range<usize>) -> Self {
        Self { rows, ..self.clone() }
    }
}

/// Names are without their layer. Shapes are slowest first, and axes of length 1 do not count.
impl<'a> Reader<'a> {
    pub fn has(&self, name: &str) -> bool {
        self.header.info(&self.tensor_name(name)).is_some()
    }

    pub fn vector(&self, name: &str, shape: &[usize]) -> Result<Vector> {
        let (info, descriptor) = self.take(name, shape)?;
        Ok(Vector { name: info.name().into(), descriptor })
    }

    pub fn norm(&self, name: &str) -> Result<Norm> {
        Ok(Norm { gains: self.vector(&format!("{name}.weight"), &[self.width])?, epsilon: self.epsilon })
    }

    /// `NAME.weight`, and `NAME.bias` if the file has it.
    pub fn matrix(&self, name: &str, shape: &[usize]) -> Result<Matrix> {
        let (matrix, bias) = (self.unbiased_matrix(name, shape)?, format!("{name}.bias"));
        Ok(Matrix {
            bias: self.has(&bias).then(|| self.vector(&bias, &shape[..shape.len() - 1])).transpose()?,
            ..matrix
        })
    }

    pub(super) fn unbiased_matrix(&self, name: &str, shape: &[usize]) -> Result<Matrix> {
        let (info, descriptor) = self.take(&format!("{name}.weight"), shape)?;
        if info.row_length() != descriptor.row_length() as u64 {
            return Err(misshapen(info, shape));
        }
        self.used.borrow_mut().insert(info.name(), descriptor.size_in_bytes());
        Ok(Matrix { name: info.name().into(), rows: 0..descriptor.rows(), descriptor, bias: None })
    }

    pub(super) fn row_count(&self, name: &str) -> Result<usize> {
        let info = self.info(&format!("{name}.weight"))?;
        let count = info.row_count().try_into().ok().filter(|&count| count > 0);
        count.ok_or_else(|| malformed(format!("tensor {} has the impossible shape {:?}", info.name(), info.shape())))
    }

    /// Lets all of this layer's tensors go unused.
    pub fn skip_layer(&self) {
        let prefix = self.tensor_name("");
        let names = self.header.tensors().into_iter().map(TensorInfo::name).filter(|name| name.starts_with(&prefix));
        self.used.borrow_mut().extend(names.map(|name| (name, 0)));
    }

    pub(super) fn matrix_bytes(&self) -> u64 {
        self.used.borrow().values().sum()
    }

    fn take(&self, name: &str, shape: &[usize]) -> Result<(&'a TensorInfo, Descriptor)> {
        let info = self.info(name)?;
        let (name, actual) = (info.name(), info.shape());
        if let Some(refusal) = info.refusal() {
            return Err(files::Error::from(refusal.clone()).into());
        }
        let is_long = |size: &u64| *size != 1;
        if !actual.iter().copied().filter(is_long).eq(shape.iter().map(|&size| size as u64).filter(is_long)) {
            return Err(misshapen(info, shape));
        }
        let descriptor = Format::try_from(info.element_type()).and_then(|format| Descriptor::new(format, shape));
        let descriptor = descriptor.map_err(|error| unsupported(format!("tensor {name}"), error.to_string()))?;
        self.used.borrow_mut().insert(name, 0);
        Ok((info, descriptor))
    }

    fn info(&self, name: &str) -> Result<&'a TensorInfo> {
        let name = self.tensor_name(name);
        self.header.info(&name).ok_or_else(|| Header::lacks(&format!("tensor {name}")))
    }

    fn tensor_name(&self, name: &str) -> String {
        self.layer.map_or_else(|| name.into(), |layer| format!("blk.{layer}.{name}"))
    }
}

fn misshapen(info: &TensorInfo, shape: &[usize]) -> Error {
    malformed(format!("tensor {} has shape {:?}, but the model's sizes make that {shape:?}", info.name(), info.shape()))
}
