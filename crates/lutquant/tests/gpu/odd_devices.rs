//! What an unknown driver may do: refuse a shader, run another subgroup width, leave memory dirty, time out.

use lutquant::{Context, Descriptor, Error, Format, Precision, wgpu};

use crate::common::{Device, Wait, assert_works, submit_pass, upload_ones};
use crate::harness::drivers::check_fallback;
use crate::harness::matmul::{Case, OperandType};

#[test]
fn the_subgroup_width_is_the_one_that_was_asked_for() {
    let gpu = Device::Full.shared();
    let width = gpu.device().features().contains(wgpu::Features::SUBGROUP).then(|| {
        let body = "@compute @workgroup_size(64) fn main(@builtin(subgroup_size) width: u32) { result = width; }";
        run_own_shader(gpu, body, 1)
    });
    assert!(width.is_none_or(|width| width.is_power_of_two() && (4..=128).contains(&width)), "{width:?}");
    if let Ok(expected) = std::env::var("LUTQUANT_EXPECTED_SUBGROUP_WIDTH") {
        assert_eq!(width, Some(expected.parse().unwrap()));
    }
}

#[test]
fn the_baseline_runs_where_a_fast_kernel_fails_to_compile() {
    for n in [1, 8, 65] {
        let case = Case::matmul(Format::Iq4Nl, &[5, 96], n);
        let (usual, _) = case.on(Device::Full.shared()).wait().check(Precision::Fast, None).wait();
        let text = match OperandType::of(usual) {
            OperandType::Int8 => "dot4I8Packed",
            OperandType::F16 => "enable f16",
            OperandType::F32 => "subgroup_size",
        };
        check_fallback(&Device::Full.open(), &case, text).wait();
    }
}

/// No self-test runs here.
#[test]
fn the_baseline_runs_where_the_threads_of_a_subgroup_are_scattered() {
    let gpu = Device::Full.open();
    gpu.corrupt_shaders("lane != thread % width", "lane != thread / 2u % width");
    let case = Case::matmul(Format::Iq4Nl, &[5, 96], 1);
    let (kernel, _) = case.on(&gpu).wait().check(Precision::Exact, None).wait();
    assert_eq!(kernel.name(), "f32");

    let op = gpu.matmul(&upload_ones(&gpu, &[5, 96]));
    let on_subgroups = op.kernels().into_iter().find(|kernel| kernel.name() == "f32-subgroups");
    assert_eq!(on_subgroups.is_some(), gpu.device().features().contains(wgpu::Features::SUBGROUP));
    if let Some(kernel) = on_subgroups {
        let error = op.kernel(kernel).prepare().refusal().to_string();
        assert!(error.ends_with("checking its subgroups: their threads do not have consecutive indices"), "{error}");
    }
}

#[test]
fn a_baseline_that_fails_to_compile_is_an_error() {
    let gpu = Device::Full.open();
    gpu.sabotage_shaders("CHUNKS = 7u;");
    let error = gpu.matmul(&upload_ones(&gpu, &[1, 224])).prepare().refusal();
    assert!(matches!(error, Error::Device { .. }), "{error}");
    assert!(error.to_string().starts_with("the GPU device failed while compiling lutquant IQ4_NL"), "{error}");
    let weights_wgsl = lutquant_shaders::FILES.iter().find(|file| file.name == "common/weights").unwrap();
    let line = 1 + weights_wgsl.text.lines().position(|line| line.starts_with("const CHUNKS")).unwrap();
    assert!(error.to_string().contains(&format!(" matmul/gemv: common/weights.wgsl:{line}: ")), "{error}");
    assert_eq!(error.to_string().lines().count(), 1);
    assert_works(&gpu);
}

/// IQ1's table has more entries than any workgroup has threads, and IQ4's has fewer than most.
#[test]
fn dirty_workgroup_memory_changes_nothing() {
    for device in [Device::Full, Device::WebGpu] {
        let gpu = device.open();
        let words = gpu.device().limits().max_compute_workgroup_storage_size / 4;
        let fill_with_nan = format!(
            "var<workgroup> memory: array<u32, {words}>;
            @compute @workgroup_size(64) fn main(@builtin(local_invocation_index) thread: u32) {{
                for (var word = thread; word < {words}u; word += 64u) {{ memory[word] = 0x7FC17FC1u; }}
                workgroupBarrier();
                result = memory[result % {words}u];
            }}"
        );
        for (format, k) in [(Format::Iq1S, 768), (Format::Iq4Nl, 96)] {
            for case in [1, 65].map(|n| Case::matmul(format, &[37, k], n)) {
                let trial = case.on(&gpu).wait();
                for (precision, kernel, clean) in trial.check_variants().wait() {
                    assert_eq!(run_own_shader(&gpu, &fill_with_nan, 512), 0x7FC1_7FC1);
                    assert!(trial.check(precision, Some(kernel)).wait().1 == clean, "{kernel} for {case:?}");
                }
            }
        }
    }
}

#[test]
fn a_product_long_enough_for_a_watchdog_comes_in_parts() {
    let (gpu, [m, k, n]) = (Device::WebGpu.open(), [4096, 14336, 4096]);
    let descriptor = Descriptor::new(Format::Iq1S, &[m, k]).unwrap();
    let mut upload = gpu.begin_upload(&descriptor).wait();
    upload.write(&vec![0; descriptor.size_in_bytes() as usize]).wait();
    let op = gpu.matmul(&upload.finish().wait()).tuned_for(&[n]).columns_per_part(256).prepare().wait();
    let [x, y] = [k, m].map(|length| gpu.create_zeroed_buffer(4 * (n * length) as u64).wait());
    let call = op.bind(&x, &y, n).unwrap();
    assert_eq!(call.parts().len(), 16);
    assert_eq!(call.parts().iter().map(|part| part.dispatch_count()).sum::<usize>(), call.dispatch_count());
    assert!(gpu.workspace_bytes() <= 4 * 257 * k as u64, "{}", gpu.workspace_bytes());
}

/// Runs a shader that may write the word `result`, and returns that.
fn run_own_shader(gpu: &Context, body: &str, workgroups: u32) -> u32 {
    let (device, result) = (gpu.device(), gpu.create_buffer(&[0u32]).wait());
    let source = format!("@group(0) @binding(0) var<storage, read_write> result: u32;\n{body}");
    let source = wgpu::ShaderSource::Wgsl(source.into());
    let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: None,
        layout: None,
        module: &device.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source }),
        entry_point: None,
        compilation_options: Default::default(),
        cache: None,
    });
    let entries = &[wgpu::BindGroupEntry { binding: 0, resource: result.as_entire_binding() }];
    let layout = &pipeline.get_bind_group_layout(0);
    let group = device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries });
    submit_pass(gpu, |pass| {
        pass.set_pipeline(&pipeline);
        pass.set_bind_group(0, &group, &[]);
        pass.dispatch_workgroups(workgroups, 1, 1);
    });
    gpu.read(&result).wait()[0]
}
