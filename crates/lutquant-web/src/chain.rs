//! The benchmark's chain of matmuls, for `cargo xtask web --bench`: an m×k matrix, then a k×m one, and so on.

use anyhow::{Result, ensure};
use lutquant::synthetic::{Random, scale_for_rms};
use lutquant::{Call, Context, DeviceRequest, Format, Matrix, Precision, Weights, prepare_all, reference, wgpu};
use wasm_bindgen::prelude::*;

use crate::to_js;

/// Many pairs of matrices on the GPU, so that none stays in a cache.
#[wasm_bindgen]
pub struct Chain {
    gpu: Context,
    format: Format,
    shape: [usize; 2],
    /// Those of a pair. Every pair holds the same.
    blocks: [Vec<u8>; 2],
    weights: Vec<Weights>,
    calls: Vec<Call>,
}

#[wasm_bindgen]
impl Chain {
    /// Opens a device, and uploads to it.
    pub async fn open(format: &str, m: usize, k: usize, pairs: usize) -> Result<Chain, JsError> {
        let gpu = DeviceRequest::new().optional_features(wgpu::Features::TIMESTAMP_QUERY).open().await?;
        crate::report_device_errors(&gpu);
        let format: Format = format.parse()?;
        // A pair of matmuls then keeps the vector's size.
        let scale = scale_for_rms(format, ((m * k) as f32).powf(-0.25));
        let blocks = [0, 1].map(|seed| Random(seed).blocks(format, m * k, scale));
        let mut chain = Self { gpu, format, shape: [m, k], blocks, weights: Vec::new(), calls: Vec::new() };
        for index in 0..2 * pairs {
            let weights = chain.gpu.upload(&chain.matrix(index)?).await?;
            chain.weights.push(weights);
        }
        Ok(chain)
    }

    /// Binds the chain for `n` columns, checks its first two matmuls, and returns their kernels.
    pub async fn bind(&mut self, n: usize) -> Result<String, JsError> {
        self.bind_checked(n).await.map_err(to_js)
    }

    /// The microseconds of one matmul, by timestamps around `steps` of them.
    pub async fn time(&self, steps: usize) -> Result<f64, JsError> {
        let device = self.gpu.device();
        let query_set = &device.create_query_set(&wgpu::QuerySetDescriptor {
            label: None,
            ty: wgpu::QueryType::Timestamp,
            count: 2,
        });
        let usage = wgpu::BufferUsages::QUERY_RESOLVE | wgpu::BufferUsages::COPY_SRC;
        let stamps =
            device.create_buffer(&wgpu::BufferDescriptor { label: None, size: 16, usage, mapped_at_creation: false });
        let writes = wgpu::ComputePassTimestampWrites {
            query_set,
            beginning_of_pass_write_index: Some(0),
            end_of_pass_write_index: Some(1),
        };
        let mut encoder = device.create_command_encoder(&Default::default());
        let mut pass =
            encoder.begin_compute_pass(&wgpu::ComputePassDescriptor { label: None, timestamp_writes: Some(writes) });
        let (opening, round) = self.calls.split_at(1);
        opening.iter().chain(round.iter().cycle().skip(1)).take(steps).for_each(|call| call.record(&mut pass));
        drop(pass);
        encoder.resolve_query_set(query_set, 0..2, &stamps, 0);
        self.gpu.queue().submit([encoder.finish()]);
        let nanoseconds: Vec<u64> = self.gpu.read(&stamps).await?;
        Ok((nanoseconds[1] - nanoseconds[0]) as f64 / 1e3 / steps as f64)
    }

    /// Frees the GPU's memory.
    pub fn close(self) {
        self.gpu.device().destroy();
    }
}

impl Chain {
    fn matrix(&self, index: usize) -> Result<Matrix<'_>, lutquant::Error> {
        Matrix::new(self.format, &[self.shape[index % 2], self.shape[1 - index % 2]], &self.blocks[index % 2])
    }

    /// The first call is the first matmul on the chain's input. The others are a round, on their own results.
    async fn bind_checked(&mut self, n: usize) -> Result<String> {
        let ([m, k], gpu) = (self.shape, &self.gpu);
        let ops = prepare_all(self.weights.iter().map(|weights| gpu.matmul(weights).tuned_for(&[n]).prepare())).await?;
        let mut x = Random(2).values(n * k);
        let results = [gpu.create_buffer(&vec![0f32; n * m]).await?, gpu.create_buffer(&x).await?];
        self.calls = vec![ops[0].bind(&gpu.create_buffer(&x).await?, &results[0], n)?];
        for (index, op) in ops.iter().enumerate() {
            self.calls.push(op.bind(&results[1 - index % 2], &results[index % 2], n)?);
        }
        for (index, call) in [&self.calls[0], &self.calls[2]].into_iter().enumerate() {
            gpu.submit(call).await?;
            let y: Vec<f32> = gpu.read(&results[index]).await?;
            let last_column = |values: &[f32]| values[values.len() / n * (n - 1)..].to_vec();
            let error =
                reference::nmse(&last_column(&y), &reference::matmul(&self.matrix(index)?, &last_column(&x), 1)?);
            ensure!(error <= Precision::Fast.error_bound(), "a matmul is wrong, with an error of {error:e}");
            x = y;
        }
        Ok(format!("{} {}", ops[0].kernel(n), ops[1].kernel(n)))
    }
}
