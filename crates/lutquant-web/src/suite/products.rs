//! Mat-vec, mat-mul, batches and experts. Outputs are many, so their mean error is a fair measure.

use anyhow::{Context as _, Result, ensure};
use half::f16;
use lutquant::synthetic::Random;
use lutquant::{Call, Context, FloatType, Format, Gate, Kernel, Matrix, Precision, ProductBuilder, Weights, reference};

use super::List;
use super::devices::Device;
use super::operands::{Operand, Placement, blank, bytes};
use crate::check::{bound, ensure_close};

/// A partial tile of rows.
const ROWS: usize = 74;
const ROW_LENGTH: usize = 512;
const MANY: usize = 19;
const SLOTS: usize = 3;
/// For tests of what is the same in all formats. SwiftShader takes seconds to compile a pipeline, and least for this.
pub const QUICK: Format = Format::Q4_1;

pub fn add(list: &mut List<'_>) {
    let device = list.device;
    // The bare device has only f32 kernels, so it is held to the tighter bound.
    let precision = if device == Device::Full { Precision::Fast } else { Precision::Exact };
    let of = |format, columns| Case { format, columns, device, precision, ..Case::PLAIN };
    let mut add = |name: &str, case: Case| {
        list.add(format!("{name}, {}{}", case.format, case.placement.suffix()), move |gpu| case.check(gpu));
    };
    // The page's sample runs every format's mat-vec on the full device.
    let (name, columns) = if device == Device::Full { ("mat-mul", 2) } else { ("mat-vec", 1) };
    for &format in Format::ALL {
        add(name, of(format, columns));
    }
    for columns in [1, 3] {
        add(&format!("every kernel, n = {columns}"), Case { every_kernel: true, ..of(QUICK, columns) });
    }
    add("mat-mul of many columns", of(Format::Iq4Nl, MANY));
    add("mat-mul of many columns", Case { placement: Placement::Arena, ..of(QUICK, MANY) });
    add("exact mat-vec", Case { precision: Precision::Exact, placement: Placement::Arena, ..of(Format::Iq1S, 1) });
    add("long rows of an odd number of blocks", Case { row_length: 8416, ..of(QUICK, 1) });
    add("batches", Case { op: Op::Batches, ..of(QUICK, 1) });
    add("SwiGLU with a bias", Case { gate: Some(Gate::SwiGlu), has_bias: true, ..of(QUICK, 1) });
    add("a residual and a scale", Case { accumulate: true, scale: 0.25, ..of(QUICK, 1) });
    add("f16 in and out", Case { number: FloatType::F16, precision: Precision::Fast, ..of(QUICK, 1) });
    let experts = |input_per_slot, case| Case { op: Op::Experts { input_per_slot }, ..case };
    let in_arena = |columns| Case { placement: Placement::Arena, ..of(QUICK, columns) };
    add("experts with gpt-oss's gate", experts(false, Case { gate: Some(Gate::SwiGluGptOss), ..of(Format::Mxfp4, 1) }));
    add("experts with an input per slot", experts(true, in_arena(1)));
    add("experts for several tokens", experts(false, of(QUICK, 5)));
    add("experts for several tokens, with an input per slot", experts(true, in_arena(5)));
}

#[derive(Clone, Copy)]
struct Case {
    device: Device,
    format: Format,
    row_length: usize,
    /// Or tokens.
    columns: usize,
    op: Op,
    precision: Precision,
    scale: f32,
    has_bias: bool,
    gate: Option<Gate>,
    accumulate: bool,
    /// Of both x and y.
    number: FloatType,
    placement: Placement,
    every_kernel: bool,
}

#[derive(Clone, Copy)]
enum Op {
    Matmul,
    /// Two batches share each of the matrices.
    Batches,
    Experts {
        input_per_slot: bool,
    },
}

struct Inputs {
    x: Vec<f32>,
    ids: Vec<i32>,
    bias: Vec<f32>,
    residual: Vec<f32>,
}

impl Case {
    const PLAIN: Self = Self {
        device: Device::Bare,
        format: Format::F32,
        row_length: ROW_LENGTH,
        columns: 1,
        op: Op::Matmul,
        precision: Precision::Fast,
        scale: 1.0,
        has_bias: false,
        gate: None,
        accumulate: false,
        number: FloatType::F32,
        placement: Placement::Apart,
        every_kernel: false,
    };
    const MATRICES: usize = 4;
    const BATCHES: [usize; 2] = [1, 2 * Self::MATRICES];

    async fn check(self, gpu: Context) -> Result<String> {
        let mut random = Random(self.format.ggml_id().into());
        let matrices = if matches!(self.op, Op::Matmul) { 1 } else { Self::MATRICES };
        let blocks = random.blocks(self.format, matrices * ROWS * self.row_length, 0.01);
        let matrix =
            Matrix::new(self.format, &[matrices, ROWS, self.row_length], &blocks)?.with_scales(&[self.scale])?;
        let (inputs, weights) = (self.draw(&mut random), gpu.upload(&matrix).await?);
        let expected = self.reference(&matrix, &inputs)?;

        let halves: Vec<f16> = inputs.x.iter().map(|&value| f16::from_f32(value)).collect();
        let x = if self.number == FloatType::F16 { bytes(&halves) } else { bytes(&inputs.x) };
        let y = if self.accumulate { bytes(&inputs.residual).to_vec() } else { blank(expected.len(), self.number) };
        let kernels = match self.every_kernel {
            true => self.set_up(gpu.matmul(&weights), &inputs, None).kernels().into_iter().map(Some).collect(),
            false => vec![None],
        };
        let mut notes = Vec::new();
        for kernel in kernels {
            let operands = self.placement.place(&gpu, [x, bytes(&inputs.ids), &y]).await?;
            let (call, used) = self.bind(&gpu, &weights, &inputs, kernel, &operands).await?;
            // The result would be right all the same.
            let fell_back = self.device == Device::Full && kernel.is_none() && used.name() == "f32";
            ensure!(!fell_back, "the op fell back on the baseline kernel");
            gpu.submit(&call).await?;
            let actual = operands[2].read(self.number).await?;
            let error = ensure_close(&actual, &expected, bound(self.precision)).context(used)?;
            notes.push(format!("{} {error:.0e}", used.name()));
        }
        Ok(notes.join(", "))
    }

    fn draw(&self, random: &mut Random) -> Inputs {
        let [inputs, outputs] = match self.op {
            Op::Matmul => [self.columns; 2],
            Op::Batches => [Self::BATCHES[1] * self.columns; 2],
            Op::Experts { input_per_slot } => [if input_per_slot { SLOTS } else { 1 }, SLOTS].map(|n| n * self.columns),
        };
        // They repeat within a token, and some are out of range.
        let ids = [2, 2, 0, -1, 3, 4, 1].into_iter().cycle().take(outputs).collect();
        let x = reference::round(&random.values(inputs * self.row_length), self.number);
        Inputs { x, ids, bias: random.values(ROWS), residual: random.values(outputs * ROWS) }
    }

    fn reference(&self, matrix: &Matrix<'_>, Inputs { x, ids, bias, residual }: &Inputs) -> Result<Vec<f32>> {
        let mut y = match self.op {
            Op::Matmul => reference::matmul(matrix, x, self.columns),
            Op::Batches => reference::matmul_batched(matrix, x, self.columns, Self::BATCHES),
            Op::Experts { input_per_slot } => {
                reference::experts(matrix, x, ids, if input_per_slot { 1 } else { SLOTS })
            }
        }?;
        if self.has_bias {
            y.iter_mut().zip(bias.iter().cycle()).for_each(|(y, bias)| *y += bias);
        }
        if let Some(gate) = self.gate {
            y = y.chunks(2).map(|pair| gated(gate, pair[0].into(), pair[1].into()) as f32).collect();
        }
        if self.accumulate {
            y.iter_mut().zip(residual).for_each(|(y, residual)| *y += residual);
        }
        Ok(y)
    }

    async fn bind(
        &self,
        gpu: &Context,
        weights: &Weights,
        inputs: &Inputs,
        kernel: Option<Kernel>,
        operands: &[Operand; 3],
    ) -> Result<(Call, Kernel)> {
        let ([x, ids, y], columns) = (operands.each_ref().map(Operand::view), self.columns);
        if let Op::Experts { input_per_slot } = self.op {
            let builder = gpu.experts(weights, SLOTS).input_per_slot(input_per_slot);
            let op = self.set_up(builder, inputs, kernel).prepare().await?;
            return Ok((op.bind(x, ids, y, columns)?, op.kernel(columns)));
        }
        let op = self.set_up(gpu.matmul(weights), inputs, kernel).prepare().await?;
        let batches = if matches!(self.op, Op::Batches) { Self::BATCHES } else { [1, 1] };
        Ok((op.bind_batched(x, y, columns, batches)?, op.kernel(columns)))
    }

    fn set_up<'a, Kind>(
        &self,
        builder: ProductBuilder<'a, Kind>,
        inputs: &'a Inputs,
        kernel: Option<Kernel>,
    ) -> ProductBuilder<'a, Kind> {
        let mut builder = builder.tuned_for(&[self.columns]).precision(self.precision).accumulate(self.accumulate);
        builder = builder.input_type(self.number).output_type(self.number);
        builder = if self.has_bias { builder.bias(&inputs.bias) } else { builder };
        builder = self.gate.into_iter().fold(builder, ProductBuilder::gate);
        kernel.into_iter().fold(builder, ProductBuilder::kernel)
    }
}

fn gated(kind: Gate, gate: f64, up: f64) -> f64 {
    let swish = |value: f64, steepness: f64| value / (1.0 + (-steepness * value).exp());
    if kind == Gate::SwiGlu { swish(gate, 1.0) * up } else { swish(gate.min(7.0), 1.702) * (up.clamp(-7.0, 7.0) + 1.0) }
}
