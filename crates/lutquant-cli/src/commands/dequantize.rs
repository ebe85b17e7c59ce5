//! `lutquant dequantize`: a tensor, or some of its rows, as f32.

use std::path::PathBuf;

use anyhow::Result;
use lutquant::AsMatrix;
use lutquant::files::Model;

use crate::options::Options;
use crate::rows::{self, Decoder};
use crate::{npy, pieces};

#[derive(clap::Args)]
pub struct Arguments {
    /// A GGUF or safetensors model
    model: PathBuf,
    /// The tensor's name
    tensor: String,
    /// Where to write the float32 result
    #[arg(short, long, value_name = "OUT.npy")]
    output: PathBuf,
    /// Decode only these rows, counted through all experts. An id out of range gives zeros
    #[arg(long, value_name = "IDS.npy")]
    rows: Option<PathBuf>,
    /// Use the CPU reference, and no GPU
    #[arg(long)]
    cpu: bool,
}

pub async fn run(arguments: &Arguments, options: &Options) -> Result<()> {
    let model = Model::open(&arguments.model)?;
    let tensor = model.tensor(&arguments.tensor)?;
    let matrix = tensor.as_matrix()?;
    let weights = matrix.descriptor();
    let ids = arguments.rows.as_deref().map(npy::read_ids).transpose()?;
    let (shape, count) = match &ids {
        Some(ids) => ([&ids.shape[..], &[weights.row_length()]].concat(), ids.values.len()),
        None => (weights.shape().to_vec(), weights.matrices() * weights.rows()),
    };

    let files = [model.paths(), arguments.rows.as_slice()].concat();
    let mut output = npy::Writer::create(&arguments.output, &files, &shape)?;
    let most = pieces::items_per_piece(weights.row_length());
    let decoder = if arguments.cpu {
        None
    } else {
        let gpu = options.open_gpu().await?;
        Some(Decoder::prepare(&gpu, &gpu.upload(&matrix).await?).await?)
    };
    for piece in pieces::ranges(count, most) {
        let ids: Vec<i32> = piece.map(|row| ids.as_ref().map_or(row as i32, |ids| ids.values[row])).collect();
        output.write(&match &decoder {
            Some(decoder) => decoder.rows(&ids).await?,
            None => rows::reference(&matrix, &ids)?,
        })?;
    }
    output.finish(options)
}
