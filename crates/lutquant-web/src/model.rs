//! A GGUF model that goes from its files to the GPU in pieces.

use anyhow::Result;
use futures_util::future::try_join;
use lutquant::files::{GgufHeader, LocatedTensor, Parsed, Span};
use lutquant::{Context, Descriptor, Weights};

use crate::source::Source;

const PIECE_BYTES: u64 = 4 << 20;

pub struct Model {
    pub header: GgufHeader,
    files: Vec<Source>,
}

impl Model {
    /// Reads the header of one file, or those of all shards of a model.
    pub async fn open(files: Vec<Source>) -> Result<Self> {
        let mut headers = Vec::new();
        for file in &files {
            headers.push(read_header(file).await?);
        }
        Ok(Self { header: GgufHeader::join(headers)?, files })
    }

    /// Reads a tensor's scales, which makes it ready to upload.
    pub async fn tensor(&self, name: &str) -> Result<LocatedTensor<'_>> {
        let pending = self.header.tensor(name)?;
        let scales = match pending.scale_span() {
            Some(span) => self.read(span).await?,
            None => Vec::new(),
        };
        Ok(pending.with_scales(&scales)?)
    }

    /// Uploads each piece while the next is being read. `progress` is told how many bytes are done, and may cancel.
    pub async fn upload(
        &self,
        gpu: &Context,
        tensor: &LocatedTensor<'_>,
        progress: impl Fn(u64) -> Result<()>,
    ) -> Result<Weights> {
        let (file, bytes) = (&self.files[tensor.span().file()], tensor.span().range());
        let piece_at = |start: u64| file.read(start..bytes.end.min(start + PIECE_BYTES));
        let mut upload = gpu.begin_upload(&Descriptor::of_tensor(tensor.info(), tensor.scales())?).await?;
        let (mut position, mut piece) = (bytes.start, piece_at(bytes.start).await?);
        while !piece.is_empty() {
            position += piece.len() as u64;
            piece = try_join(piece_at(position), async { Ok(upload.write(&piece).await?) }).await?.0;
            progress(position - bytes.start)?;
        }
        Ok(upload.finish().await?)
    }

    pub async fn read(&self, span: Span) -> Result<Vec<u8>> {
        self.files[span.file()].read(span.range()).await
    }
}

async fn read_header(file: &Source) -> Result<GgufHeader> {
    let mut prefix = Vec::new();
    loop {
        match GgufHeader::parse(&prefix, file.length())? {
            Parsed::Header(header) => return Ok(header),
            Parsed::NeedPrefix(length) => prefix.extend(file.read(prefix.len() as u64..length).await?),
        }
    }
}
