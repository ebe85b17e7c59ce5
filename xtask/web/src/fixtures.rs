//! The models that the checker's tests open.

use std::fs::{self, File};
use std::io::{Seek, SeekFrom, Write};
use std::path::Path;

use anyhow::Result;
use lutquant::Format;
use lutquant::synthetic::Random;
use lutquant_files::ElementType;
use lutquant_files::write::GgufWriter;

/// No version of GGUF has this type.
const UNKNOWN: ElementType = ElementType::from_ggml_id(999);

pub fn write(dir: &Path) -> Result<()> {
    fs::write(dir.join("odd.gguf"), odd_tensors()?)?;
    fs::write(dir.join("empty.gguf"), [])?;
    fs::write(dir.join("vector.gguf"), only_a_vector_runs()?)?;
    for index in 0..2 {
        fs::write(dir.join(format!("shard-{index}.gguf")), shard(index)?)?;
    }
    write_sparse(&dir.join("sparse.gguf"))
}

/// Names that are markup, experts with scales, a vector, a tensor that cannot be run, and one that is damaged.
fn odd_tensors() -> Result<Vec<u8>> {
    let mut random = Random(1);
    let mut writer = GgufWriter::new();
    writer
        .tensor("<img src=x onerror=\"window.injected=1\">\n\u{202e}", ElementType::IQ4_NL, &[8, 512])
        .tensor("experts.weight", ElementType::MXFP4, &[3, 40, 64])
        .tensor("experts.scale", ElementType::F32, &[3])
        .tensor_of_size("</td><script>window.injected=1</script>", UNKNOWN, &[32], 32)
        .tensor("damaged", ElementType::F16, &[2, 32]);
    let (plain, experts) =
        (random.blocks(Format::Iq4Nl, 8 * 512, 0.01), random.blocks(Format::Mxfp4, 3 * 40 * 64, 0.01));
    Ok(writer.to_bytes(&[&plain, &experts, bytemuck::cast_slice(&[0.5f32, 2.0, 3.0]), &[0; 32], &[0xFF; 128]])?)
}

fn only_a_vector_runs() -> Result<Vec<u8>> {
    let mut writer = GgufWriter::new();
    writer.tensor("norm", ElementType::F32, &[32]).tensor_of_size("matrix", UNKNOWN, &[2, 32], 32);
    Ok(writer.to_bytes(&[bytemuck::cast_slice(&Random(1).values(32)), &[0; 32]])?)
}

fn shard(index: u32) -> Result<Vec<u8>> {
    let mut writer = GgufWriter::new();
    writer.metadata("split.count", 2u32).metadata("split.no", index);
    writer.tensor(&format!("in shard {index}"), ElementType::F32, &[32]);
    Ok(writer.to_bytes(&[bytemuck::cast_slice(&Random(index.into()).values(32))])?)
}

/// A hole of 5 GiB, and behind it a tensor that is larger than the memory that the page may use.
fn write_sparse(path: &Path) -> Result<()> {
    const HOLE_BYTES: u64 = 5 << 30;
    const SHAPE: [u64; 2] = [8192, 4096];

    let mut writer = GgufWriter::new();
    writer.tensor_of_size("hole", UNKNOWN, &[32], HOLE_BYTES).tensor("beyond", ElementType::F32, &SHAPE);
    let mut file = writer.write_header(File::create(path)?)?.into_inner();
    file.seek(SeekFrom::Current(HOLE_BYTES as i64))?;
    let mut random = Random(1);
    for _ in 0..SHAPE[0] {
        file.write_all(bytemuck::cast_slice(&random.values(SHAPE[1] as usize)))?;
    }
    Ok(())
}
