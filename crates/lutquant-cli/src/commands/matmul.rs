//! `lutquant matmul`: an array times a tensor, a batch of matrices or a mixture of experts.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use lutquant::files::Model;
use lutquant::{AsMatrix, Descriptor};

use crate::multiplier::{Inputs, Multiplier, Routing};
use crate::npy::{self, Array};
use crate::options::Options;

#[derive(clap::Args)]
pub struct Arguments {
    /// A GGUF or safetensors model
    model: PathBuf,
    /// The tensor's name. It has m rows of k weights
    tensor: String,
    /// Floats of shape [n, k] or [k]; for a batch of matrices, [batches, n, k]
    #[arg(value_name = "X.npy")]
    x: PathBuf,
    /// Where to write the float32 result, of shape [n, m]
    #[arg(short, long, value_name = "Y.npy")]
    output: PathBuf,
    /// Expert ids of shape [tokens, slots]. X is then [tokens, k] or [tokens, slots, k], and Y [tokens, slots, m]
    #[arg(long, value_name = "IDS.npy")]
    ids: Option<PathBuf>,
}

pub async fn run(arguments: &Arguments, options: &Options) -> Result<()> {
    let model = Model::open(&arguments.model)?;
    let tensor = model.tensor(&arguments.tensor)?;
    let matrix = tensor.as_matrix()?;
    let x = npy::read_floats(&arguments.x)?;
    let ids = arguments.ids.as_deref().map(npy::read_ids).transpose()?;
    let (inputs, shape) = arrange(matrix.descriptor(), x, ids)
        .with_context(|| format!("tensor {} of shape {:?}", arguments.tensor, tensor.info().shape()))?;

    let files = [model.paths(), std::slice::from_ref(&arguments.x), arguments.ids.as_slice()].concat();
    let mut y = npy::Writer::create(&arguments.output, &files, &shape)?;
    if !shape.contains(&0) {
        let gpu = options.open_gpu().await?;
        let weights = gpu.upload(&matrix).await?;
        let matmul = Multiplier::prepare(&gpu, &weights, &inputs, inputs.tokens, options.precision()).await?;
        matmul.run(|piece| y.write(piece)).await?;
    }
    y.finish(options)
}

/// The matmul that the arrays' shapes ask for, and the shape of its result.
fn arrange(weights: &Descriptor, x: Array<f32>, ids: Option<Array<i32>>) -> Result<(Inputs, Vec<usize>)> {
    let k = weights.row_length();
    let Some((_, columns)) = x.shape.split_last().filter(|(length, _)| **length == k) else {
        bail!("X has shape {:?}, but its last axis must be the row length, {k}", x.shape);
    };
    let Some(ids) = ids else {
        let routing = (weights.matrices() != 1).then(|| batches(weights, &x.shape)).transpose()?;
        let shape = [columns, &[weights.rows()]].concat();
        return Ok((Inputs { tokens: columns.iter().product(), x: x.values, routing }, shape));
    };

    ensure!(weights.shape().len() > 2, "it has no experts for --ids to choose from");
    let (&slots, tokens) = ids.shape.split_last().context("IDS is a scalar, but must be [tokens, slots]")?;
    let (shared, per_slot) = ([tokens, &[k]].concat(), [&ids.shape[..], &[k]].concat());
    ensure!(
        x.shape == shared || x.shape == per_slot || x.shape == [tokens, &[1, k]].concat(),
        "X has shape {:?}, but with IDS of shape {:?} it must be {shared:?} or {per_slot:?}",
        x.shape,
        ids.shape
    );
    let shape = [&ids.shape[..], &[weights.rows()]].concat();
    let routing = Routing { ids: ids.values, slots, input_per_slot: x.shape == per_slot };
    Ok((Inputs { tokens: tokens.iter().product(), x: x.values, routing: Some(routing) }, shape))
}

/// Routes each column to its batch's matrix, so that a piece may end anywhere. As in ggml, consecutive batches share one.
fn batches(weights: &Descriptor, x_shape: &[usize]) -> Result<Routing> {
    let matrices = &weights.shape()[..weights.shape().len() - 2];
    let fits = x_shape.len() == weights.shape().len()
        && x_shape.iter().zip(matrices).all(|(batches, &matrices)| batches.is_multiple_of(matrices));
    ensure!(
        fits,
        "X has shape {x_shape:?}, but must be batches of [n, {}] along {matrices:?} or a multiple; for experts, give --ids",
        weights.row_length()
    );
    ensure!(weights.row_length() > 0, "its rows are empty");
    let mut ids = vec![0];
    for (&batches, &matrices) in x_shape.iter().zip(matrices).filter(|_| !x_shape.contains(&0)) {
        let along_axis = |outer: usize| (0..batches).map(move |batch| outer * matrices + batch / (batches / matrices));
        ids = ids.into_iter().flat_map(along_axis).collect();
    }
    let columns = if x_shape.contains(&0) { 0 } else { x_shape[matrices.len()] };
    let ids = ids.into_iter().flat_map(|id| std::iter::repeat_n(id as i32, columns)).collect();
    Ok(Routing { ids, slots: 1, input_per_slot: false })
}
