//! Converting a large buffer of plain E2M1 by each method, beside a kernel that only moves as many bytes.

use anyhow::Result;
use lutquant::synthetic::Random;
use lutquant::wgpu::util::{BufferInitDescriptor, DeviceExt};
use lutquant::{Context, FloatType, prepare_all, reference, wgpu};
use lutquant_shaders::{Compiler, Shader, Wgsl, uniform};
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

uniform! {
    struct Arena {
        input_start: u32,
        output_start: u32,
        input_is_in_output: u32,
        output_halves: u32,
    }
}

/// Fills `y`, which must fit one binding, by e2m1_shuffle.wgsl.
fn time_shuffle(
    gpu: &Context,
    packed: &wgpu::Buffer,
    y: &wgpu::Buffer,
    output: FloatType,
    steps: usize,
) -> Result<f64> {
    const THREADS: u32 = 256;
    const THREAD_WORDS: u32 = 8;
    let shader = Shader::new::<Arena>("e2m1/convert")
        .files(&[Wgsl { name: "e2m1_shuffle", text: include_str!("e2m1_shuffle.wgsl") }])
        .slot("method", "e2m1_shuffle")
        .param("THREADS", THREADS)
        .param("THREAD_WORDS", THREAD_WORDS)
        .param("OUTPUT", format!("{output:?}").to_uppercase().as_str());
    let source = shader.compose(Compiler::Naga).map_err(anyhow::Error::msg)?.text;
    let module = wgpu::ShaderModuleDescriptor { label: None, source: wgpu::ShaderSource::Wgsl(source.into()) };
    let pipeline = plain::pipeline(gpu, module, "main");
    let args = Arena { output_halves: (y.size() / 2) as u32, ..Arena::default() };
    let (contents, usage) = (bytemuck::bytes_of(&args), wgpu::BufferUsages::UNIFORM);
    let uniform = gpu.device().create_buffer_init(&BufferInitDescriptor { label: None, contents, usage });
    let group = plain::bind_group(gpu, &pipeline, [&uniform, packed, y]);
    let time = timing::time(gpu, steps, |pass, _| {
        pass.set_pipeline(&pipeline);
        pass.set_bind_group(0, &group, &[]);
        pass.dispatch_workgroups((y.size() as u32).div_ceil(4 * THREADS * THREAD_WORDS), 1, 1);
    })?;
    Ok(time.gpu_us.unwrap_or(time.wall_us))
}
