//! The keys of a model or of one of its layers.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::rc::Rc;

use lutquant::files::Value;

use crate::error::{Result, malformed, unsupported};
use crate::file::Header;

/// Far above any real model's, and small enough that a product of two sizes cannot overflow a `u64`.
const MAX_SIZE: usize = 1 << 24;

/// Reads a model's keys and tensors under their short names, and notes which tensors have found a use.
#[derive(Clone)]
pub struct Reader<'a> {
    pub(super) header: Header<'a>,
    pub architecture: &'a str,
    pub layer: Option<usize>,
    /// The numbers in a token's residual.
    pub width: usize,
    /// Of every norm.
    pub epsilon: f32,
    /// The tensors that have been taken, and how many of their bytes are uploaded as matrices.
    pub(super) used: Rc<RefCell<HashMap<&'a str, u64>>>,
}

impl<'a> Reader<'a> {
    pub(super) fn new(header: Header<'a>, architecture: &'a str) -> Result<Self> {
        let file = Self { header, architecture, layer: None, width: 0, epsilon: 0.0, used: Rc::default() };
        let epsilon_key = "attention.layer_norm_rms_epsilon";
        let is_small = |epsilon: &f32| (0.0..=1.0).contains(epsilon);
        let epsilon = file.get(epsilon_key, "a number from 0 to 1", |value| value.as_f32().filter(is_small))?;
        let epsilon = epsilon.ok_or_else(|| Header::lacks(&file.key(epsilon_key)))?;
        Ok(Self { width: file.size("embedding_length")?, epsilon, ..file })
    }

    /// A reader for each of the file's blocks.
    pub fn layers(&self) -> Result<impl ExactSizeIterator<Item = Self> + use<'a>> {
        let file = self.clone();
        Ok((0..self.size("block_count")?).map(move |layer| Self { layer: Some(layer), ..file.clone() }))
    }

    pub fn index(&self) -> usize {
        self.layer.unwrap_or(0)
    }

    /// A key as the file spells it.
    pub fn key(&self, key: &str) -> String {
        format!("{}.{key}", self.architecture)
    }

    pub fn value(&self, key: &str) -> Option<&'a Value> {
        self.header.metadata(&self.key(key))
    }

    /// As [`Header::get`].
    pub fn get<T>(&self, key: &str, expected: &str, convert: impl FnOnce(&'a Value) -> Option<T>) -> Result<Option<T>> {
        self.header.get(&self.key(key), expected, convert)
    }

    pub fn size(&self, key: &str) -> Result<usize> {
        self.count_in(key, 1..=MAX_SIZE)?.ok_or_else(|| Header::lacks(&self.key(key)))
    }

    pub fn size_or(&self, key: &str, default: usize) -> Result<usize> {
        Ok(self.count_in(key, 1..=MAX_SIZE)?.unwrap_or(default))
    }

    /// A size that the kernels take up to `most` of.
    pub fn size_up_to(&self, key: &str, most: usize) -> Result<usize> {
        match self.size(key)? {
            size if size <= most => Ok(size),
            size => Err(unsupported(format!("{} = {size}", self.key(key)), format!("it can be at most {most}"))),
        }
    }

    /// A size that may be 0.
    pub fn count(&self, key: &str) -> Result<Option<usize>> {
        self.count_in(key, 0..=MAX_SIZE)
    }

    /// A size that must divide `whole`, which `of_whole` names.
    pub fn divisor(&self, key: &str, whole: usize, of_whole: &str) -> Result<usize> {
        match self.size(key)? {
            size if whole.is_multiple_of(size) => Ok(size),
            size => Err(malformed(format!("{} is {size}, but must divide the {whole} {of_whole}", self.key(key)))),
        }
    }

    /// A factor, for which 0 means the same as none.
    pub fn factor(&self, key: &str) -> Result<Option<f32>> {
        let is_factor = |factor: &f32| *factor == 0.0 || factor.is_normal() && *factor > 0.0;
        let factor = self.get(key, "a positive number", |value| value.as_f32().filter(is_factor))?;
        Ok(factor.filter(|&factor| factor != 0.0))
    }

    /// A key may hold a value for each layer.
    fn count_in(&self, key: &str, range: RangeInclusive<usize>) -> Result<Option<usize>> {
        self.get(key, &format!("a number from {} to {}", range.start(), range.end()), |value| {
            let count = match value.as_array() {
                Some(by_layer) => by_layer.get(self.index())?.as_u64(),
                None => value.as_u64(),
            };
            count?.try_into().ok().filter(|count| range.contains(count))
        })
    }
}
