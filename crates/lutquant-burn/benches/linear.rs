//! A quantized layer beside burn's own f16 layer, and beside lutquant alone, which shows what the bridge adds.
//!
//! A step is one of a chain that alternates 14336 × 4096 and its transpose. Each has weights of its own, so that they
//! come from memory as in a model. The time is the wall clock's, until the GPU is done.

use std::time::Instant;

use burn::module::Param;
use burn::nn::Linear;
use burn::tensor::{DType, Device, Tensor, TensorData};
use lutquant::synthetic::{Random, scale_for_rms};
use lutquant::{Call, Context, FloatType, Format, Matrix, reference, wgpu};
use lutquant_burn::{Bridge, QuantizedLinear, QuantizedLinearConfig};
use pollster::block_on;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const FORMAT: Format = Format::Iq4Nl;
const LAYERS: usize = 8;
const RUNS: usize = 9;
const ROWS: [usize; 3] = [1, 8, 512];

fn main() -> Result<()> {
    let (device, setup) = Device::wgpu_options().init_with_setup()?;
    let (bridge, adapter) = (block_on(Bridge::new(&device, &setup))?, setup.adapter.get_info());
    // A software adapter only shows that this runs.
    let (wide, narrow, laps) =
        if adapter.device_type == wgpu::DeviceType::Cpu { (96, 64, 1) } else { (14336, 4096, 32) };
    let shapes = [[wide, narrow], [narrow, wide]];
    // This scale keeps the activations of the chain in range.
    let blocks =
        shapes.map(|[m, k]| Random(k as u64).blocks(FORMAT, m * k, scale_for_rms(FORMAT, (k as f32).powf(-0.5))));
    let matrices = (0..LAYERS).map(|layer| Matrix::new(FORMAT, &shapes[layer % 2], &blocks[layer % 2]));
    let matrices: Vec<Matrix<'_>> = matrices.collect::<std::result::Result<_, _>>()?;

    let config = QuantizedLinearConfig::new().with_dtype(DType::F16).with_tuned_for(&ROWS);
    let quantize = |matrix| Ok(block_on(config.init(&bridge, matrix, None))?);
    let quantized: Vec<QuantizedLinear> = matrices.iter().map(quantize).collect::<Result<_>>()?;
    let dense: Vec<Linear> = matrices.iter().map(|matrix| dense(matrix, &device)).collect::<Result<_>>()?;

    println!("{}, {}; µs a step", adapter.name, adapter.driver_info);
    println!("Rows | burn f16 | {FORMAT} in burn | Ratio | Alone | A submission a step | With tanh: f16 / {FORMAT}");
    for rows in ROWS {
        let x = TensorData::new(Random(1).values(rows * narrow), [rows, narrow]);
        let x = Tensor::<2>::from_data(x, &device).cast(DType::F16);
        let ours = |x: Tensor<2>, layer: usize| -> Result<_> { Ok(quantized[layer].forward(x)?) };
        let theirs = |x: Tensor<2>, layer: usize| -> Result<_> { Ok(dense[layer].forward(x)) };
        let [actual, expected] = [(0..LAYERS).try_fold(x.clone(), ours)?, (0..LAYERS).try_fold(x.clone(), theirs)?]
            .map(|y| y.cast(DType::F32).into_data().try_into_vec::<f32>());
        let error = reference::nmse(&actual?, &expected?);
        if error.is_nan() || error > LAYERS as f64 * 2e-4 {
            return Err(format!("the chains disagree by {error:e}").into());
        }

        let in_burn = |step: &dyn Fn(Tensor<2>, usize) -> Result<Tensor<2>>| {
            median_us(laps, || {
                let _result = (0..LAYERS).cycle().take(laps * LAYERS).try_fold(x.clone(), step)?;
                Ok(device.sync()?)
            })
        };
        let [theirs_mixed, ours_mixed] =
            [in_burn(&|x, layer| Ok(theirs(x, layer)?.tanh()))?, in_burn(&|x, layer| Ok(ours(x, layer)?.tanh()))?];
        let [theirs, ours] = [in_burn(&theirs)?, in_burn(&ours)?];
        let [together, apart] = alone(bridge.context(), &matrices, rows, laps)?;
        print!("{rows} | {theirs:.1} | {ours:.1} | {:.2}× | ", theirs / ours);
        println!("{together:.1} | {apart:.1} | {theirs_mixed:.1} / {ours_mixed:.1}");
    }
    Ok(())
}

fn dense(matrix: &Matrix<'_>, device: &Device) -> Result<Linear> {
    let (m, k) = (matrix.descriptor().rows(), matrix.descriptor().row_length());
    let weights = Tensor::<2>::from_data(TensorData::new(reference::dequantize(matrix, 0..m)?, [m, k]), device);
    // As from a file, a row of the matrix is contiguous. burn calls that layout `Col`.
    let weights = weights.cast(DType::F16);
    device.sync()?;
    Ok(Linear { weight: Param::from_tensor(weights.transpose()), bias: None })
}

/// The same chain without burn, bound once: in a submission a lap, and in one a step as the bridge must have it.
fn alone(gpu: &Context, matrices: &[Matrix<'_>], rows: usize, laps: usize) -> Result<[f64; 2]> {
    let bytes = 2 * (rows * matrices[0].descriptor().rows()) as u64;
    let buffers = [block_on(gpu.create_zeroed_buffer(bytes))?, block_on(gpu.create_zeroed_buffer(bytes))?];
    let mut calls: Vec<Call> = Vec::new();
    for (layer, matrix) in matrices.iter().enumerate() {
        let builder = gpu.matmul(&block_on(gpu.upload(matrix))?).tuned_for(&[rows]);
        let op = block_on(builder.input_type(FloatType::F16).output_type(FloatType::F16).prepare())?;
        calls.push(op.bind(&buffers[layer % 2], &buffers[1 - layer % 2], rows)?);
    }
    let in_submissions_of = |steps: usize| {
        median_us(laps, || {
            for calls in (0..laps).flat_map(|_| calls.chunks(steps)) {
                let mut encoder = gpu.device().create_command_encoder(&Default::default());
                let mut pass = encoder.begin_compute_pass(&Default::default());
                calls.iter().for_each(|call| call.record(&mut pass));
                drop(pass);
                gpu.queue().submit([encoder.finish()]);
            }
            Ok(block_on(gpu.read::<u32>(buffers[0].slice(..4))).map(drop)?)
        })
    };
    Ok([in_submissions_of(LAYERS)?, in_submissions_of(1)?])
}

/// The first runs compile, tune and raise the GPU's clock.
fn median_us(laps: usize, run: impl Fn() -> Result<()>) -> Result<f64> {
    run()?;
    let start = Instant::now();
    while start.elapsed().as_millis() < 500 {
        run()?;
    }
    let mut times = Vec::new();
    for _ in 0..RUNS {
        let start = Instant::now();
        run()?;
        times.push(start.elapsed().as_secs_f64() * 1e6 / (laps * LAYERS) as f64);
    }
    times.sort_by(f64::total_cmp);
    Ok(times[RUNS / 2])
}
