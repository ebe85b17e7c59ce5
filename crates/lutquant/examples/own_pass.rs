//! A matmul between two of the app's own shaders, on the app's device and in one pass.

use lutquant::{Capabilities, Context, Format, Matrix, wgpu};

const SHADERS: &str = "
    @group(0) @binding(0) var<storage, read_write> values: array<f32>;
    @compute @workgroup_size(32) fn fill(@builtin(local_invocation_index) i: u32) { values[i] = 0.5; }
    @compute @workgroup_size(32) fn negate(@builtin(local_invocation_index) i: u32) { values[i] = -values[i]; }
";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    pollster::block_on(run())
}

async fn run() -> Result<(), Box<dyn std::error::Error>> {
    let instance = wgpu::Instance::default();
    let adapter = instance.request_adapter(&Default::default()).await?;
    let (device, queue) = adapter.request_device(&lutquant::device_descriptor(&adapter)).await?;
    let gpu = Context::new(&device, &queue, Capabilities::of(&instance, &adapter));

    // Once: upload, compile and bind. Every weight of this 32 × 32 matrix is 2.
    let bytes = [&[0x00, 0x40][..], &[0x88; 16]].concat().repeat(32);
    let weights = gpu.upload(&Matrix::new(Format::Iq4Nl, &[32, 32], &bytes)?).await?;
    let (x, y) = (gpu.create_zeroed_buffer(4 * 32).await?, gpu.create_zeroed_buffer(4 * 32).await?);
    let matmul = gpu.matmul(&weights).prepare().await?.bind(&x, &y, 1)?;
    let (fill, negate) = (OwnStep::new(&device, "fill", &x), OwnStep::new(&device, "negate", &y));

    // At every step: record.
    let mut encoder = device.create_command_encoder(&Default::default());
    let mut pass = encoder.begin_compute_pass(&Default::default());
    fill.record(&mut pass);
    matmul.record(&mut pass);
    negate.record(&mut pass);
    drop(pass);
    queue.submit([encoder.finish()]);

    let y: Vec<f32> = gpu.read(&y).await?;
    println!("y[0] = {:.1}", y[0]);
    assert!(y.iter().all(|y| (y + 32.0).abs() < 0.01));
    Ok(())
}

struct OwnStep {
    pipeline: wgpu::ComputePipeline,
    group: wgpu::BindGroup,
}

impl OwnStep {
    fn new(device: &wgpu::Device, entry_point: &str, values: &wgpu::Buffer) -> Self {
        let source = wgpu::ShaderSource::Wgsl(SHADERS.into());
        let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: Some(entry_point),
            layout: None,
            module: &device.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source }),
            entry_point: Some(entry_point),
            compilation_options: Default::default(),
            cache: None,
        });
        let group = device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &pipeline.get_bind_group_layout(0),
            entries: &[wgpu::BindGroupEntry { binding: 0, resource: values.as_entire_binding() }],
        });
        Self { pipeline, group }
    }

    fn record(&self, pass: &mut wgpu::ComputePass<'_>) {
        pass.set_pipeline(&self.pipeline);
        pass.set_bind_group(0, &self.group, &[]);
        pass.dispatch_workgroups(1, 1, 1);
    }
}
