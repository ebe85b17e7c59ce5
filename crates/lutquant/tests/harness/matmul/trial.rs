use lutquant::{Call, Context, Experts, Kernel, Matrix, Precision, ProductBuilder, Weights};

use super::case::Op;
use super::guarded::{Columns, Guarded, place};
use super::{Case, EPSILON, Expected, OperandType, Result};

const SUMMING: &str = "int8-summing";

/// A case on a device.
pub struct Trial<'a> {
    pub(super) case: &'a Case,
    pub(super) gpu: &'a Context,
    pub(super) weights: Weights,
    pub(super) bias: Option<Vec<f32>>,
    pub(super) gains: Option<Vec<f32>>,
    /// x, the ids, y, the gates and the routing weights.
    pub(super) operands: [Columns; 5],
    pub expected: Expected,
}

impl Trial<'_> {
    /// The kernel that needs no optional feature.
    pub fn baseline(&self) -> Kernel {
        self.kernels(&self.weights, Precision::Exact)[0]
    }

    /// Checks each variant, at the stricter precision that lists it. Returns each run's outputs.
    ///
    /// The variants are those of a tensor with 2048 rows. Any kernel must take any number of rows, so cases of
    /// different heights then share their pipelines.
    pub async fn check_variants(&self) -> Result<Vec<(Precision, Kernel, Vec<f32>)>> {
        let own = self.weights.descriptor();
        let shape = [own.matrices(), (2048 / own.matrices().max(1)).max(16), own.row_length()];
        let zeros = vec![0; shape[0] * shape[1] * own.row_bytes()];
        let tall = self.gpu.upload(&Matrix::new(own.format(), &shape, &zeros)?).await?;
        let mut runs: Vec<(Precision, Kernel, Vec<f32>)> = Vec::new();
        for precision in [Precision::Exact, Precision::Fast] {
            let mut kernels = self.kernels(&tall, precision);
            // Only this kind depends on whether one binding holds the tensor.
            kernels.retain(|kernel| kernel.name() != SUMMING);
            kernels
                .extend(self.kernels(&self.weights, precision).into_iter().filter(|kernel| kernel.name() == SUMMING));
            for kernel in kernels {
                if runs.iter().all(|run| run.1 != kernel) {
                    runs.push((precision, kernel, self.check(precision, Some(kernel)).await?.1));
                }
            }
        }
        Ok(runs)
    }

    /// Runs `kernel`, or else the op's choice, and checks outputs and guards. Returns the kernel and its outputs.
    pub async fn check(&self, precision: Precision, kernel: Option<Kernel>) -> Result<(Kernel, Vec<f32>)> {
        let operands = place(self.gpu, self.operands.clone(), [self.case.in_arena; 5]).await?;
        let (call, kernel) = self.bind(precision, kernel, &operands).await?;
        self.gpu.submit(&call).await?;
        let [x, ids, y, gates, routing] = operands;
        let actual = y.read().await?;
        let held_to = if precision == Precision::Exact { OperandType::F32 } else { OperandType::of(kernel) };
        self.expected.assert_met_by(&actual, held_to, format_args!("{kernel} at {precision:?} for {:?}", self.case));
        if self.case.in_arena {
            for input in [x, ids, gates, routing] {
                input.assert_unchanged().await?;
            }
        }
        Ok((kernel, actual))
    }

    fn kernels(&self, weights: &Weights, precision: Precision) -> Vec<Kernel> {
        match self.case.op {
            Op::Matmul { .. } => self.set_up(self.gpu.matmul(weights), precision, None).kernels(),
            Op::Experts { .. } => self.set_up(self.experts(weights), precision, None).kernels(),
        }
    }

    async fn bind(
        &self,
        precision: Precision,
        kernel: Option<Kernel>,
        [x, ids, y, gates, routing]: &[Guarded; 5],
    ) -> Result<(Call, Kernel)> {
        let (columns, has_gates) = (self.case.columns, self.case.gates_per_column.is_some());
        match self.case.op {
            Op::Matmul { batches } => {
                let op = self.set_up(self.gpu.matmul(&self.weights), precision, kernel).prepare().await?;
                let op = if has_gates { op.with_gates(gates.view()) } else { op };
                Ok((op.bind_batched(x.view(), y.view(), columns, batches)?, op.kernel(columns)))
            }
            Op::Experts { .. } => {
                let op = self.set_up(self.experts(&self.weights), precision, kernel).prepare().await?;
                let op = if has_gates { op.with_gates(gates.view()) } else { op };
                let call = match self.case.sums_slots {
                    true => op.bind_summed(x.view(), ids.view(), routing.view(), y.view(), columns),
                    false => op.bind(x.view(), ids.view(), y.view(), columns),
                };
                Ok((call?, op.kernel(columns)))
            }
        }
    }

    fn experts<'a>(&self, weights: &Weights) -> ProductBuilder<'a, Experts> {
        let Op::Experts { slots, input_per_slot } = self.case.op else { panic!("only experts have slots") };
        self.gpu.experts(weights, slots).input_per_slot(input_per_slot).sum_slots(self.case.sums_slots)
    }

    fn set_up<'a, Kind>(
        &'a self,
        builder: ProductBuilder<'a, Kind>,
        precision: Precision,
        kernel: Option<Kernel>,
    ) -> ProductBuilder<'a, Kind> {
        let case = self.case;
        let mut builder = builder.tuned_for(&[case.columns]).columns_per_part(case.columns_per_part);
        builder = builder.precision(precision).accumulate(case.accumulate).output_scale(case.output_scale);
        builder = builder.input_type(case.input).output_type(case.output);
        builder = self.bias.as_deref().into_iter().fold(builder, ProductBuilder::bias);
        builder = self.gains.iter().fold(builder, |builder, gains| builder.rms_norm(gains, EPSILON));
        builder = match (case.gate, case.gates_per_column) {
            (Some(gate), Some(count)) => builder.gate_against(gate, count),
            (gate, _) => gate.into_iter().fold(builder, ProductBuilder::gate),
        };
        kernel.into_iter().fold(builder, ProductBuilder::kernel)
    }
}
