//! On a device that an app opened, and goes on using.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use lutquant::wgpu::{self, ErrorFilter, Features};
use lutquant::{Capabilities, Context, Error, extend_device_descriptor};
use pollster::block_on;

use crate::common::process::assert_comes_true;
use crate::common::{Wait, adapter, assert_works, buffer_with, experimental, upload_ones};

#[test]
fn the_device_alone_gives_the_kernels_that_the_adapter_gives() {
    let (instance, adapter) = adapter();
    let mut descriptor = wgpu::DeviceDescriptor { experimental_features: experimental(), ..Default::default() };
    extend_device_descriptor(adapter, &mut descriptor);
    let (device, queue) = block_on(adapter.request_device(&descriptor)).unwrap();
    let [found, mut listed] =
        [Capabilities::of_device(&device), Capabilities::of(instance, adapter)].map(|capabilities| {
            let gpu = Context::new(&device, &queue, capabilities);
            assert_works(&gpu);
            gpu.matmul(&upload_ones(&gpu, &[64, 256])).max_columns(64).kernels()
        });
    let info = adapter.get_info();
    if info.backend == wgpu::Backend::Vulkan && ![0x10DE, 0x1002].contains(&info.vendor) {
        listed.retain(|kernel| !kernel.name().starts_with("cooperative"));
    }
    assert_eq!(found, listed);
    assert!(found.iter().any(|kernel| kernel.name() == "int8"), "{found:?}");
}

#[test]
fn a_descriptor_keeps_all_that_the_app_asked_for() {
    let (adapter, most) = (&adapter().1, adapter().1.limits());
    // These limits allow no compute shader.
    let limits = wgpu::Limits::downlevel_webgl2_defaults().using_resolution(most.clone());
    let features = adapter.features() & Features::DEPTH_CLIP_CONTROL;
    let mut descriptor = wgpu::DeviceDescriptor {
        label: Some("the app's"),
        required_features: features,
        required_limits: limits.clone(),
        ..Default::default()
    };
    extend_device_descriptor(adapter, &mut descriptor);
    assert_eq!(descriptor.label, Some("the app's"));
    assert_eq!(descriptor.required_features, features | lutquant::device_descriptor(adapter).required_features);
    assert!(limits.check_limits(&descriptor.required_limits));
    assert_eq!(descriptor.required_limits.max_storage_buffer_binding_size, most.max_storage_buffer_binding_size);
    let (device, queue) = block_on(adapter.request_device(&descriptor)).unwrap();
    assert_works(&Context::new(&device, &queue, Capabilities::of_device(&device)));
}

#[test]
fn the_apps_handlers_and_scopes_see_its_own_errors_and_no_others() {
    let (device, queue) = block_on(adapter().1.request_device(&Default::default())).unwrap();
    let (uncaptured, losses) = (Arc::new(Mutex::new(Vec::new())), Arc::new(AtomicUsize::new(0)));
    let (errors, count) = (uncaptured.clone(), losses.clone());
    device.on_uncaptured_error(Arc::new(move |error| errors.lock().unwrap().push(error.to_string())));
    device.set_device_lost_callback(move |_, _| _ = count.fetch_add(1, SeqCst));

    let gpu = Context::new(&device, &queue, Capabilities::of_device(&device));
    let (frames, has_ended) = (AtomicUsize::new(0), AtomicBool::new(false));
    std::thread::scope(|threads| {
        let renderer = threads.spawn(|| render(&gpu, &frames, &has_ended));
        let guest = threads.spawn(|| {
            let with_a_mistake = device.push_error_scope(ErrorFilter::Validation);
            make_a_mistake(&device, "before");
            let clean = device.push_error_scope(ErrorFilter::Validation);
            let first = frames.load(SeqCst);
            while frames.load(SeqCst) < first + 20 && !renderer.is_finished() {
                work_and_fail(&gpu);
            }
            assert!(block_on(clean.pop()).is_none());
            assert!(block_on(with_a_mistake.pop()).unwrap().to_string().contains("before"));
            work_and_fail(&gpu);
            renderer
        });
        let renderer = guest.join();
        has_ended.store(true, SeqCst);
        renderer.unwrap().join().unwrap();
    });

    make_a_mistake(&device, "after");
    assert!(matches!(&uncaptured.lock().unwrap()[..], [only] if only.contains("after")), "{uncaptured:?}");
    assert_eq!(losses.load(SeqCst), 0);
    device.destroy();
    assert!(matches!(gpu.create_buffer(&[1]).refusal(), Error::DeviceLost));
    drop(gpu);
    assert_comes_true(|| device.poll(wgpu::PollType::Poll).is_ok() && losses.load(SeqCst) == 1);
}

/// Meets errors of the device while compiling, binding, submitting and reading.
fn work_and_fail(gpu: &Context) {
    assert_works(gpu);
    let broken = Context::new(gpu.device(), gpu.queue(), Capabilities::default());
    broken.sabotage_shaders("@compute");
    assert!(matches!(broken.matmul(&upload_ones(&broken, &[3, 32])).prepare().refusal(), Error::Device { .. }));

    let op = gpu.matmul(&upload_ones(gpu, &[3, 32])).prepare().wait();
    let [x, y] = [32, 3].map(|length| gpu.create_zeroed_buffer(4 * length).wait());
    let call = op.bind(&x, &y, 1).unwrap();
    y.destroy();
    for error in [gpu.submit(&call).refusal(), gpu.read::<f32>(&y).refusal(), op.bind(&x, &y, 1).unwrap_err()] {
        assert!(matches!(error, Error::Device { .. }), "{error}");
    }
}

/// Draws a pixel in a new colour every frame, and reads it back. Every other frame makes a mistake in its scope.
fn render(gpu: &Context, frames: &AtomicUsize, has_ended: &AtomicBool) {
    const SHADER: &str = "
        struct Vertex { @builtin(position) position: vec4<f32>, @location(0) @interpolate(flat) frame: u32 }
        @vertex fn vertex(@builtin(vertex_index) frame: u32) -> Vertex { return Vertex(vec4(0, 0, 0, 1), frame); }
        @fragment fn fragment(vertex: Vertex) -> @location(0) u32 { return vertex.frame; }";
    let (device, format) = (gpu.device(), wgpu::TextureFormat::R32Uint);
    let module = &device.create_shader_module(wgpu::ShaderModuleDescriptor {
        label: None,
        source: wgpu::ShaderSource::Wgsl(SHADER.into()),
    });
    let (entry_point, targets) = (None, &[Some(format.into())]);
    let pipeline = device.create_render_pipeline(&wgpu::RenderPipelineDescriptor {
        label: None,
        layout: None,
        vertex: wgpu::VertexState { module, entry_point, compilation_options: Default::default(), buffers: &[] },
        fragment: Some(wgpu::FragmentState { module, entry_point, compilation_options: Default::default(), targets }),
        primitive: wgpu::PrimitiveState { topology: wgpu::PrimitiveTopology::PointList, ..Default::default() },
        depth_stencil: None,
        multisample: Default::default(),
        multiview_mask: None,
        cache: None,
    });
    let texture = device.create_texture(&wgpu::TextureDescriptor {
        label: None,
        size: Default::default(),
        mip_level_count: 1,
        sample_count: 1,
        dimension: wgpu::TextureDimension::D2,
        format,
        usage: wgpu::TextureUsages::RENDER_ATTACHMENT | wgpu::TextureUsages::COPY_SRC,
        view_formats: &[],
        #[cfg(not(wgpu_30))]
        texture_binding_view_dimension: None,
    });
    let view = &texture.create_view(&Default::default());

    while !has_ended.load(SeqCst) {
        let (frame, scope) = (frames.fetch_add(1, SeqCst) as u32, device.push_error_scope(ErrorFilter::Validation));
        let pixel = buffer_with(gpu, 4, wgpu::BufferUsages::COPY_DST | wgpu::BufferUsages::MAP_READ);
        let mut encoder = device.create_command_encoder(&Default::default());
        let target =
            wgpu::RenderPassColorAttachment { view, depth_slice: None, resolve_target: None, ops: Default::default() };
        let mut pass = encoder.begin_render_pass(&wgpu::RenderPassDescriptor {
            color_attachments: &[Some(target)],
            ..Default::default()
        });
        pass.set_pipeline(&pipeline);
        pass.draw(frame..frame + 1, 0..1);
        drop(pass);
        let copy = wgpu::TexelCopyBufferInfo { buffer: &pixel, layout: Default::default() };
        encoder.copy_texture_to_buffer(texture.as_image_copy(), copy, texture.size());
        gpu.queue().submit([encoder.finish()]);

        let (sender, mapped) = std::sync::mpsc::channel();
        pixel.map_async(wgpu::MapMode::Read, .., move |result| sender.send(result).unwrap());
        device.poll(wgpu::PollType::wait_indefinitely()).unwrap();
        mapped.recv().unwrap().unwrap();
        assert_eq!(pixel.get_mapped_range(..).unwrap()[..], frame.to_le_bytes());
        if frame % 2 == 1 {
            make_a_mistake(device, "in a frame");
        }
        let error = block_on(scope.pop()).map(|error| error.to_string().contains("in a frame"));
        assert_eq!(error, (frame % 2 == 1).then_some(true));
    }
}

fn make_a_mistake(device: &wgpu::Device, label: &str) {
    _ = device.create_sampler(&wgpu::SamplerDescriptor {
        label: Some(label),
        lod_min_clamp: -1.0,
        ..Default::default()
    });
}
