//! Runs the first feed-forward block of a GGUF model on a few of its token embeddings, and compares the result with
//! burn's dense layers on the decoded weights.
//!
//! `cargo run --release --example feed_forward -- model.gguf`.

use burn::module::Module;
use burn::tensor::activation::silu;
use burn::tensor::{Device, Int, Tensor, TensorData};
use lutquant::files::Model;
use lutquant::{AsMatrix, reference};
use lutquant_burn::{Bridge, Error, QuantizedEmbeddingConfig, QuantizedLinear, QuantizedLinearConfig};

const LAYERS: [&str; 3] = ["blk.0.ffn_gate.weight", "blk.0.ffn_up.weight", "blk.0.ffn_down.weight"];

#[derive(Module, Debug)]
struct FeedForward {
    gate: QuantizedLinear,
    up: QuantizedLinear,
    down: QuantizedLinear,
}

impl FeedForward {
    async fn load(bridge: &Bridge, model: &Model) -> Result<Self, Error> {
        let config = QuantizedLinearConfig::new().with_tuned_for(&[4]);
        let [gate, up, down] = LAYERS.map(|name| config.load(bridge, model, name));
        Ok(Self { gate: gate.await?, up: up.await?, down: down.await? })
    }

    fn forward(&self, x: Tensor<3>) -> Result<Tensor<3>, Error> {
        self.down.forward(silu(self.gate.forward(x.clone())?) * self.up.forward(x)?)
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let model = Model::open(std::env::args_os().nth(1).ok_or("usage: feed_forward MODEL.gguf")?)?;
    let (device, setup) = Device::wgpu_options().init_with_setup()?;
    let (embedding, block) = pollster::block_on(async {
        let bridge = Bridge::new(&device, &setup).await?;
        let embedding = QuantizedEmbeddingConfig::new().load(&bridge, &model, "token_embd.weight").await?;
        Ok::<_, Error>((embedding, FeedForward::load(&bridge, &model).await?))
    })?;

    let x = embedding.forward(Tensor::<2, Int>::from_data([[3, 14, 15, 9]], &device))?;
    let x = x.clone() / x.square().mean_dim(2).sqrt();
    let y = block.forward(x.clone())?;

    let [gate, up, down] = LAYERS.map(|name| decode(&model, name, &device));
    let expected = (silu(x.clone().matmul(gate?)) * x.matmul(up?)).matmul(down?);
    let error = reference::nmse(&y.to_data().try_into_vec()?, &expected.into_data().try_into_vec()?);
    println!("{:?} on {}: the error against dense layers is {error:.1e}", y.dims(), setup.adapter.get_info().name);
    if error <= 1e-3 { Ok(()) } else { Err("that is more than rounding explains".into()) }
}

/// As `[1, d_input, d_output]`.
fn decode(model: &Model, name: &str, device: &Device) -> Result<Tensor<3>, Error> {
    let tensor = model.tensor(name)?;
    let shape = tensor.as_matrix()?.descriptor().clone();
    let weights =
        TensorData::new(reference::dequantize(&tensor, 0..shape.rows())?, [1, shape.rows(), shape.row_length()]);
    Ok(Tensor::<3>::from_data(weights, device).transpose())
}
