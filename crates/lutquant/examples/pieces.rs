//! Loads a GGUF file in pieces, as from a browser's `File` or ranged requests, never holding a whole tensor.
//!
//! `cargo run --example pieces -- MODEL.gguf`. Without a path it loads the sample in this repository.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;

use lutquant::files::{Escaped, GgufHeader, Parsed};
use lutquant::{Context, Descriptor};

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../lutquant-cli/sample/weights.gguf");
const PIECE_BYTES: u64 = 1 << 20;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args().skip(1).find(|argument| argument.ends_with(".gguf"));
    pollster::block_on(load(File::open(path.as_deref().unwrap_or(SAMPLE))?))
}

async fn load(mut file: File) -> Result<(), Box<dyn std::error::Error>> {
    let (length, mut prefix) = (file.metadata()?.len(), Vec::new());
    let header = loop {
        match GgufHeader::parse(&prefix, length)? {
            Parsed::Header(header) => break header,
            Parsed::NeedPrefix(needed) => prefix.extend(fetch(&mut file, prefix.len() as u64..needed)?),
        }
    };
    let gpu = Context::request().await?;
    for info in header.tensors() {
        // A tensor gives up its place only with its scales, so they cannot be forgotten.
        let pending = header.tensor(info.name())?;
        let scales = pending.scale_span().map_or(Ok(Vec::new()), |span| fetch(&mut file, span.range()))?;
        let tensor = pending.with_scales(&scales)?;

        let mut upload = gpu.begin_upload(&Descriptor::of_tensor(info, tensor.scales())?).await?;
        let bytes = tensor.span().range();
        for start in bytes.clone().step_by(PIECE_BYTES as usize) {
            upload.write(&fetch(&mut file, start..bytes.end.min(start + PIECE_BYTES))?).await?;
        }
        println!("{}: {} bytes on the GPU", Escaped(info.name()), upload.finish().await?.gpu_bytes());
    }
    Ok(())
}

/// Stands in for a ranged request.
fn fetch(file: &mut File, range: Range<u64>) -> std::io::Result<Vec<u8>> {
    let mut bytes = vec![0; (range.end - range.start) as usize];
    file.seek(SeekFrom::Start(range.start))?;
    file.read_exact(&mut bytes)?;
    Ok(bytes)
}
