//! Errors that a browser reports only after the call that caused them has returned.

use lutquant::{Context, Error};

use super::harness::Result;
use super::harness::cases::{List, QUICK, Tier};
use super::harness::drivers::{SHAPE, upload};

pub fn add(list: &mut List) {
    if list.tier == Tier::Full {
        list.add("destroyed weights give an error", destroyed_weights);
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
