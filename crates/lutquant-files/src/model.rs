use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::path::PathBuf;

use crate::catalog::Catalog;
use crate::safetensors::{self, Marks, convert};
use crate::sniff::{FileKind, not_a_model, sniff};
use crate::{Error, GgufHeader, Span, TensorInfo, Value, scale};

/// An open GGUF or safetensors model: one file, or all shards of one.
pub struct Model {
    pub(crate) catalog: Catalog,
    pub(crate) files: Vec<Box<dyn AsRef<[u8]> + Send + Sync>>,
    /// What the caller opened, for errors. It may be a folder.
    pub(crate) path: Option<PathBuf>,
    pub(crate) paths: Vec<PathBuf>,
}

impl Model {
    /// Maps a model into memory and reads its headers. Weights are not touched until they are used.
    ///
    /// `path` is a GGUF or safetensors file, any one shard, a safetensors index, or a folder that holds one model.
    /// Files are told apart by content. As with any mapped file, they must not be changed while the model is open.
    #[cfg(not(target_family = "wasm"))]
    pub fn open(path: impl AsRef<std::path::Path>) -> Result<Self, Error> {
        crate::disk::open(path.as_ref()).map_err(|error| error.at(path.as_ref()))
    }

    /// Reads a whole GGUF or safetensors file that is already in memory, without copying it.
    pub fn from_bytes(bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Result<Self, Error> {
        let file = bytes.as_ref();
        let catalog = match sniff(file)? {
            FileKind::Gguf => GgufHeader::join([GgufHeader::of_whole_file(file)?])?.catalog,
            FileKind::Safetensors => {
                let (stored, metadata) = safetensors::header(file, 0)?;
                let mut marks = Marks::default();
                marks.add(file, &stored, &metadata);
                safetensors::assemble(Catalog::new(stored, metadata)?, &marks)?
            }
            FileKind::Json => return Err(not_a_model("it is JSON; an index must be opened by its path").into()),
        };
        Ok(Self { catalog, files: vec![Box::new(bytes)], path: None, paths: Vec::new() })
    }

    /// Every file that the model was read from: all shards, and their index. Empty for [`Model::from_bytes`].
    #[doc(hidden)]
    pub fn paths(&self) -> &[PathBuf] {
        &self.paths
    }

    /// Every tensor in file order, including those that [`Model::tensor`] refuses.
    pub fn tensors(&self) -> impl ExactSizeIterator<Item = &TensorInfo> + Clone {
        self.catalog.tensors.iter()
    }

    /// The description of one tensor, if the model has it.
    pub fn info(&self, name: &str) -> Option<&TensorInfo> {
        self.catalog.get(name)
    }

    /// One tensor, with its scales. The error for an unknown name offers the nearest real ones.
    pub fn tensor(&self, name: &str) -> Result<Tensor<'_>, Error> {
        let tensor = self.catalog.usable(name).and_then(|info| {
            let scale_bytes = info.scale.as_ref().map_or(&[][..], |source| self.bytes(source.span));
            Ok(Tensor { model: self, info, scales: scale::multipliers(info, scale_bytes)? })
        });
        tensor.map_err(|kind| Error::from(kind).at(self.path.as_deref()))
    }

    /// A GGUF metadata value, or a string from a safetensors file's `__metadata__`.
    pub fn metadata(&self, key: &str) -> Option<&Value> {
        self.catalog.metadata.get(key)
    }

    /// All metadata, sorted by key.
    pub fn metadata_entries(&self) -> impl ExactSizeIterator<Item = (&str, &Value)> + Clone {
        self.catalog.metadata.iter().map(|(key, value)| (key.as_str(), value))
    }

    fn bytes(&self, span: Span) -> &[u8] {
        span.of((*self.files[span.file]).as_ref())
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model")
            .field("path", &self.path)
            .field("files", &self.files.len())
            .field("tensors", &self.catalog.tensors.len())
            .finish_non_exhaustive()
    }
}

/// A tensor of an open [`Model`].
#[derive(Clone, Debug)]
pub struct Tensor<'a> {
    model: &'a Model,
    info: &'a TensorInfo,
    scales: Vec<f32>,
}

impl<'a> Tensor<'a> {
    /// Its name, shape and type.
    pub fn info(&self) -> &'a TensorInfo {
        self.info
    }

    /// What the decoded blocks must be multiplied by: nothing, one number for the tensor, or one for each expert.
    pub fn scales(&self) -> &[f32] {
        &self.scales
    }

    /// These rows, counted through all axes but the last, as GGUF blocks with no particular alignment.
    ///
    /// The bytes are borrowed from the file, except for safetensors FP4, which is converted on each call. Ask for a
    /// large tensor in pieces to bound the memory that this takes.
    pub fn rows(&self, rows: Range<u64>) -> Result<Cow<'a, [u8]>, Error> {
        let Self { model, info, .. } = *self;
        let blocks = info.rows_of(info.data, &rows).and_then(|data| match info.group_scales {
            None => Ok(Cow::Borrowed(model.bytes(data))),
            Some(groups) => {
                convert::blocks(info, &groups, &rows, model.bytes(info.data), model.bytes(groups.span)).map(Cow::Owned)
            }
        });
        blocks.map_err(|kind| Error::from(kind).at(model.path.as_deref()))
    }
}
