//! Checks once that a subgroup's threads have consecutive indices, before any kernel relies on it.

use std::sync::{Mutex, OnceLock};

use futures_util::FutureExt;
use futures_util::future::WeakShared;
use lutquant_shaders::{Shader, uniform};

use super::scope::device_error;
use super::{BoxFuture, lock};
use crate::Context;
use crate::call::{BufferRange, Plan};
use crate::error::Result;

/// Several subgroups of any width, and a last one that most widths do not fill.
const THREADS: u32 = 200;

uniform! {
    struct OrderArgs {
        mark: u32,
    }
}

#[derive(Default)]
pub(crate) struct SubgroupOrder {
    is_consecutive: OnceLock<bool>,
    /// Weak, because the check holds the context, and must end with the last future that waits for it.
    check: Mutex<Option<WeakShared<BoxFuture<'static, Result<bool>>>>>,
}

impl SubgroupOrder {
    pub const KERNEL: &str = "device/subgroup_order";

    pub fn shader(max_threads: u32) -> Shader {
        Shader::new::<OrderArgs>(Self::KERNEL).param("THREADS", THREADS.min(max_threads))
    }
}

impl Context {
    /// Fails as a shader that the driver refuses does, so that the baseline takes a kernel's place.
    pub(crate) async fn ensure_subgroups_are_consecutive(&self) -> Result<()> {
        let known = &self.0.subgroup_order.is_consecutive;
        let is_consecutive = match known.get() {
            Some(&is_consecutive) => is_consecutive,
            None => self.shared_check().await?,
        };
        let fault = || device_error("checking its subgroups", "their threads do not have consecutive indices");
        known.get_or_init(|| is_consecutive).then_some(()).ok_or_else(fault)
    }

    /// Joins the check that is running, or starts one.
    fn shared_check(&self) -> impl Future<Output = Result<bool>> + use<> {
        let mut running = lock(&self.0.subgroup_order.check);
        let start = || (Box::pin(check(self.clone())) as BoxFuture<'static, _>).shared();
        let shared = running.as_ref().and_then(WeakShared::upgrade).unwrap_or_else(start);
        *running = shared.downgrade();
        shared
    }
}

async fn check(context: Context) -> Result<bool> {
    let program = context.program(vec![SubgroupOrder::shader(context.traits().max_threads)]).await?;
    let fault = context.create_zeroed_buffer(4).await?;
    let mut plan = Plan::new(&context, Vec::new());
    plan.dispatch(&program, OrderArgs { mark: 1 }, [BufferRange::whole(&fault)], [1; 3]);
    context.submit(&plan.finish()?).await?;
    Ok(context.read::<u32>(&fault).await? == [0])
}
