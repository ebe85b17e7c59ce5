//! One scan or convolution on guarded buffers, compared with the CPU reference.

use lutquant::reference::{self, SsmOutput, nmse};
use lutquant::synthetic::Random;
use lutquant::{
    Call, Context, ConvInputs, ConvShape, FloatType, Precision, ScanInputs, ScanKernel, ScanShape, Sequences, View,
};

use super::Result;
use super::guarded::{Columns, Guarded, Spacing, place};

#[derive(Clone, Copy, Debug)]
pub enum Op {
    /// Heads, head size, state size and groups.
    Mamba2([usize; 4]),
    Mamba1([usize; 4]),
    Conv {
        channels: usize,
        width: usize,
        bias: bool,
        silu: bool,
    },
}

/// Where the operands lie, in the order: five inputs, the state, the ids, y and the final state.
#[derive(Clone, Copy, Debug, Default)]
pub struct Layout {
    pub spacings: [Spacing; 9],
    /// Those that share one buffer.
    pub in_arena: [bool; 9],
    pub has_final_state: bool,
    pub tokens_per_part: Option<usize>,
}

#[derive(Clone)]
pub struct Trial {
    pub op: Op,
    pub tokens: usize,
    pub ids: Vec<i32>,
    /// Whether the op is given `ids`. If not, they must count up from 0.
    pub binds_ids: bool,
    pub slots: usize,
    /// x, dt, a, b and c, or else x, the weights and the bias.
    pub inputs: [Vec<f32>; 5],
    pub state: Vec<f32>,
    pub layout: Layout,
}

pub struct Outcome {
    pub y: Vec<f32>,
    /// The final state of each sequence in turn, whether it was written in place or apart.
    pub state: Vec<f32>,
    pub call: Call,
    pub kernel: Option<ScanKernel>,
}

impl Op {
    pub fn scan_shape(self) -> ScanShape {
        match self {
            Self::Mamba2([heads, size, state, groups]) => ScanShape::mamba2(heads, size, state).groups(groups),
            Self::Mamba1([heads, size, state, groups]) => ScanShape::mamba1(heads, size, state).groups(groups),
            Self::Conv { .. } => panic!("not a scan"),
        }
    }

    /// The lengths of a column of each input, whether each has one for every token, and the length of a slot.
    fn lengths(self) -> ([usize; 5], [bool; 5], usize) {
        match self {
            Self::Mamba2([heads, size, state, groups]) | Self::Mamba1([heads, size, state, groups]) => {
                let a = if matches!(self, Self::Mamba1(_)) { heads * state } else { heads };
                let lengths = [heads * size, heads, a, groups * state, groups * state];
                (lengths, [true, true, false, true, true], heads * size * state)
            }
            Self::Conv { channels, width, .. } => (
                [channels, channels * width, channels, 0, 0],
                [true, false, false, false, false],
                channels * (width - 1),
            ),
        }
    }
}

impl Trial {
    /// Random numbers, for sequences that use the slots in order.
    pub fn new(op: Op, sequences: usize, tokens: usize) -> Self {
        Self { binds_ids: false, ..Self::with_ids(op, &Vec::from_iter(0..sequences as i32), sequences, tokens) }
    }

    pub fn with_ids(op: Op, ids: &[i32], slots: usize, tokens: usize) -> Self {
        let ((lengths, per_token, slot_length), mut random) = (op.lengths(), Random(tokens as u64));
        let mut inputs: [Vec<f32>; 5] =
            std::array::from_fn(|i| random.values(lengths[i] * if per_token[i] { ids.len() * tokens } else { 1 }));
        if !matches!(op, Op::Conv { .. }) {
            // From decays that forget at once to decays that remember a thousand tokens.
            inputs[2].iter_mut().for_each(|a| *a = -(4.5 * *a - 2.5).exp());
        }
        let state = random.values(slots * slot_length);
        Self { op, tokens, ids: ids.to_vec(), binds_ids: true, slots, inputs, state, layout: Layout::default() }
    }

    pub fn laid_out(self, layout: Layout) -> Self {
        Self { layout, ..self }
    }

    pub fn reference(&self) -> SsmOutput {
        let [x, dt, a, b, c] = self.inputs.each_ref().map(Vec::as_slice);
        // The reference cannot count slots that are empty.
        let ids: Vec<i32> = self.ids.iter().map(|&id| if self.slot_of(id).is_some() { id } else { -1 }).collect();
        let output = match self.op {
            Op::Conv { channels, width, bias, silu } => {
                let inputs = ConvInputs { x, weights: dt, bias: bias.then_some(a) };
                let shape = ConvShape::new(channels, width).bias(bias).silu(silu);
                reference::ssm_conv(shape, inputs, &self.state, &ids, self.tokens)
            }
            scan => {
                reference::ssm_scan(scan.scan_shape(), ScanInputs { x, dt, a, b, c }, &self.state, &ids, self.tokens)
            }
        };
        output.unwrap()
    }

    /// Each kind of kernel for many tokens, and the op's own choice at both precisions.
    pub fn variants(&self, gpu: &Context) -> Vec<(Precision, Option<ScanKernel>)> {
        if matches!(self.op, Op::Conv { .. }) {
            return vec![(Precision::Exact, None)];
        }
        let mut kernels = gpu.ssm_scan(self.op.scan_shape()).kernels();
        kernels.reverse();
        kernels.sort_by_key(ScanKernel::name);
        kernels.dedup_by_key(|kernel| kernel.name());
        let forced = kernels.into_iter().map(|kernel| (Precision::Fast, Some(kernel)));
        forced.chain([(Precision::Fast, None), (Precision::Exact, None)]).collect()
    }

    /// Every kernel in every geometry, at the stricter precision that lists it.
    pub fn every_kernel(&self, gpu: &Context) -> Vec<(Precision, Option<ScanKernel>)> {
        if matches!(self.op, Op::Conv { .. }) {
            return self.variants(gpu);
        }
        let [exact, mut fast] = [Precision::Exact, Precision::Fast]
            .map(|precision| gpu.ssm_scan(self.op.scan_shape()).precision(precision).kernels());
        fast.retain(|kernel| !exact.contains(kernel));
        let exact = exact.into_iter().map(|kernel| (Precision::Exact, Some(kernel)));
        exact.chain(fast.into_iter().map(|kernel| (Precision::Fast, Some(kernel)))).collect()
    }

    pub async fn check_variants(&self, gpu: &Context) -> Result<()> {
        for (precision, kernel) in self.variants(gpu) {
            self.check(gpu, precision, kernel).await?;
        }
        Ok(())
    }

    /// Holds each result to a bound in proportion to what it would be if no terms cancelled.
    pub async fn check(&self, gpu: &Context, precision: Precision, kernel: Option<ScanKernel>) -> Result<Outcome> {
        let actual = self.run(gpu, precision, kernel).await?;
        let (expected, sizes) = (self.reference(), self.positive().reference());
        let unit = if actual.used_f16() { 3e-3 } else { 1e-5 };
        let results = [("y", &actual.y, expected.y, sizes.y), ("state", &actual.state, expected.state, sizes.state)];
        for (name, values, expected, sizes) in results {
            assert_eq!(values.len(), expected.len());
            for (index, ((value, right), size)) in values.iter().zip(expected).zip(sizes).enumerate() {
                let Self { op, tokens, ids, layout, .. } = self;
                assert!(
                    (value - right).abs() <= unit * size,
                    "{name}[{index}] is {value:e}, not {right:e}: {:?} at {precision:?} for {op:?}, {tokens} tokens, ids \
                     {ids:?}, {layout:?}",
                    actual.kernel
                );
            }
        }
        Ok(actual)
    }

    /// Also asserts that nothing but the results was written.
    pub async fn run(&self, gpu: &Context, precision: Precision, kernel: Option<ScanKernel>) -> Result<Outcome> {
        let operands = self.place(gpu).await?;
        let (call, kernel) = self.bind(gpu, precision, kernel, operands.each_ref().map(Guarded::view)).await?;
        gpu.submit(&call).await?;
        let [inputs @ .., slots, ids, y, final_state] = &operands;
        for input in inputs.iter().chain([ids]) {
            input.assert_unchanged().await?;
        }
        let state = if self.layout.has_final_state {
            slots.assert_unchanged().await?;
            final_state.read().await?
        } else {
            self.states_in(slots.read().await?)
        };
        Ok(Outcome { y: y.read().await?, state, call, kernel })
    }

    fn slot_of(&self, id: i32) -> Option<usize> {
        usize::try_from(id).ok().filter(|&slot| slot < self.slots)
    }

    /// Picks the state of each sequence out of `slots`, and asserts that the other slots are unchanged.
    fn states_in(&self, mut slots: Vec<f32>) -> Vec<f32> {
        let length = self.op.lengths().2;
        let mut states = vec![0.0; self.ids.len() * length];
        for (state, &id) in states.chunks_mut(length.max(1)).zip(&self.ids) {
            if let Some(slot) = self.slot_of(id) {
                state.copy_from_slice(&slots[slot * length..][..length]);
                slots[slot * length..][..length].copy_from_slice(&self.state[slot * length..][..length]);
            }
        }
        assert!(slots == self.state, "a slot that no id chose has changed");
        states
    }

    /// The same trial with no negative terms.
    fn positive(&self) -> Self {
        let mut trial = self.clone();
        let signed: &[usize] = match &mut trial.op {
            Op::Conv { silu, .. } => {
                *silu = false;
                &[0, 1, 2]
            }
            _ => &[0, 3, 4],
        };
        signed.iter().for_each(|&input| trial.inputs[input].iter_mut().for_each(|value| *value = value.abs()));
        trial.state.iter_mut().for_each(|value| *value = value.abs());
        trial
    }

    async fn place(&self, gpu: &Context) -> Result<[Guarded; 9]> {
        let ((lengths, per_token, slot_length), sequences) = (self.op.lengths(), self.ids.len());
        let output = |count, length| Columns::output(count, length, FloatType::F32);
        let columns: [Columns; 9] = std::array::from_fn(|i| {
            let columns = match i {
                ..5 => {
                    output(if per_token[i] { sequences * self.tokens } else { 1 }, lengths[i]).holding(&self.inputs[i])
                }
                5 => output(self.slots, slot_length).holding(&self.state),
                6 => output(sequences, 1).holding(bytemuck::cast_slice(&self.ids)),
                7 => output(sequences * self.tokens, lengths[0]),
                _ => output(sequences, slot_length),
            };
            columns.spaced(self.layout.spacings[i])
        });
        place(gpu, columns, self.layout.in_arena).await
    }

    async fn bind(
        &self,
        gpu: &Context,
        precision: Precision,
        kernel: Option<ScanKernel>,
        [x, dt, a, b, c, state, ids, y, final_state]: [View<'_>; 9],
    ) -> Result<(Call, Option<ScanKernel>)> {
        let mut sequences = Sequences::new(self.ids.len(), state);
        sequences = if self.binds_ids { sequences.ids(ids, self.slots) } else { sequences };
        sequences = if self.layout.has_final_state { sequences.final_state(final_state) } else { sequences };
        let per_part = self.layout.tokens_per_part.unwrap_or(usize::MAX);
        if let Op::Conv { channels, width, bias, silu } = self.op {
            let builder = gpu.ssm_conv(ConvShape::new(channels, width).bias(bias).silu(silu));
            let (op, bias) = (builder.tokens_per_part(per_part).prepare().await?, bias.then_some(a));
            return Ok((op.bind(ConvInputs { x, weights: dt, bias }, sequences, y, self.tokens)?, None));
        }
        let builder = gpu.ssm_scan(self.op.scan_shape()).precision(precision).tokens_per_part(per_part);
        let op = kernel.into_iter().fold(builder, |builder, kernel| builder.kernel(kernel)).prepare().await?;
        Ok((op.bind(ScanInputs { x, dt, a, b, c }, sequences, y, self.tokens)?, Some(op.kernel(self.tokens))))
    }
}

impl Outcome {
    pub fn used_f16(&self) -> bool {
        self.kernel.is_some_and(|kernel| kernel.name() == "chunked")
    }

    /// Returns the larger NMSE, of y or of the state.
    #[track_caller]
    pub fn assert_mean_error(&self, expected: &SsmOutput, op: Op) -> f64 {
        let error = nmse(&self.y, &expected.y).max(nmse(&self.state, &expected.state));
        let bound = match op {
            Op::Conv { .. } => 1e-10,
            // The promise at `Fast` is 2e-4, and f16 keeps it with room to spare.
            _ if self.used_f16() => 1e-6,
            _ => 1e-9,
        };
        assert!(error <= bound, "the NMSE is {error:e} from {:?} for {op:?}", self.kernel);
        error
    }
}
