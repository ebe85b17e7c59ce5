//! The tensors of lutquant-files, as weights.

use lutquant_files::{ElementType, Escaped, Tensor, TensorInfo};

use super::matrix::Source;
use super::{AsMatrix, Descriptor, Matrix};
use crate::error::Result;
use crate::{Error, Format};

impl AsMatrix for Tensor<'_> {
    fn as_matrix(&self) -> Result<Matrix<'_>> {
        Ok(Matrix::of(Descriptor::of_tensor(self.info(), self.scales())?, Source::File(self)))
    }
}

impl Descriptor {
    /// Describes a tensor of a file, with the `scales` that the file gives it.
    pub fn of_tensor(info: &TensorInfo, scales: &[f32]) -> Result<Self> {
        let shape: Vec<usize> = info.shape().iter().map(|&size| size.try_into().unwrap_or(usize::MAX)).collect();
        let described =
            Format::try_from(info.element_type()).and_then(|format| Self::new(format, &shape)?.with_scales(scales));
        described.map_err(|cause| Error::Tensor { name: Escaped(info.name()).to_string(), cause: cause.into() })
    }
}

impl TryFrom<ElementType> for Format {
    type Error = Error;

    fn try_from(element: ElementType) -> Result<Self> {
        element
            .ggml_id()
            .and_then(Self::from_ggml_id)
            .ok_or_else(|| Error::UnsupportedFormat { name: element.to_string() })
    }
}
