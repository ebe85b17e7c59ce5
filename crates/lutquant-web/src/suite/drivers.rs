//! What guards against a driver: the self-test, the tuner, the fallback, and the errors that a browser reports late.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use lutquant::synthetic::Random;
use lutquant::{Context, Error, Format, Matrix, Precision, Weights, reference};

use super::List;
use super::devices::Device;
use crate::check::{bound, ensure_close};

const FORMAT: Format = super::products::QUICK;
const SHAPE: [usize; 2] = [64, 256];

pub fn add(list: &mut List<'_>) {
    let device = list.device;
    list.add("the self-test passes", self_test);
    list.add("a lost device gives an error", move |_| lost_device(device));
    if device == Device::Full {
        list.add("the tuner's profile gives right results", move |_| tuner(device));
        list.add("the baseline runs where a fast kernel does not compile", move |_| fallback(device));
        list.add("destroyed weights give an error", destroyed_weights);
    }
}

async fn self_test(gpu: Context) -> Result<String> {
    let verdict = gpu.self_test(&[FORMAT]).await?;
    ensure!(verdict.passed(), "{verdict}");
    Ok(verdict.to_string())
}

async fn tuner(device: Device) -> Result<String> {
    let gpu = device.open().await?;
    let weights = upload(&gpu).await?;
    let profile = gpu.tuner().op(&gpu.matmul(&weights)).budget(Duration::from_secs(1)).run().await?;
    let [tuned] = profile.entries() else { bail!("the profile has {} entries", profile.entries().len()) };
    ensure!(gpu.use_profile(&profile.to_string()) == 1, "the profile was not taken");
    ensure!(gpu.matmul(&weights).prepare().await?.kernel(1) == tuned.kernel(), "the tuned kernel is not used");
    check_product(&gpu, &weights).await?;
    Ok(tuned.kernel().to_string())
}

async fn fallback(device: Device) -> Result<String> {
    let gpu = device.open().await?;
    gpu.sabotage_shaders("enable subgroups;");
    let weights = upload(&gpu).await?;
    let kernel = gpu.matmul(&weights).prepare().await?.kernel(1);
    ensure!(kernel.name() == "f32", "{kernel} was chosen");
    check_product(&gpu, &weights).await?;
    Ok(kernel.to_string())
}

async fn lost_device(device: Device) -> Result<String> {
    let gpu = device.open().await?;
    let buffer = gpu.create_buffer(&[1.0f32; 4]).await?;
    gpu.device().destroy();
    match (gpu.read::<f32>(&buffer).await, upload(&gpu).await.map_err(anyhow::Error::downcast)) {
        (Err(error @ Error::DeviceLost), Err(Ok(Error::DeviceLost))) => Ok(error.to_string()),
        other => bail!("reading and uploading gave {other:?}"),
    }
}

async fn destroyed_weights(gpu: Context) -> Result<String> {
    let weights = upload(&gpu).await?;
    weights.destroy();
    match gpu.multiply(&weights, &[1.0; SHAPE[1]]).await {
        Err(Error::Device { action, .. }) => Ok(format!("while {action}")),
        other => bail!("the product gave {other:?}"),
    }
}

fn blocks() -> Vec<u8> {
    Random(1).blocks(FORMAT, SHAPE[0] * SHAPE[1], 0.01)
}

async fn upload(gpu: &Context) -> Result<Weights> {
    Ok(gpu.upload(&Matrix::new(FORMAT, &SHAPE, &blocks())?).await?)
}

async fn check_product(gpu: &Context, weights: &Weights) -> Result<f64> {
    let x = Random(2).values(SHAPE[1]);
    let expected = reference::matmul(&Matrix::new(FORMAT, &SHAPE, &blocks())?, &x, 1)?;
    ensure_close(&gpu.multiply(weights, &x).await?, &expected, bound(Precision::Fast))
}
