//! Errors that a browser reports only after the call that caused them has returned.

use lutquant::{Context, Error};

use super::harness::Result;
use super::harness::cases::{List, QUICK, Tier};
use super::harness::drivers::{SHAPE, upload};

pub fn add(list: &mut List) {
    list.add("a lost device gives an error", lost_device).on_own_device();
    if list.tier == Tier::Full {
        list.add("destroyed weights give an error", destroyed_weights);
    }
}

async fn lost_device(gpu: &Context) -> Result<Error> {
    let buffer = gpu.create_buffer(&[1.0f32; 4]).await?;
    gpu.device().destroy();
    match (gpu.read::<f32>(&buffer).await, upload(gpu, QUICK, &SHAPE).await) {
        (Err(error @ Error::DeviceLost), Err(Error::DeviceLost)) => Ok(error),
        other => panic!("reading and uploading gave {other:?}"),
    }
}

async fn destroyed_weights(gpu: &Context) -> Result<String> {
    let weights = upload(gpu, QUICK, &SHAPE).await?;
    weights.destroy();
    match gpu.multiply(&weights, &[1.0; SHAPE[1]]).await {
        Err(Error::Device { action, .. }) => Ok(format!("while {action}")),
        other => panic!("multiplying gave {other:?}"),
    }
}
