//! The layers between burn's own ops, against its dense layers on the decoded weights. They need an adapter.

use std::sync::LazyLock;

use burn::module::{Module, Param};
use burn::nn::{Embedding, Linear};
use burn::tensor::wgpu::WgpuSetup;
use burn::tensor::{DType, Device, Int, Tensor, TensorData, s};
use lutquant::files::{ElementType, Model};
use lutquant::synthetic::{Random, scale_for_rms};
use lutquant::{AsMatrix, Format, Matrix, Precision, reference};
use lutquant_burn::{Bridge, Error, QuantizedEmbeddingConfig, QuantizedLinear, QuantizedLinearConfig};
use lutquant_files::write::GgufWriter;
use pollster::block_on;

/// An odd number of rows, which ends inside a tile.
const SHAPE: [usize; 2] = [37, 256];

static BURN: LazyLock<(Device, WgpuSetup)> = LazyLock::new(|| Device::wgpu_options().init_with_setup().unwrap());
static BRIDGE: LazyLock<Bridge> = LazyLock::new(|| block_on(Bridge::new(&BURN.0, &BURN.1)).unwrap());

#[test]
fn linear_layers_agree_with_dense_ones_for_any_batch() {
    for (format, precision, bound) in [(Format::Iq4Nl, Precision::Exact, 1e-10), (Format::Iq2Xs, Precision::Fast, 2e-4)]
    {
        let (layer, dense) = pair(format, SHAPE, config().with_precision(precision));
        assert_eq!([layer.d_output(), layer.d_input()], SHAPE);
        let x = random([256]).tanh();
        assert_near(layer.forward(x.clone()).unwrap() * 2, dense.forward(x) * 2, bound);
        // The last is more than one submission.
        for shape in [[1, 1, 256], [2, 3, 256], [3, 200, 256]] {
            let x = random(shape).tanh();
            assert_near(layer.forward(x.clone()).unwrap() * 2, dense.forward(x) * 2, bound);
        }
        assert_eq!(layer.forward(Tensor::<3>::empty([2, 0, 256], &BURN.0)).unwrap().dims(), [2, 0, 37]);
    }
}

#[test]
fn inputs_may_have_any_strides() {
    let (layer, dense) = exact_pair(SHAPE);
    for x in [
        random([2, 256, 3]).swap_dims(1, 2),
        random([3, 2, 256]).swap_dims(0, 1),
        random([2, 3, 300]).slice(s![.., .., 7..263]),
        random([4, 3, 256]).slice(s![2..]),
        random([2, 6, 512]).slice(s![.., ..;2, ..;2]),
        random([1, 1, 256]).expand([2, 3, 256]),
    ] {
        assert_near(layer.forward(x.clone()).unwrap(), dense.forward(x), 1e-10);
    }
}

/// Nothing waits until the end, and burn reuses each step's memory for the next.
#[test]
fn a_long_chain_stays_in_order_with_burns_work_on_several_threads() {
    let (layer, dense) = exact_pair([256, 256]);
    let chain = |mut x: Tensor<2>, forward: &dyn Fn(Tensor<2>) -> Tensor<2>| {
        for step in 0..40 {
            x = x.clone() * 0.5 + forward(forward(x.tanh())) + Tensor::<2>::from_data([[step as f32 / 40.0]], &BURN.0);
        }
        x
    };
    let x = random([2, 256]) * 3;
    std::thread::scope(|threads| {
        let run = || chain(x.clone(), &|x| layer.forward(x).unwrap());
        for y in [threads.spawn(run), threads.spawn(run)] {
            assert_near(y.join().unwrap(), chain(x.clone(), &|x| dense.forward(x)), 1e-10);
        }
    });
}

#[test]
fn f16_goes_in_and_out_where_the_device_has_it() {
    let (config, x) = (config().with_precision(Precision::Exact).with_dtype(DType::F16), random([3, 256]));
    if !BURN.0.supports_dtype(DType::F16) {
        let refusal = block_on(config.load(&BRIDGE, &gguf(Format::Iq4Nl, SHAPE), "x.weight"));
        return assert!(matches!(refusal, Err(Error::UnsupportedType { .. })));
    }
    let ((layer, dense), x) = (pair(Format::Iq4Nl, SHAPE, config), x.cast(DType::F16));
    let y = layer.forward(x.clone()).unwrap();
    assert_eq!(y.dtype(), DType::F16);
    assert_near(y.cast(DType::F32), dense.forward(x.cast(DType::F32)), 1e-6);
}

#[test]
fn safetensors_fp4_loads_with_its_scale() {
    let header = r#"{"x.weight": {"dtype": "U8", "shape": [2, 32], "data_offsets": [0, 64]},
        "x.weight_scale": {"dtype": "F8_E4M3", "shape": [2, 4], "data_offsets": [64, 72]},
        "x.weight_scale_2": {"dtype": "F32", "shape": [], "data_offsets": [72, 76]},
        "x.bias": {"dtype": "BF16", "shape": [2], "data_offsets": [76, 80]}}"#;
    // Every weight is 1 before its scale, and the biases are 1 and -2.
    let data = [&[0x22; 64][..], &[0x38; 8], &0.25f32.to_le_bytes(), &[0x80, 0x3F, 0x00, 0xC0]].concat();
    let model = Model::from_bytes([&(header.len() as u64).to_le_bytes(), header.as_bytes(), &data].concat()).unwrap();
    let layer = block_on(config().with_precision(Precision::Exact).load(&BRIDGE, &model, "x.weight")).unwrap();
    assert_eq!(values(layer.forward(Tensor::<1>::ones([64], &BURN.0)).unwrap()), [17.0, 14.0]);
}

#[test]
fn embeddings_equal_dense_ones() {
    let model = gguf(Format::Iq3S, SHAPE);
    let layer = block_on(QuantizedEmbeddingConfig::new().load(&BRIDGE, &model, "x.weight")).unwrap();
    assert_eq!([layer.n_embedding(), layer.d_model()], SHAPE);
    let dense = Embedding { weight: Param::from_tensor(decoded(&model, "x.weight")) };
    for (dtype, beyond) in [(DType::I32, 37), (DType::I64, (1i64 << 32) + 5)] {
        let ids = |ids: [[i64; 2]; 3]| Tensor::<2, Int>::from_data(ids, (&BURN.0, dtype)).transpose();
        if dtype == DType::I32 || BURN.0.supports_dtype(dtype) {
            let within = ids([[35, 4], [-1, 4], [16, 7]]) + 1;
            assert_near(layer.forward(within.clone()).unwrap() * 2, dense.forward(within) * 2, 0.0);
            assert_eq!(values(layer.forward(ids([[-1, beyond]; 3])).unwrap()), [0.0; 6 * 256]);
        }
    }
}

#[test]
fn mistakes_are_named_and_leave_the_layer_usable() {
    let (layer, dense) = exact_pair(SHAPE);
    let message = |error: Option<Error>| error.expect("it was not refused").to_string();
    assert_eq!(
        message(layer.forward(random([256, 3])).err()),
        "the input has the shape [256, 3], but its last axis must be 256"
    );
    let wide = layer.forward(Tensor::<1>::empty([256], (&BURN.0, DType::Flex32)));
    assert!(message(wide.err()).starts_with("the input is Flex32, but the layer takes F32"));

    let blocks = Random(1).blocks(Format::Iq4Nl, 2 * 3 * 32, 0.01);
    let init = |config: QuantizedLinearConfig, shape: &[usize], bias: Option<&[f32]>| {
        message(block_on(config.init(&BRIDGE, &Matrix::new(Format::Iq4Nl, shape, &blocks).unwrap(), bias)).err())
    };
    assert_eq!(
        init(config(), &[2, 3, 32], None),
        "the weights have the shape [2, 3, 32], but a layer needs one matrix"
    );
    assert!(init(config().with_dtype(DType::BF16), &[6, 32], None).ends_with("not in BF16"));
    assert!(init(config(), &[6, 32], Some(&[1.0; 5])).contains("the length of the bias"));
    assert!(
        message(block_on(config().load(&BRIDGE, &gguf(Format::Q8_0, SHAPE), "y.weight")).err()).contains("y.weight")
    );

    let (device, queue) = block_on(BURN.1.adapter.request_device(&Default::default())).unwrap();
    let other_setup = WgpuSetup { device, queue, ..BURN.1.clone() };
    assert_eq!(
        message(block_on(Bridge::new(&BURN.0, &other_setup)).err()),
        "wrong device: the setup is that of another"
    );
    let other_device = Device::wgpu_options().setup(other_setup).init().unwrap();
    assert!(matches!(layer.forward(Tensor::<1>::empty([256], &other_device)), Err(Error::WrongDevice { .. })));

    assert_eq!(layer.num_params(), 0);
    assert_near(layer.forward(random([256])).unwrap(), dense.forward(random([256])), 1e-10);
}

/// A software adapter takes seconds for each kernel.
fn config() -> QuantizedLinearConfig {
    QuantizedLinearConfig::new().with_tuned_for(&[1])
}

fn exact_pair(shape: [usize; 2]) -> (QuantizedLinear, Linear) {
    pair(Format::Iq4Nl, shape, config().with_precision(Precision::Exact))
}

/// A quantized layer with a bias, and its dense twin.
fn pair(format: Format, shape: [usize; 2], config: QuantizedLinearConfig) -> (QuantizedLinear, Linear) {
    let model = gguf(format, shape);
    let weight = Param::from_tensor(decoded(&model, "x.weight").transpose());
    let bias = Some(Param::from_tensor(decoded(&model, "x.bias").flatten(0, 1)));
    (block_on(config.load(&BRIDGE, &model, "x.weight")).unwrap(), Linear { weight, bias })
}

fn gguf(format: Format, [m, k]: [usize; 2]) -> Model {
    let mut writer = GgufWriter::new();
    writer.tensor("x.weight", ElementType::from_ggml_id(format.ggml_id()), &[m as u64, k as u64]);
    writer.tensor("x.bias", ElementType::F32, &[m as u64]);
    let (blocks, bias) = (Random(1).blocks(format, m * k, scale_for_rms(format, 0.03)), Random(2).values(m));
    Model::from_bytes(writer.to_bytes(&[&blocks, bytemuck::cast_slice(&bias)]).unwrap()).unwrap()
}

fn decoded(model: &Model, name: &str) -> Tensor<2> {
    let tensor = model.tensor(name).unwrap();
    let shape = tensor.as_matrix().unwrap().descriptor().clone();
    let weights = reference::dequantize(&tensor, 0..shape.rows()).unwrap();
    Tensor::from_data(TensorData::new(weights, [shape.rows(), shape.row_length()]), &BURN.0)
}

fn random<const D: usize>(shape: [usize; D]) -> Tensor<D> {
    Tensor::from_data(TensorData::new(Random(3).values(shape.iter().product()), shape), &BURN.0)
}

fn values<const D: usize>(tensor: Tensor<D>) -> Vec<f32> {
    tensor.into_data().try_into_vec().unwrap()
}

#[track_caller]
fn assert_near<const D: usize>(actual: Tensor<D>, expected: Tensor<D>, bound: f64) {
    assert_eq!(actual.dims(), expected.dims());
    let (shape, error) = (actual.dims(), reference::nmse(&values(actual), &values(expected)));
    assert!(error <= bound, "the error is {error:e} for {shape:?}");
}
