//! The browser's device for each tier.

use std::cell::OnceCell;

use anyhow::Result;
use lutquant::{Capabilities, Context, Format, wgpu};

use super::harness::cases::{List, Tier};
use super::harness::drivers::upload;
use crate::report_device_errors;

thread_local! {
    static SHARED: [OnceCell<Context>; 2] = const { [OnceCell::new(), OnceCell::new()] };
}

/// The context that tests share, and with it their pipelines.
pub async fn shared(tier: Tier) -> Result<Context> {
    if let Some(gpu) = SHARED.with(|shared| shared[tier as usize].get().cloned()) {
        return Ok(gpu);
    }
    let gpu = open(tier).await?;
    report_device_errors(&gpu);
    Ok(SHARED.with(|shared| shared[tier as usize].get_or_init(|| gpu).clone()))
}

/// A context on a new device. The bare one lacks even packed dots, as some browsers do.
pub async fn open(tier: Tier) -> Result<Context> {
    if tier == Tier::Full {
        return Ok(Context::request().await?);
    }
    let adapter = wgpu::Instance::default().request_adapter(&Default::default()).await?;
    let (device, queue) = adapter.request_device(&Default::default()).await?;
    Ok(Context::new(&device, &queue, Capabilities::default()))
}

/// Other browsers may lack subgroups, and check shaders less strictly.
pub fn is_chromium() -> bool {
    web_sys::window()
        .and_then(|window| window.navigator().user_agent().ok())
        .is_some_and(|agent| agent.contains("Chrome/"))
}

pub fn add(list: &mut List) {
    let tier = list.tier;
    list.add("the device offers the kernels that the tests are meant to reach", async move |gpu| {
        let weights = upload(gpu, Format::Iq4Nl, &[1, 32]).await?;
        let names: Vec<_> = gpu.matmul(&weights).kernels().iter().map(|kernel| kernel.name()).collect();
        let (info, limits) = (gpu.device().adapter_info(), gpu.device().limits());
        if tier == Tier::Full {
            let has_subgroups = is_chromium() || gpu.device().features().contains(wgpu::Features::SUBGROUP);
            let fastest = if has_subgroups { "int8-subgroups" } else { "int8" };
            assert!(names.contains(&fastest), "no {fastest} among {names:?}");
            let guest = Context::new(gpu.device(), gpu.queue(), Capabilities::of_device(gpu.device()));
            let kernels = guest.matmul(&upload(&guest, Format::Iq4Nl, &[1, 32]).await?).kernels();
            assert_eq!(kernels, gpu.matmul(&weights).kernels(), "the device alone tells less");
        } else {
            assert_eq!(names, ["f32"], "more than the baseline");
            let sizes = (limits.max_compute_workgroup_storage_size, limits.max_storage_buffer_binding_size);
            assert_eq!(sizes, (16 << 10, 128 << 20), "more than the default limits");
        }
        Ok(format!("{} on a {:?} adapter", names.join(", "), info.device_type))
    });
}
