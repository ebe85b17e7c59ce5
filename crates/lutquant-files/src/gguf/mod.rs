//! The GGUF container, read without I/O.

mod block_size;
mod cursor;
mod parse;
mod resolve;
#[cfg(feature = "write")]
pub mod write;

use std::ops::Range;

use self::block_size::Misfit;
use self::cursor::Stop;
use self::resolve::resolve;
use crate::catalog::{Catalog, Metadata};
use crate::error::malformed;
use crate::{Error, ErrorKind, Span, TensorInfo, Value, limits, scale};

/// The header of a GGUF file that the caller reads in pieces, as a browser must.
///
/// ```no_run
/// use lutquant_files::{GgufHeader, Parsed};
///
/// # async fn read(bytes: std::ops::Range<u64>) -> Vec<u8> { Vec::new() }
/// # async fn load(file_length: u64) -> Result<(), lutquant_files::Error> {
/// let mut prefix = Vec::new();
/// let header = loop {
///     match GgufHeader::parse(&prefix, file_length)? {
///         Parsed::Header(header) => break header,
///         Parsed::NeedPrefix(length) => prefix.extend(read(prefix.len() as u64..length).await),
///     }
/// };
///
/// let pending = header.tensor("blk.0.ffn_down.weight")?;
/// let scale_bytes = match pending.scale_span() {
///     Some(span) => read(span.range()).await,
///     None => Vec::new(),
/// };
/// let tensor = pending.with_scales(&scale_bytes)?;
/// let blocks = read(tensor.rows(0..64)?.range()).await;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct GgufHeader {
    pub(crate) catalog: Catalog,
    /// Set until the header is joined with those of the other shards.
    pub(crate) shard: Option<Shard>,
    /// What a shard shows about a type holds for the other shards too, so it is kept until they are joined.
    misfits: Vec<Misfit>,
}

/// The outcome of [`GgufHeader::parse`].
#[derive(Clone, Debug)]
pub enum Parsed {
    /// The prefix held the whole header.
    Header(GgufHeader),
    /// Try again with at least this many of the file's first bytes. It is never more than the file has.
    NeedPrefix(u64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Shard {
    /// From 0.
    pub(crate) index: usize,
    pub(crate) count: usize,
}

impl GgufHeader {
    /// Parses the first bytes of a file that has `file_length` in all. `prefix` may be empty.
    ///
    /// Each request for more at least doubles the prefix, so all attempts together take time in proportion to the
    /// header.
    pub fn parse(prefix: &[u8], file_length: u64) -> Result<Parsed, Error> {
        const FIRST_REQUEST: u64 = 64 << 10;

        match Self::read(prefix, file_length) {
            Ok(header) => Ok(Parsed::Header(header)),
            Err(Stop::Refuse(kind)) => Err(kind.into()),
            Err(Stop::Need(needed)) => {
                let request = needed.max(2 * prefix.len() as u64).max(FIRST_REQUEST);
                Ok(Parsed::NeedPrefix(request.min(limits::GGUF_HEADER_BYTES.most).min(file_length)))
            }
        }
    }

    /// Joins the headers of all shards of a model, given in any order. [`Span::file`] counts in that order.
    ///
    /// A shard's tensors can be used only after this, because their scales may lie in another shard.
    pub fn join(headers: impl IntoIterator<Item = Self>) -> Result<Self, Error> {
        let mut headers: Vec<_> = headers.into_iter().enumerate().collect();
        if headers.len() == 1 && headers[0].1.shard.is_none() {
            return Ok(headers.remove(0).1);
        }
        headers.sort_by_key(|(_, header)| header.shard.map(|shard| shard.index));
        check_complete(&headers.iter().map(|(_, header)| header.shard).collect::<Vec<_>>())?;

        let (mut tensors, mut metadata, mut misfits) = (Vec::new(), Metadata::new(), Vec::new());
        for (file, header) in headers {
            let in_file = |tensor: TensorInfo| TensorInfo { data: Span { file, ..tensor.data }, ..tensor };
            tensors.extend(header.catalog.tensors.into_iter().map(in_file));
            misfits.extend(header.misfits);
            for (key, value) in header.catalog.metadata {
                metadata.entry(key).or_insert(value);
            }
        }
        let stated = metadata.get("split.tensors.count").and_then(Value::as_u64);
        if let Some(stated) = stated.filter(|&stated| stated != tensors.len() as u64) {
            return Err(malformed!("the shards hold {} tensors, but should hold {stated}", tensors.len()).into());
        }
        Ok(Self { catalog: resolve(Catalog::new(tensors, metadata)?, &misfits), shard: None, misfits })
    }

    /// How many files the model has, if this is one of them and must be [joined](Self::join) with the others.
    pub fn shard_count(&self) -> Option<usize> {
        self.shard.map(|shard| shard.count)
    }

    /// Every tensor in file order, including those that [`GgufHeader::tensor`] refuses.
    pub fn tensors(&self) -> impl ExactSizeIterator<Item = &TensorInfo> + Clone {
        self.catalog.tensors.iter()
    }

    /// The description of one tensor, if the model has it.
    pub fn info(&self, name: &str) -> Option<&TensorInfo> {
        self.catalog.get(name)
    }

    /// Starts on one tensor. The error for an unknown name offers the nearest real ones.
    pub fn tensor(&self, name: &str) -> Result<PendingTensor<'_>, Error> {
        if self.shard.is_some() {
            check_complete(&[self.shard])?;
        }
        Ok(PendingTensor { info: self.catalog.usable(name)? })
    }

    /// One metadata value.
    pub fn metadata(&self, key: &str) -> Option<&Value> {
        self.catalog.metadata.get(key)
    }

    /// All metadata, sorted by key.
    pub fn metadata_entries(&self) -> impl ExactSizeIterator<Item = (&str, &Value)> + Clone {
        self.catalog.metadata.iter().map(|(key, value)| (key.as_str(), value))
    }

    pub(crate) fn of_whole_file(file: &[u8]) -> Result<Self, ErrorKind> {
        let actual = file.len() as u64;
        Self::read(file, actual).map_err(|stop| match stop {
            Stop::Refuse(kind) => kind,
            Stop::Need(needed) => ErrorKind::Truncated { what: "its header", needed, actual },
        })
    }

    fn read(prefix: &[u8], file_length: u64) -> Result<Self, Stop> {
        let (catalog, misfits) = parse::header(prefix, file_length)?;
        let shard = shard(&catalog.metadata)?;
        Ok(Self { catalog: if shard.is_none() { resolve(catalog, &misfits) } else { catalog }, shard, misfits })
    }
}

/// A tensor whose scales are still to be read. Its rows can be found only afterwards, so none is left unscaled.
#[derive(Clone, Copy, Debug)]
pub struct PendingTensor<'a> {
    info: &'a TensorInfo,
}

impl<'a> PendingTensor<'a> {
    /// The bytes to read for [`PendingTensor::with_scales`], if the tensor has scales.
    pub fn scale_span(&self) -> Option<Span> {
        self.info.scale.as_ref().map(|source| source.span)
    }

    /// Takes the bytes of [`PendingTensor::scale_span`], or an empty slice if there is none.
    pub fn with_scales(self, bytes: &[u8]) -> Result<LocatedTensor<'a>, Error> {
        Ok(LocatedTensor { info: self.info, scales: scale::multipliers(self.info, bytes)? })
    }
}

/// A [`Tensor`](crate::Tensor) whose bytes the caller reads.
#[derive(Clone, Debug)]
pub struct LocatedTensor<'a> {
    info: &'a TensorInfo,
    scales: Vec<f32>,
}

impl<'a> LocatedTensor<'a> {
    /// Its name, shape and type.
    pub fn info(&self) -> &'a TensorInfo {
        self.info
    }

    /// What the decoded blocks must be multiplied by: nothing, one number for the tensor, or one for each expert.
    pub fn scales(&self) -> &[f32] {
        &self.scales
    }

    /// Where all its blocks are.
    pub fn span(&self) -> Span {
        self.info.data
    }

    /// Where the blocks of these rows are, counted through all axes but the last.
    pub fn rows(&self, rows: Range<u64>) -> Result<Span, Error> {
        Ok(self.info.rows_of(self.info.data, &rows)?)
    }
}

fn shard(metadata: &Metadata) -> Result<Option<Shard>, ErrorKind> {
    let number = |key| {
        let as_number = |value: &Value| value.as_u64().ok_or_else(|| malformed!("{key} is {value}, not a count"));
        metadata.get(key).map(as_number).transpose()
    };
    // Merging shards leaves a count of 0 behind.
    let count @ 2.. = limits::SHARDS.check(number("split.count")?.unwrap_or(0))? else { return Ok(None) };
    match number("split.no")? {
        Some(index) if index < count as u64 => Ok(Some(Shard { index: index as usize, count })),
        Some(index) => Err(malformed!("split.no is {index}, but split.count is only {count}")),
        None => Err(malformed!("split.count is {count}, but split.no is absent")),
    }
}

/// Checks that `shards`, which are sorted, are each shard of one model once.
fn check_complete(shards: &[Option<Shard>]) -> Result<(), ErrorKind> {
    let Some(&Some(Shard { count, .. })) = shards.first() else {
        return Err(malformed!("the {} files to join are not shards of one model", shards.len()));
    };
    if let Some(other) = shards.iter().flatten().find(|shard| shard.count != count) {
        return Err(malformed!("one shard is of a model with {count} shards, and another of {}", other.count));
    }
    if let Some([Some(repeated), _]) = shards.windows(2).find(|pair| pair[0] == pair[1]) {
        return Err(malformed!("shard {} of {count} is given twice", repeated.index + 1));
    }
    match (0..count).find(|&index| shards.get(index) != Some(&Some(Shard { index, count }))) {
        Some(index) => Err(ErrorKind::MissingShard { shard: (index + 1).to_string(), count }),
        None => Ok(()),
    }
}
