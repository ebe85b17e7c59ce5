use std::ops::Range;
use std::sync::Arc;

use lutquant::files::{GgufHeader, LocatedTensor, Parsed, Span};

use super::source::AnySource;
use super::{Header, Source};
use crate::error::Result;
use crate::tasks::in_background;

/// Where a model's tensors are read from.
#[derive(Clone)]
pub enum Store<'a> {
    /// Read in place, for a caller that blocks anyway.
    #[cfg_attr(target_family = "wasm", expect(dead_code, reason = "a page cannot block"))]
    Borrowed(&'a lutquant::files::Model),
    /// Read in the background, since touching a page may wait for the disk.
    #[cfg_attr(target_family = "wasm", expect(dead_code, reason = "a page has no paths"))]
    Mapped(Arc<lutquant::files::Model>),
    Ranges(Arc<Ranges>),
}

pub struct Ranges {
    header: GgufHeader,
    sources: Vec<Box<dyn AnySource>>,
}

impl Store<'_> {
    pub async fn of_sources(sources: Vec<impl Source>) -> Result<Self> {
        let mut headers = Vec::new();
        for source in &sources {
            headers.push(read_header(source).await?);
        }
        let header = in_background(|| GgufHeader::join(headers)).await?;
        let sources = sources.into_iter().map(|source| Box::new(source) as Box<dyn AnySource>).collect();
        Ok(Self::Ranges(Arc::new(Ranges { header, sources })))
    }

    pub fn header(&self) -> Header<'_> {
        match self {
            Self::Borrowed(model) => Header::Mapped(model),
            Self::Mapped(model) => Header::Mapped(model),
            Self::Ranges(ranges) => Header::Parsed(&ranges.header),
        }
    }

    /// What a tensor's decoded blocks are multiplied by: nothing, one number, or one for each expert.
    pub async fn scales(&self, tensor: &str) -> Result<Vec<f32>> {
        Ok(match self {
            Self::Borrowed(model) => model.tensor(tensor)?.scales().into(),
            Self::Mapped(model) => model.tensor(tensor)?.scales().into(),
            Self::Ranges(ranges) => ranges.locate(tensor).await?.scales().into(),
        })
    }

    /// The blocks of `rows`, which count through all of a tensor's matrices.
    pub async fn rows(&self, tensor: &str, rows: Range<u64>) -> Result<Vec<u8>> {
        match self {
            Self::Borrowed(model) => Ok(model.tensor(tensor)?.rows(rows)?.into()),
            Self::Mapped(model) => {
                let (model, tensor) = (model.clone(), tensor.to_owned());
                in_background(move || Ok(model.tensor(&tensor)?.rows(rows)?.into())).await
            }
            Self::Ranges(ranges) => ranges.read(ranges.locate(tensor).await?.rows(rows)?).await,
        }
    }
}

impl Ranges {
    async fn locate(&self, tensor: &str) -> Result<LocatedTensor<'_>> {
        let pending = self.header.tensor(tensor)?;
        let scales = match pending.scale_span() {
            Some(span) => self.read(span).await?,
            None => Vec::new(),
        };
        Ok(pending.with_scales(&scales)?)
    }

    async fn read(&self, span: Span) -> Result<Vec<u8>> {
        self.sources[span.file()].read_exactly(span.range()).await
    }
}

async fn read_header(source: &impl Source) -> Result<GgufHeader> {
    let (file_length, mut prefix, mut more) = (source.length(), Vec::new(), Vec::new());
    loop {
        let parse = move || {
            prefix.extend(more);
            GgufHeader::parse(&prefix, file_length).map(|parsed| (parsed, prefix))
        };
        let parsed;
        (parsed, prefix) = in_background(parse).await?;
        match parsed {
            Parsed::Header(header) => return Ok(header),
            Parsed::NeedPrefix(length) => more = source.read_exactly(prefix.len() as u64..length).await?,
        }
    }
}
