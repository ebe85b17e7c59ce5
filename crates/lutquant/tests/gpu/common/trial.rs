use lutquant::{Call, Context, Kernel, Matrix, Precision, ProductBuilder, Weights};

use super::case::Op;
use super::{Case, Columns, Expected, Guarded, Rounding, Wait, place_together};

/// A case on a device.
pub struct Trial<'a> {
    pub(super) case: &'a Case,
    pub(super) gpu: &'a Context,
    pub(super) weights: Weights,
    pub(super) bias: Option<Vec<f32>>,
    pub(super) operands: [Columns; 3],
    pub expected: Expected,
}

impl Trial<'_> {
    /// The kernel that needs no optional feature.
    pub fn baseline(&self) -> Kernel {
        self.kernels(&self.weights, Precision::Exact)[0]
    }

    /// Checks each variant, at the stricter precision that lists it. Returns each run's outputs.
    ///
    /// They are the variants for a tensor of a model's height. Any kernel must take any number of rows, and so these
    /// can vary without a compile for each.
    #[track_caller]
    pub fn check_variants(&self) -> Vec<(Precision, Kernel, Vec<f32>)> {
        let own = self.weights.descriptor();
        let shape = [own.matrices(), (2048 / own.matrices().max(1)).max(16), own.row_length()];
        let zeros = vec![0; shape[0] * shape[1] * own.row_bytes()];
        let tall = self.gpu.upload(&Matrix::new(own.format(), &shape, &zeros).unwrap()).wait();
        let mut runs: Vec<(Precision, Kernel, Vec<f32>)> = Vec::new();
        for precision in [Precision::Exact, Precision::Fast] {
            for kernel in self.kernels(&tall, precision) {
                if runs.iter().all(|run| run.1 != kernel) {
                    runs.push((precision, kernel, self.check(precision, Some(kernel)).1));
                }
            }
        }
        runs
    }

    /// Runs `kernel`, or else the op's choice, and checks outputs and guards. Returns the kernel and its outputs.
    #[track_caller]
    pub fn check(&self, precision: Precision, kernel: Option<Kernel>) -> (Kernel, Vec<f32>) {
        let operands = match self.case.in_arena {
            true => place_together(self.gpu, self.operands.clone()),
            false => self.operands.clone().map(|columns| columns.place(self.gpu)),
        };
        let (call, kernel) = self.bind(precision, kernel, &operands);
        self.gpu.submit(&call).wait();
        let [x, ids, y] = operands;
        let actual = y.read();
        let rounding = if precision == Precision::Exact { Rounding::None } else { Rounding::of(kernel) };
        self.expected.assert_met_by(&actual, rounding, format_args!("{kernel} at {precision:?} for {:?}", self.case));
        if self.case.in_arena {
            x.assert_unchanged();
            ids.assert_unchanged();
        }
        (kernel, actual)
    }

    fn kernels(&self, weights: &Weights, precision: Precision) -> Vec<Kernel> {
        match self.case.op {
            Op::Matmul { .. } => self.set_up(self.gpu.matmul(weights), precision, None).kernels(),
            Op::Experts { slots, .. } => self.set_up(self.gpu.experts(weights, slots), precision, None).kernels(),
        }
    }

    fn bind(&self, precision: Precision, kernel: Option<Kernel>, [x, ids, y]: &[Guarded; 3]) -> (Call, Kernel) {
        let columns = self.case.columns;
        match self.case.op {
            Op::Matmul { batches } => {
                let op = self.set_up(self.gpu.matmul(&self.weights), precision, kernel).prepare().wait();
                (op.bind_batched(x.view(), y.view(), columns, batches).unwrap(), op.kernel(columns))
            }
            Op::Experts { slots, input_per_slot } => {
                let builder = self.gpu.experts(&self.weights, slots).input_per_slot(input_per_slot);
                let op = self.set_up(builder, precision, kernel).prepare().wait();
                (op.bind(x.view(), ids.view(), y.view(), columns).unwrap(), op.kernel(columns))
            }
        }
    }

    fn set_up<'a, Kind>(
        &'a self,
        builder: ProductBuilder<'a, Kind>,
        precision: Precision,
        kernel: Option<Kernel>,
    ) -> ProductBuilder<'a, Kind> {
        let case = self.case;
        let mut builder = builder.tuned_for(&[case.columns]).columns_per_part(case.columns_per_part);
        builder = builder.precision(precision).accumulate(case.accumulate);
        builder = builder.input_type(case.input).output_type(case.output);
        builder = self.bias.as_deref().into_iter().fold(builder, ProductBuilder::bias);
        builder = case.gate.into_iter().fold(builder, ProductBuilder::gate);
        kernel.into_iter().fold(builder, ProductBuilder::kernel)
    }
}
