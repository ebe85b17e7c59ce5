use burn::backend::Wgpu;
use burn::module::Module;
use burn::tensor::{DType, Int, IntDType, Tensor};
use lutquant::files::Model;
use lutquant::{AsMatrix, Call, GetRows, View};

use crate::bridge::{Bridge, wrong_device};
use crate::error::Result;
use crate::launch::{Rowwise, enqueue};

/// Looks up rows of a quantized table of `[n_embedding, d_model]`, as `burn::nn::Embedding` does.
#[derive(Module, Debug)]
pub struct QuantizedEmbedding {
    #[module(skip)]
    bridge: Bridge,
    #[module(skip)]
    op: GetRows,
    #[module(skip)]
    dtype: DType,
}

/// The options of a [`QuantizedEmbedding`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct QuantizedEmbeddingConfig {
    dtype: Option<DType>,
}

impl QuantizedEmbeddingConfig {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The type of the output: f32 or f16. The default is the device's.
    pub fn with_dtype(self, dtype: impl Into<DType>) -> Self {
        Self { dtype: Some(dtype.into()) }
    }

    /// The layer whose table is the tensor `name` of `model`.
    pub async fn load(&self, bridge: &Bridge, model: &Model, name: &str) -> Result<QuantizedEmbedding> {
        self.init(bridge, &model.tensor(name)?).await
    }

    /// The layer of any matrix.
    pub async fn init(&self, bridge: &Bridge, table: &impl AsMatrix) -> Result<QuantizedEmbedding> {
        let (dtype, float_type) = bridge.float_type(self.dtype)?;
        let op = bridge.context().get_rows(&bridge.upload(table).await?).output_type(float_type).prepare().await?;
        Ok(QuantizedEmbedding { bridge: bridge.clone(), op, dtype })
    }
}

impl QuantizedEmbedding {
    /// From `[batch, tokens]` ids of any integer type to `[batch, tokens, d_model]`. An id out of range gives zeros.
    pub fn forward(&self, ids: Tensor<2, Int>) -> Result<Tensor<3>> {
        self.bridge.ensure_holds(&ids.device())?;
        let [batch, tokens] = ids.dims();
        let shape = [batch, tokens, self.d_model()];
        if shape.contains(&0) {
            return Ok(Tensor::empty(shape, (self.bridge.device(), self.dtype)));
        }
        // A wide id that is out of range must not wrap into it.
        let beyond = self.n_embedding() as i64;
        let ids = match ids.dtype() {
            DType::I32 | DType::U32 => ids,
            DType::I64 => ids.clamp(-1, beyond).cast(IntDType::I32),
            DType::U64 => ids.clamp(0, beyond).cast(IntDType::I32),
            _ => ids.cast(IntDType::I32),
        };
        let ids = ids.try_into_primitive::<Wgpu>().map_err(|cause| wrong_device(format!("{cause:?}")))?;
        Ok(enqueue(self.bridge.context(), &self.op, ids, shape, self.dtype))
    }

    /// The rows of the table.
    pub fn n_embedding(&self) -> usize {
        self.op.weights().descriptor().rows()
    }

    /// The length of each.
    pub fn d_model(&self) -> usize {
        self.op.weights().descriptor().row_length()
    }
}

impl Rowwise for GetRows {
    fn bind_rows(&self, ids: View<'_>, output: View<'_>, rows: usize) -> Result<Call, lutquant::Error> {
        self.bind(ids, output, rows)
    }
}
