//! One op with a state on guarded buffers, compared with the CPU reference.

mod ops;

use lutquant::reference::{SsmOutput, nmse};
use lutquant::synthetic::Random;
use lutquant::{Call, Context, FloatType, Precision};
pub use ops::{Fusion, Kernel, Op};

use super::Result;
use super::guarded::{Columns, Guarded, Spacing, place};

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
    /// x, dt, a, b and c; or x, the weights and the bias; or v, q, k, alpha and beta.
    pub inputs: [Vec<f32>; 5],
    /// For each head: the bias of dt and D, or a and the bias of alpha.
    pub constants: [Vec<f32>; 2],
    pub state: Vec<f32>,
    pub layout: Layout,
}

pub struct Outcome {
    pub y: Vec<f32>,
    /// The final state of each sequence in turn, whether it was written in place or apart.
    pub state: Vec<f32>,
    pub call: Call,
    pub kernel: Option<Kernel>,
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
        let state = random.values(slots * slot_length);
        let mut constants = [(); 2].map(|()| random.values(op.heads()));
        let a = match op {
            Op::Conv { .. } => &mut Vec::new(),
            Op::DeltaNet(_) => &mut constants[0],
            _ => &mut inputs[2],
        };
        // From decays that forget at once to decays that remember a thousand tokens.
        a.iter_mut().for_each(|a| *a = -(4.5 * *a - 2.5).exp());
        Self {
            op,
            tokens,
            ids: ids.to_vec(),
            binds_ids: true,
            slots,
            inputs,
            constants,
            state,
            layout: Layout::default(),
        }
    }

    pub fn laid_out(self, layout: Layout) -> Self {
        Self { layout, ..self }
    }

    pub async fn check_variants(&self, gpu: &Context) -> Result<()> {
        for (precision, kernel) in self.variants(gpu) {
            self.check(gpu, precision, kernel).await?;
        }
        Ok(())
    }

    /// Holds each result to a bound in proportion to what it would be if no terms cancelled.
    pub async fn check(&self, gpu: &Context, precision: Precision, kernel: Option<Kernel>) -> Result<Outcome> {
        let actual = self.run(gpu, precision, kernel).await?;
        let (expected, sizes) = (self.reference(), self.sizes());
        let unit = if actual.used_f16() { 3e-3 } else { 1e-5 };
        let results = [("y", &actual.y, expected.y, sizes.y), ("state", &actual.state, expected.state, sizes.state)];
        for (name, values, expected, sizes) in results {
            assert_eq!(values.len(), expected.len());
            for (index, ((value, right), size)) in values.iter().zip(expected).zip(sizes).enumerate() {
                let Self { op, tokens, ids, layout, .. } = self;
                assert!(
                    (value - right).abs() <= unit * size.abs(),
                    "{name}[{index}] is {value:e}, not {right:e}: {:?} at {precision:?} for {op:?}, {tokens} tokens, ids \
                     {ids:?}, {layout:?}",
                    actual.kernel
                );
            }
        }
        Ok(actual)
    }

    /// Also asserts that nothing but the results was written.
    pub async fn run(&self, gpu: &Context, precision: Precision, kernel: Option<Kernel>) -> Result<Outcome> {
        let operands = self.place(gpu).await?;
        let (call, kernel) = self.bind(gpu, precision, kernel, &operands).await?;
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
