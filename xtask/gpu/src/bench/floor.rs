//! The floors under our ops: floor.wgsl on as many bytes, each dispatch waiting for the one before.

use anyhow::Result;
use lutquant::{Context, wgpu};
use pollster::block_on;

use super::{plain, timing};

const BYTES_PER_WORKGROUP: usize = 1024 * 16;

/// One step of a chain that reads each of `matrices` in turn.
pub fn time(gpu: &Context, matrices: &[Vec<u8>], steps: usize) -> Result<f64> {
    let floor = Floor::new(gpu, "main")?;
    let reading = |bytes: &Vec<u8>| Ok(vec![floor.dispatch(bytes, None, bytes.len())?]);
    floor.time(&matrices.iter().map(reading).collect::<Result<Vec<_>>>()?, steps)
}

/// Reading `input` and writing `output_bytes`, in as few dispatches as the device's bindings allow.
pub fn time_with_output(gpu: &Context, input: &[u8], output_bytes: usize, steps: usize) -> Result<f64> {
    let floor = Floor::new(gpu, "read_and_write")?;
    let most = gpu.device().limits().max_storage_buffer_binding_size.min(1 << 29) as usize;
    let pieces = input.len().max(output_bytes).div_ceil(most);
    let moving = |input: &[u8]| {
        let output = block_on(gpu.create_zeroed_buffer((output_bytes / pieces) as u64))?;
        floor.dispatch(input, Some(&output), output_bytes / pieces)
    };
    floor.time(&[input.chunks(input.len().div_ceil(pieces)).map(moving).collect::<Result<_>>()?], steps)
}

struct Floor<'a> {
    gpu: &'a Context,
    pipeline: wgpu::ComputePipeline,
    sink: wgpu::Buffer,
}

struct Dispatch {
    group: wgpu::BindGroup,
    workgroups: u32,
}

impl<'a> Floor<'a> {
    fn new(gpu: &'a Context, entry_point: &str) -> Result<Self> {
        let pipeline = plain::pipeline(gpu, wgpu::include_wgsl!("floor.wgsl"), entry_point);
        Ok(Self { gpu, pipeline, sink: block_on(gpu.create_zeroed_buffer(4))? })
    }

    /// The workgroups share `bytes` among them.
    fn dispatch(&self, input: &[u8], output: Option<&wgpu::Buffer>, bytes: usize) -> Result<Dispatch> {
        let input = block_on(self.gpu.create_buffer(input))?;
        let group = plain::bind_group(self.gpu, &self.pipeline, [&input, &self.sink].into_iter().chain(output));
        Ok(Dispatch { group, workgroups: bytes.div_ceil(BYTES_PER_WORKGROUP) as u32 })
    }

    /// Times `steps` steps, which take `turns` in turn.
    fn time(&self, turns: &[Vec<Dispatch>], steps: usize) -> Result<f64> {
        let record = |pass: &mut wgpu::ComputePass<'_>, step: usize| {
            for Dispatch { group, workgroups } in &turns[step % turns.len()] {
                pass.set_pipeline(&self.pipeline);
                pass.set_bind_group(0, group, &[]);
                pass.dispatch_workgroups(*workgroups, 1, 1);
            }
        };
        // Recording can take the CPU longer than reading takes the GPU, and is no part of the floor.
        match timing::gpu_time(self.gpu, steps, 3, record)? {
            Some(us) => Ok(us),
            None => Ok(timing::time(self.gpu, steps, record)?.wall_us),
        }
    }
}
