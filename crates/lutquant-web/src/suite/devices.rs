use std::cell::OnceCell;

use anyhow::{Result, ensure};
use lutquant::{Capabilities, Context, Format, Matrix, wgpu};

use super::List;
use crate::report_device_errors;

#[derive(Clone, Copy, PartialEq)]
pub enum Device {
    /// The adapter's limits, subgroups and packed dots.
    Full,
    /// WebGPU's default limits, and nothing optional.
    Bare,
}

thread_local! {
    static SHARED: [OnceCell<Context>; 2] = const { [OnceCell::new(), OnceCell::new()] };
}

impl Device {
    pub fn name(self) -> &'static str {
        if self == Self::Full { "full" } else { "bare" }
    }

    /// The context that tests share, and with it their pipelines.
    pub async fn shared(self) -> Result<Context> {
        if let Some(gpu) = SHARED.with(|shared| shared[self as usize].get().cloned()) {
            return Ok(gpu);
        }
        let gpu = self.open().await?;
        report_device_errors(&gpu);
        Ok(SHARED.with(|shared| shared[self as usize].get_or_init(|| gpu).clone()))
    }

    /// A context on a device of its own, for a test that changes or breaks it.
    pub async fn open(self) -> Result<Context> {
        if self == Self::Full {
            return Ok(Context::request().await?);
        }
        let adapter = wgpu::Instance::default().request_adapter(&Default::default()).await?;
        let (device, queue) = adapter.request_device(&Default::default()).await?;
        Ok(Context::new(&device, &queue, Capabilities::default()))
    }
}

pub fn add(list: &mut List<'_>) {
    let device = list.device;
    list.add("the device offers the kernels that the tests are meant to reach", move |gpu| offers(gpu, device));
}

async fn offers(gpu: Context, device: Device) -> Result<String> {
    let weights = gpu.upload(&Matrix::new(Format::Iq4Nl, &[1, 32], &[0; 18])?).await?;
    let names: Vec<_> = gpu.matmul(&weights).kernels().iter().map(|kernel| kernel.name()).collect();
    let (info, limits) = (gpu.device().adapter_info(), gpu.device().limits());
    match device {
        Device::Full => ensure!(names.contains(&"int8-subgroups"), "no subgroups or no packed dots: {names:?}"),
        Device::Bare => {
            ensure!(names == ["f32"], "more than the baseline: {names:?}");
            let sizes = (limits.max_compute_workgroup_storage_size, limits.max_storage_buffer_binding_size);
            ensure!(sizes == (16 << 10, 128 << 20), "more than the default limits: {sizes:?}");
        }
    }
    Ok(format!("{} on a {:?} adapter", names.join(", "), info.device_type))
}
