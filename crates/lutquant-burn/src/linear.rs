use burn::backend::Wgpu;
use burn::module::Module;
use burn::tensor::{DType, Tensor};
use lutquant::files::Model;
use lutquant::{AsMatrix, Call, Matmul, Precision, View, reference};

use crate::bridge::{Bridge, wrong_device};
use crate::error::{Error, Result};
use crate::launch::{Rowwise, enqueue};

/// lutquant's limit for one call.
const MOST_ROWS: usize = 1 << 30;
/// Bounds the scratch memory, and the time of one submission.
const ROWS_PER_PART: usize = 512;

/// `y = x · Wᵀ + bias`, as `burn::nn::Linear` computes it, for a quantized `W` of `[d_output, d_input]`.
#[derive(Module, Debug)]
pub struct QuantizedLinear {
    #[module(skip)]
    bridge: Bridge,
    #[module(skip)]
    op: Matmul,
    #[module(skip)]
    dtype: DType,
}

/// The options of a [`QuantizedLinear`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct QuantizedLinearConfig {
    dtype: Option<DType>,
    precision: Precision,
    tuned_for: Vec<usize>,
}

impl QuantizedLinearConfig {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The type of the input and the output: f32 or f16. The default is the device's.
    pub fn with_dtype(self, dtype: impl Into<DType>) -> Self {
        Self { dtype: Some(dtype.into()), ..self }
    }

    /// The default, [`Precision::Fast`], may round the input to int8 or f16.
    pub fn with_precision(self, precision: Precision) -> Self {
        Self { precision, ..self }
    }

    /// Compiles kernels only for inputs of these numbers of rows, and for the largest, which shortens loading. Any
    /// other number still works.
    pub fn with_tuned_for(self, rows: &[usize]) -> Self {
        Self { tuned_for: rows.into(), ..self }
    }

    /// The layer whose weights are the tensor `name` of `model`. Beside `X.weight`, an `X.bias` is added too.
    pub async fn load(&self, bridge: &Bridge, model: &Model, name: &str) -> Result<QuantizedLinear> {
        let bias = name.strip_suffix("weight").map(|layer| format!("{layer}bias"));
        let bias = match bias.filter(|bias| model.info(bias).is_some()) {
            Some(bias) => Some(decode(&model.tensor(&bias)?)?),
            None => None,
        };
        self.init(bridge, &model.tensor(name)?, bias.as_deref()).await
    }

    /// The layer of any matrix, such as a [`Matrix::stack`](lutquant::Matrix::stack) of several tensors.
    pub async fn init(
        &self,
        bridge: &Bridge,
        weights: &impl AsMatrix,
        bias: Option<&[f32]>,
    ) -> Result<QuantizedLinear> {
        let (dtype, float_type) = bridge.float_type(self.dtype)?;
        let mut builder = (bridge.context().matmul(&bridge.upload(weights).await?))
            .max_columns(MOST_ROWS)
            .columns_per_part(ROWS_PER_PART)
            .tuned_for(&self.tuned_for)
            .precision(self.precision)
            .input_type(float_type)
            .output_type(float_type);
        if let Some(bias) = bias {
            builder = builder.bias(bias);
        }
        Ok(QuantizedLinear { bridge: bridge.clone(), op: builder.prepare().await?, dtype })
    }
}

impl QuantizedLinear {
    /// From `[.., d_input]` to `[.., d_output]`. It only queues the work. If the GPU then fails, burn reports that when
    /// the result is read.
    pub fn forward<const D: usize>(&self, input: Tensor<D>) -> Result<Tensor<D>> {
        self.bridge.ensure_holds(&input.device())?;
        let mut shape = input.dims();
        if shape.last() != Some(&self.d_input()) {
            return Err(Error::InputShape { shape: shape.into(), d_input: self.d_input() });
        } else if input.dtype() != self.dtype {
            return Err(Error::InputType { actual: input.dtype(), expected: self.dtype });
        }
        shape[D - 1] = self.d_output();
        if shape.contains(&0) {
            return Ok(Tensor::empty(shape, (self.bridge.device(), self.dtype)));
        }
        let input = input.try_into_primitive::<Wgpu>().map_err(|cause| wrong_device(format!("{cause:?}")))?;
        Ok(enqueue(self.bridge.context(), &self.op, input, shape, self.dtype))
    }

    /// The length of the input's last axis.
    pub fn d_input(&self) -> usize {
        self.op.weights().descriptor().row_length()
    }

    /// The length of the output's last axis.
    pub fn d_output(&self) -> usize {
        self.op.weights().descriptor().rows()
    }
}

impl Rowwise for Matmul {
    fn bind_rows(&self, input: View<'_>, output: View<'_>, rows: usize) -> Result<Call, lutquant::Error> {
        self.bind(input, output, rows)
    }
}

fn decode(tensor: &impl AsMatrix) -> Result<Vec<f32>> {
    let matrix = tensor.as_matrix()?;
    let shape = matrix.descriptor();
    Ok(reference::dequantize(&matrix, 0..shape.matrices() * shape.rows())?)
}
