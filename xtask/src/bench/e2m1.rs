//! Converting a large buffer of plain E2M1 by each method, beside a kernel that only moves as many bytes.

use anyhow::Result;
use lutquant::synthetic::Random;
use lutquant::wgpu::util::{BufferInitDescriptor, DeviceExt};
use lutquant::{Context, FloatType, prepare_all, reference, wgpu};
use lutquant_shaders::compose::Compiler;
use lutquant_shaders::e2m1::{Convert, Method};
use lutquant_shaders::rows::Float;
use pollster::block_on;

use super::results::{Op, Row};
use super::rows::{OUTPUTS, check_samples, shape, timed};
use super::{Bench, floor, plain, timing};

/// A row has the default kernel's time, and its details every method's, by GPU timestamps where there are any.
pub fn run(bench: &mut Bench<'_>) -> Result<()> {
    let ((limits, gpu), [m, k], steps) = (bench.device(), shape(bench), bench.sized(192, 2));
    let mut random = Random(1);
    let bytes: Vec<u8> = (0..m * k / 16).flat_map(|_| random.bits().to_le_bytes()).collect();
    let packed = block_on(gpu.create_buffer(&bytes))?;
    for output in OUTPUTS {
        let new_output = || block_on(gpu.create_zeroed_buffer((m * k * output.size()) as u64));
        let check = |y: &wgpu::Buffer| {
            check_samples(&gpu, y, output, m, |rows| {
                Ok(reference::convert_e2m1(&bytes[rows.start * k / 2..], rows.len() * k)?)
            })
        };
        let builder = gpu.convert_e2m1().output_type(output);
        let forced = builder.kernels().into_iter().map(|kernel| builder.clone().kernel(kernel).prepare());
        let (mut rows, mut times) = (Vec::new(), Vec::new());
        for op in block_on(prepare_all(forced))? {
            let y = new_output()?;
            let call = op.bind(&packed, &y, m * k)?;
            block_on(gpu.submit(&call))?;
            check(&y)?;
            let row = timed(&gpu, &call, steps, Row::new(Op::E2m1, "e2m1", m * k, 0.0), output)?;
            times.push((op.kernel().name(), row.gpu_us.unwrap_or(row.us)));
            rows.push(Row { kernel: Some(op.kernel().to_string()), ..row });
        }
        let fits_a_binding = (m * k * output.size()) as u64 <= gpu.device().limits().max_storage_buffer_binding_size;
        if fits_a_binding && gpu.device().features().contains(wgpu::Features::SUBGROUP) {
            let y = new_output()?;
            times.push(("shuffle", time_shuffle(&gpu, &packed, &y, output, steps)?));
            check(&y)?;
        }
        let details = times.iter().map(|(name, us)| (format!("{name}_us"), (us * 100.0).round() / 100.0)).collect();
        let floor_us = Some(floor::time_with_output(&gpu, &bytes, m * k * output.size(), steps)?);
        bench.report(Row { limits, floor_us, details, ..rows.swap_remove(0) })?;
    }
    Ok(())
}

/// Fills `y`, which must fit one binding, by e2m1_shuffle.wgsl.
fn time_shuffle(
    gpu: &Context,
    packed: &wgpu::Buffer,
    y: &wgpu::Buffer,
    output: FloatType,
    steps: usize,
) -> Result<f64> {
    let output = match output {
        FloatType::F16 => Float::F16,
        FloatType::Bf16 => Float::Bf16,
        _ => Float::F32,
    };
    let kernel = Convert { method: Method::Table, output, threads: 256, words: 8 };
    let source = kernel.compose_with(include_str!("e2m1_shuffle.wgsl")).source(Compiler::Naga);
    let module = wgpu::ShaderModuleDescriptor { label: None, source: wgpu::ShaderSource::Wgsl(source.into()) };
    let pipeline = plain::pipeline(gpu, module, "main");
    // `Arena` in arena.wgsl.
    let words = [0, 0, 0, (y.size() / 2) as u32];
    let (contents, usage) = (bytemuck::cast_slice(&words), wgpu::BufferUsages::UNIFORM);
    let uniform = gpu.device().create_buffer_init(&BufferInitDescriptor { label: None, contents, usage });
    let group = plain::bind_group(gpu, &pipeline, [&uniform, packed, y]);
    let time = timing::time(gpu, steps, |pass, _| {
        pass.set_pipeline(&pipeline);
        pass.set_bind_group(0, &group, &[]);
        pass.dispatch_workgroups((y.size() as u32).div_ceil(4 * kernel.threads * kernel.words), 1, 1);
    })?;
    Ok(time.gpu_us.unwrap_or(time.wall_us))
}
