//! Rows of weights as floats: all of them, a range, or those that ids name.

mod bind;
mod kernel;
pub(crate) mod reference;

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

pub(crate) use kernel::RowsProblem;

use self::bind::Prepared;
use crate::error::{Result, checked_count, ensure_at_most};
use crate::{Call, Context, FloatType, View, Weights};

/// Decodes weights to floats. It is cheap to clone.
///
/// The numbers are those of [`reference::dequantize`](crate::reference::dequantize), rounded to the output type. Only
/// the sign of a zero may differ, and what is subnormal as an f32 may become zero.
///
/// ```
/// # use lutquant::{Context, Format, Matrix};
/// # pollster::block_on(async {
/// # let gpu = Context::request().await?;
/// # let bytes = [[0x00, 0x40].as_slice(), &[0x88; 16]].concat().repeat(3);
/// let weights = gpu.upload(&Matrix::new(Format::Iq4Nl, &[3, 32], &bytes)?).await?;
/// let y = gpu.create_zeroed_buffer(4 * 3 * 32).await?;
/// gpu.submit(&gpu.dequantize(&weights).prepare().await?.bind(&y)?).await?;
/// assert_eq!(gpu.read::<f32>(&y).await?, [2.0; 3 * 32]);
/// # Ok::<(), lutquant::Error>(()) }).unwrap();
/// ```
#[derive(Clone, Debug)]
pub struct Dequantize(Arc<Prepared>);

/// Decodes the rows that ids on the GPU name, as for an embedding: ggml's `GET_ROWS`. It is as exact as
/// [`Dequantize`], shares its pipeline, and is cheap to clone.
#[derive(Clone, Debug)]
pub struct GetRows(Arc<Prepared>);

/// The options of a [`Dequantize`] or of a [`GetRows`].
#[derive(Clone, Debug)]
#[must_use]
pub struct RowsBuilder<Op> {
    context: Context,
    weights: Weights,
    output: FloatType,
    op: PhantomData<fn() -> Op>,
}

impl Context {
    /// Sets up decoding `weights` to floats.
    pub fn dequantize(&self, weights: &Weights) -> RowsBuilder<Dequantize> {
        RowsBuilder::new(self, weights)
    }

    /// Sets up looking rows of `weights` up by their ids.
    pub fn get_rows(&self, weights: &Weights) -> RowsBuilder<GetRows> {
        RowsBuilder::new(self, weights)
    }
}

impl<Op> RowsBuilder<Op> {
    fn new(context: &Context, weights: &Weights) -> Self {
        Self { context: context.clone(), weights: weights.clone(), output: FloatType::F32, op: PhantomData }
    }

    /// The type of the output: f32 by default. The 16-bit types round to nearest even, and their rows must start an
    /// even number apart, so rows of odd length need [`View::strided`].
    pub fn output_type(self, output: FloatType) -> Self {
        Self { output, ..self }
    }

    async fn prepared(self) -> Result<Arc<Prepared>> {
        self.context.ensure_owns("the matrix", self.weights.context())?;
        Prepared::new(self.weights, self.output, None).await
    }
}

impl RowsBuilder<Dequantize> {
    /// Compiles the op's kernel.
    pub async fn prepare(self) -> Result<Dequantize> {
        Ok(Dequantize(self.prepared().await?))
    }
}

impl RowsBuilder<GetRows> {
    /// Compiles the op's kernel.
    pub async fn prepare(self) -> Result<GetRows> {
        Ok(GetRows(self.prepared().await?))
    }
}

impl Dequantize {
    /// Binds `y`, which takes every row of every matrix. A stride is the distance between rows.
    pub fn bind<'a>(&self, y: impl Into<View<'a>>) -> Result<Call> {
        self.bind_rows(y, 0..self.weights().descriptor().total_rows())
    }

    /// Binds `y` for only `rows`, which count through all matrices. The first of them goes to the start of `y`.
    pub fn bind_rows<'a>(&self, y: impl Into<View<'a>>, rows: Range<usize>) -> Result<Call> {
        ensure_at_most("the end of the rows", rows.end, self.weights().descriptor().total_rows())?;
        ensure_at_most("the start of the rows", rows.start, rows.end)?;
        self.0.bind_range(rows.start as u32, self.0.output_rows(y.into(), rows.len() as u32)?)
    }

    /// The weights that the op decodes.
    pub fn weights(&self) -> &Weights {
        &self.0.weights
    }
}

impl GetRows {
    /// Binds `count` ids, which are `i32` or `u32`, and `y`, which takes a row of `k` for each. An id that is out of
    /// range gives a row of zeros.
    ///
    /// A batch of matrices takes `count` ids for each, one matrix after another. A stride of `ids` is the distance
    /// between those lists, and a stride of `y` the distance between rows.
    pub fn bind<'a>(&self, ids: impl Into<View<'a>>, y: impl Into<View<'a>>, count: usize) -> Result<Call> {
        let matrices = self.weights().descriptor().matrices();
        let rows = checked_count("the number of ids", &[matrices, count])?;
        let ids = ids.into().input("ids", matrices as u32, checked_count("the number of ids", &[count])?, 4)?;
        let y = self.0.output_rows(y.into(), rows)?;
        y.ensure_apart_from(&ids)?;
        self.0.bind_ids(ids, y)
    }

    /// The weights that the op looks rows up in.
    pub fn weights(&self) -> &Weights {
        &self.0.weights
    }
}
