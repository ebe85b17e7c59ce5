//! One matmul, described in a line and compared with the CPU reference:
//! `Case::matmul(Format::Iq2S, &[65, 512], 3).bias().check(gpu)`.

use std::fmt;

use lutquant::synthetic::Random;
use lutquant::{Context, FloatType, Format, Gate, Matrix, NormShape, reference};

use super::guarded::{Columns, Spacing};
use super::{EPSILON, Expected, PRECISIONS, Result, Trial};

#[derive(Clone, Debug)]
pub struct Case {
    pub format: Format,
    shape: Vec<usize>,
    /// For experts, the tokens.
    pub(super) columns: usize,
    pub(super) op: Op,
    seed: u64,
    scales: Vec<f32>,
    /// `Some(true)` is a bias for each matrix, and `Some(false)` one that they share.
    bias: Option<bool>,
    pub(super) gate: Option<Gate>,
    pub(super) gates_per_column: Option<usize>,
    has_norm: bool,
    pub(super) sums_slots: bool,
    pub(super) output_scale: f32,
    pub(super) accumulate: bool,
    pub(super) input: FloatType,
    pub(super) output: FloatType,
    /// Of x, the ids and y. The gates are spaced as x is, and the routing weights as the ids.
    spacings: [Spacing; 3],
    pub in_arena: bool,
    pub(super) columns_per_part: usize,
    given: Given,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Op {
    Matmul { batches: [usize; 2] },
    Experts { slots: usize, input_per_slot: bool },
}

/// What is not given is drawn from the seed.
#[derive(Clone, Default)]
struct Given {
    blocks: Option<Vec<u8>>,
    x: Option<Vec<f32>>,
    ids: Option<Vec<i32>>,
    result: Option<Vec<f32>>,
}

impl fmt::Debug for Given {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("..")
    }
}

impl Case {
    pub fn matmul(format: Format, shape: &[usize], columns: usize) -> Self {
        let leading = |axis: usize| shape.len().checked_sub(axis).map_or(1, |axis| shape[axis]);
        Self {
            format,
            shape: shape.to_vec(),
            columns,
            op: Op::Matmul { batches: [leading(4), leading(3)] },
            seed: 0,
            scales: Vec::new(),
            bias: None,
            gate: None,
            gates_per_column: None,
            has_norm: false,
            sums_slots: false,
            output_scale: 1.0,
            accumulate: false,
            input: FloatType::F32,
            output: FloatType::F32,
            spacings: Default::default(),
            in_arena: false,
            columns_per_part: usize::MAX,
            given: Given::default(),
        }
    }

    /// Random ids repeat, and some are out of range.
    pub fn experts(format: Format, shape: &[usize], tokens: usize, slots: usize) -> Self {
        Self { op: Op::Experts { slots, input_per_slot: false }, ..Self::matmul(format, shape, tokens) }
    }

    pub fn input_per_slot(self, input_per_slot: bool) -> Self {
        let Op::Experts { slots, .. } = self.op else { panic!("only experts have slots") };
        Self { op: Op::Experts { slots, input_per_slot }, ..self }
    }

    pub fn batches(self, batches: [usize; 2]) -> Self {
        Self { op: Op::Matmul { batches }, ..self }
    }

    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    pub fn scales(self, scales: &[f32]) -> Self {
        Self { scales: scales.to_vec(), ..self }
    }

    pub fn bias(self) -> Self {
        Self { bias: Some(false), ..self }
    }

    pub fn bias_per_matrix(self) -> Self {
        Self { bias: Some(true), ..self }
    }

    pub fn gate(self, gate: Gate) -> Self {
        Self { gate: Some(gate), ..self }
    }

    pub fn gate_against(self, gate: Gate, gates_per_column: usize) -> Self {
        Self { gates_per_column: Some(gates_per_column), ..self.gate(gate) }
    }

    pub fn norm(self) -> Self {
        Self { has_norm: true, ..self }
    }

    /// Slots without an expert get a weight of NaN.
    pub fn sum_slots(self) -> Self {
        Self { sums_slots: true, ..self }
    }

    pub fn output_scale(self, output_scale: f32) -> Self {
        Self { output_scale, ..self }
    }

    pub fn accumulate(self) -> Self {
        Self { accumulate: true, ..self }
    }

    pub fn types(self, input: FloatType, output: FloatType) -> Self {
        Self { input, output, ..self }
    }

    /// Of x, the ids and y.
    pub fn spaced(self, spacings: [Spacing; 3]) -> Self {
        Self { spacings, ..self }
    }

    /// Puts all operands in one buffer.
    pub fn in_arena(self, in_arena: bool) -> Self {
        Self { in_arena, ..self }
    }

    pub fn columns_per_part(self, columns_per_part: usize) -> Self {
        Self { columns_per_part, ..self }
    }

    pub fn blocks(mut self, blocks: Vec<u8>) -> Self {
        self.given.blocks = Some(blocks);
        self
    }

    pub fn x(mut self, x: impl IntoIterator<Item = f32>) -> Self {
        self.given.x = Some(x.into_iter().collect());
        self
    }

    pub fn ids(mut self, ids: impl IntoIterator<Item = i32>) -> Self {
        self.given.ids = Some(ids.into_iter().collect());
        self
    }

    /// States the right result, which the CPU reference must then give exactly. NaN stands for any value.
    pub fn giving(mut self, result: impl IntoIterator<Item = f32>) -> Self {
        self.given.result = Some(result.into_iter().collect());
        self
    }

    /// Checks the kernel that the op chooses, at both precisions.
    pub async fn check(&self, gpu: &Context) -> Result<()> {
        let trial = self.on(gpu).await?;
        for precision in PRECISIONS {
            trial.check(precision, None).await?;
        }
        Ok(())
    }

    /// Checks every variant for this number of columns.
    pub async fn check_variants(&self, gpu: &Context) -> Result<()> {
        self.on(gpu).await?.check_variants().await.map(drop)
    }

    /// Uploads the weights and works out what is expected, for any number of runs.
    pub async fn on<'a>(&'a self, gpu: &'a Context) -> Result<Trial<'a>> {
        let mut random = Random(self.seed);
        let blocks = random.blocks(self.format, self.shape.iter().product(), 0.01);
        let matrix = Matrix::new(self.format, &self.shape, self.given.blocks.as_ref().unwrap_or(&blocks))?;
        let matrix = matrix.with_scales(&self.scales)?;
        let (matrices, rows) = (matrix.descriptor().matrices(), matrix.descriptor().rows());
        let [inputs, outputs] = self.counts();
        let mut draw = |count, number| reference::round(&random.values(count), number);

        let x = self.given.x.clone();
        let x = x.unwrap_or_else(|| draw(inputs * matrix.descriptor().row_length(), self.input));
        let bias = self.bias.map(|per_matrix| draw(if per_matrix { matrices * rows } else { rows }, FloatType::F32));
        let length = if self.gate.is_some() && self.gates_per_column.is_none() { rows / 2 } else { rows };
        let y_columns = if self.sums_slots { self.columns } else { outputs };
        let residual = self.accumulate.then(|| draw(y_columns * length, self.output));
        let ids = self.given.ids.clone();
        let ids = ids.unwrap_or_else(|| (0..outputs).map(|_| random.below(matrices + 2) as i32 - 1).collect());

        let matmul = |matrix: &Matrix<'_>, x: &[f32]| self.reference(matrix, x, &ids);
        let k = matrix.descriptor().row_length();
        let gains = self.has_norm.then(|| random.values(k));
        let mut expected = match &gains {
            None => Expected::sums(&matrix, &x, matmul),
            Some(gains) => {
                let normed = reference::rms_norm(NormShape::new(k, EPSILON), gains, &x, None)?;
                Expected::sums(&matrix, &normed, matmul).after_a_norm()
            }
        };
        if let Some(bias) = &bias {
            // The reference has no bias. A matrix with one weight a row, times ones, puts each where it belongs.
            let biases: Vec<f32> = bias.iter().copied().cycle().take(matrices * rows).collect();
            let shape = [&self.shape[..self.shape.len() - 1], &[1]].concat();
            let biases = Matrix::new(Format::F32, &shape, bytemuck::cast_slice(&biases))?;
            expected = expected.plus(&matmul(&biases, &vec![1.0; inputs]));
        }
        let gates: Vec<f32> =
            (0..outputs * self.gates_per_column.unwrap_or(0)).map(|_| 9.0 * random.signed()).collect();
        expected = match (self.gate, self.gates_per_column) {
            (None, _) => expected,
            (Some(gate), None) => expected.gated(gate),
            (Some(gate), Some(_)) => expected.gated_against(gate, &gates),
        };
        let has_expert = |&id: &i32| matches!(self.op, Op::Matmul { .. }) || (0..matrices as i32).contains(&id);
        expected = expected.zeros_unless(&ids.iter().map(has_expert).collect::<Vec<_>>());
        let routing: Vec<f32> = ids.iter().map(|id| if has_expert(id) { random.signed() } else { f32::NAN }).collect();
        if self.sums_slots {
            expected = expected.summed(&routing, self.columns);
        }
        if self.output_scale != 1.0 {
            expected = expected.times(self.output_scale);
        }
        expected = residual.as_deref().into_iter().fold(expected, Expected::plus);
        if self.output == FloatType::F16 {
            expected = expected.stored_as_f16();
        }
        self.assert_reference_gives_result(&expected.values());

        let mut y = Columns::output(y_columns, length, self.output);
        y = residual.as_deref().into_iter().fold(y, Columns::holding);
        let id_columns = if matches!(self.op, Op::Experts { .. }) { self.columns } else { outputs };
        let [x_spacing, ids_spacing, y_spacing] = self.spacings;
        let operands = [
            Columns::input(&x, inputs, self.input).spaced(x_spacing),
            Columns::ids(&ids, id_columns).spaced(ids_spacing),
            y.spaced(y_spacing),
            Columns::input(&gates, outputs, FloatType::F32).spaced(x_spacing),
            Columns::input(&routing, id_columns, FloatType::F32).spaced(ids_spacing),
        ];
        Ok(Trial { case: self, gpu, weights: gpu.upload(&matrix).await?, bias, gains, operands, expected })
    }

    /// The columns of x and of y.
    fn counts(&self) -> [usize; 2] {
        match self.op {
            Op::Matmul { batches } => [batches[0] * batches[1] * self.columns; 2],
            Op::Experts { slots, input_per_slot: true } => [self.columns * slots; 2],
            Op::Experts { slots, .. } => [self.columns, self.columns * slots],
        }
    }

    fn reference(&self, matrix: &Matrix<'_>, x: &[f32], ids: &[i32]) -> Vec<f32> {
        match self.op {
            Op::Matmul { batches } => reference::matmul_batched(matrix, x, self.columns, batches).unwrap(),
            Op::Experts { slots: 0, .. } => Vec::new(),
            Op::Experts { slots, input_per_slot } => {
                reference::experts(matrix, x, ids, if input_per_slot { 1 } else { slots }).unwrap()
            }
        }
    }

    fn assert_reference_gives_result(&self, values: &[f32]) {
        let Some(result) = &self.given.result else { return };
        assert_eq!(values.len(), result.len(), "{self:?}");
        for (index, (value, right)) in values.iter().zip(result).enumerate() {
            assert!(value == right || right.is_nan(), "the reference gives {value}, not {right}, at {index}: {self:?}");
        }
    }
}
