//! Brings the GPU to its full clock before anything is timed.
//!
//! An H100 slows to a third after a few seconds of light load, such as checking results on the CPU, and takes about
//! 200 ms of heavy load to recover. Short warm-ups miss that, and long ones before every row would take minutes.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use anyhow::Result;
use lutquant::{Context, wgpu};

use super::plain;

const CALIBRATION: Duration = Duration::from_millis(400);
const PATIENCE: Duration = Duration::from_secs(1);

static PROBE: OnceLock<Probe> = OnceLock::new();

struct Probe {
    gpu: Context,
    pipeline: wgpu::ComputePipeline,
    group: wgpu::BindGroup,
    best: Duration,
}

/// Learns how fast `gpu` can go. Once is enough, since all devices of a run share one adapter.
pub fn calibrate(gpu: &Context) -> Result<()> {
    if gpu.device().adapter_info().device_type == wgpu::DeviceType::Cpu {
        return Ok(());
    }
    let pipeline = plain::pipeline(gpu, wgpu::include_wgsl!("clocks.wgsl"), "main");
    let group = plain::bind_group(gpu, &pipeline, [&pollster::block_on(gpu.create_zeroed_buffer(4))?]);
    let mut probe = Probe { gpu: gpu.clone(), pipeline, group, best: Duration::MAX };
    let start = Instant::now();
    while start.elapsed() < CALIBRATION {
        probe.best = probe.best.min(probe.time()?);
    }
    PROBE.get_or_init(|| probe);
    Ok(())
}

/// Loads the GPU until it is as fast as it was when calibrated.
pub fn raise() -> Result<()> {
    let Some(probe) = PROBE.get() else { return Ok(()) };
    let start = Instant::now();
    while probe.time()? > probe.best.mul_f32(1.05) && start.elapsed() < PATIENCE {}
    Ok(())
}

impl Probe {
    fn time(&self) -> Result<Duration> {
        let mut encoder = self.gpu.device().create_command_encoder(&Default::default());
        let mut pass = encoder.begin_compute_pass(&Default::default());
        pass.set_pipeline(&self.pipeline);
        pass.set_bind_group(0, &self.group, &[]);
        pass.dispatch_workgroups(1 << 15, 1, 1);
        drop(pass);
        let (commands, start) = (encoder.finish(), Instant::now());
        self.gpu.queue().submit([commands]);
        self.gpu.device().poll(wgpu::PollType::wait_indefinitely())?;
        Ok(start.elapsed())
    }
}
