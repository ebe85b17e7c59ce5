//! `lutquant devices`: the adapters, and the kernels that each would use.

use anyhow::{Result, ensure};
use indicatif::HumanBytes;
use lutquant::{Format, Matrix, wgpu};
use serde::Serialize;

use crate::options::Options;
use crate::print;

/// The choice of kernel depends on the matmul, so it is shown for a typical one.
const FORMAT: Format = Format::Iq4Nl;
/// A table of each entry size, and a format with offsets.
const TESTED: [Format; 3] = [Format::Iq2Xs, Format::Iq4Nl, Format::Q4K];
const SIDE: usize = 4096;
const COLUMNS: [usize; 3] = [1, 8, 512];

#[derive(Serialize)]
struct Adapter {
    name: String,
    kind: String,
    backend: String,
    driver: String,
    #[serde(flatten)]
    device: Option<Device>,
    /// Why there is no device.
    error: Option<String>,
}

#[derive(Serialize)]
struct Device {
    features: Vec<&'static str>,
    binding_bytes: u64,
    workgroup_bytes: u32,
    workgroup_threads: u32,
    self_test: String,
    kernels: Vec<Choice>,
}

#[derive(Serialize)]
struct Choice {
    columns: usize,
    kernel: String,
}

pub async fn run(options: &Options) -> Result<()> {
    let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle();
    descriptor.flags = wgpu::InstanceFlags::empty();
    let instance = wgpu::Instance::new(descriptor.with_env());
    let mut adapters = Vec::new();
    for adapter in instance.enumerate_adapters(wgpu::Backends::all()).await {
        let (info, device) = (adapter.get_info(), Device::open(&instance, &adapter, options).await);
        adapters.push(Adapter {
            name: info.name,
            kind: format!("{:?}", info.device_type),
            backend: format!("{:?}", info.backend),
            driver: format!("{} {}", info.driver, info.driver_info).trim().to_owned(),
            error: device.as_ref().err().map(|error| format!("{error:#}")),
            device: device.ok(),
        });
    }
    ensure!(!adapters.is_empty(), "no usable GPU: no Vulkan, Metal or DX12 adapter was found");
    if options.json {
        return print::json(&serde_json::json!({ "adapters": adapters }));
    }
    adapters.iter().try_for_each(Adapter::print)
}

impl Device {
    async fn open(instance: &wgpu::Instance, adapter: &wgpu::Adapter, options: &Options) -> Result<Self> {
        let gpu = options.device_request().open_on(instance, adapter).await?;
        let self_test = gpu.self_test(&TESTED).await?.to_string();
        let zeros = vec![0; SIDE * SIDE / FORMAT.block_weights() * FORMAT.block_bytes()];
        let weights = gpu.upload(&Matrix::new(FORMAT, &[SIDE, SIDE], &zeros)?).await?;
        let op = gpu.matmul(&weights).tuned_for(&COLUMNS).precision(options.precision()).prepare().await?;

        let (enabled, limits) = (gpu.device().features(), gpu.device().limits());
        let packed_dots = wgpu::WgslLanguageFeatures::Packed4x8IntegerDotProduct;
        let features = [
            ("subgroups", enabled.contains(wgpu::Features::SUBGROUP)),
            ("f16", enabled.contains(wgpu::Features::SHADER_F16)),
            ("packed dots", instance.wgsl_language_features().contains(packed_dots)),
            ("cooperative matrices", enabled.contains(wgpu::Features::EXPERIMENTAL_COOPERATIVE_MATRIX)),
        ];
        Ok(Self {
            features: features.into_iter().filter_map(|(name, is_there)| is_there.then_some(name)).collect(),
            binding_bytes: limits.max_storage_buffer_binding_size,
            workgroup_bytes: limits.max_compute_workgroup_storage_size,
            workgroup_threads: limits.max_compute_invocations_per_workgroup,
            self_test,
            kernels: COLUMNS.map(|columns| Choice { columns, kernel: op.kernel(columns).to_string() }).into(),
        })
    }
}

impl Adapter {
    fn print(&self) -> Result<()> {
        let Self { name, kind, backend, driver, .. } = self;
        print::line(format!("{name} ({kind}, {backend}, {driver})"))?;
        let Some(device) = &self.device else {
            return print::line(format!("  unusable: {}", self.error.as_deref().unwrap_or_default()));
        };
        let features = if device.features.is_empty() { "none".into() } else { device.features.join(", ") };
        print::line(format!("  features: {features}"))?;
        let (binding, memory) = (HumanBytes(device.binding_bytes), HumanBytes(device.workgroup_bytes.into()));
        let threads = device.workgroup_threads;
        print::line(format!("  limits: {binding} a binding; {memory} and {threads} threads a workgroup"))?;
        print::line(format!("  self-test: {}", device.self_test))?;
        print::line(format!("  kernels for {SIDE} x {SIDE} {FORMAT}:"))?;
        device
            .kernels
            .iter()
            .try_for_each(|Choice { columns, kernel }| print::line(format!("    n = {columns:<3}  {kernel}")))
    }
}
