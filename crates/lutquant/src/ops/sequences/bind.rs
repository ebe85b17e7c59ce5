//! Turns an op with a state, and its operands, into dispatches.
//!
//! All have *rows*, each with a number of y for every token and with a state of its own. A call is cut into
//! *windows* of rows, sequences and tokens that fit every binding. Where the final state is separate, it starts as a
//! copy, unless the kernel has a binding for the initial one.

use std::ops::Range;

use lutquant_shaders::uniform;
use lutquant_shaders::uniform::Uniform;

use super::States;
use crate::call::{Area, Bound, BufferRange, Operand, Plan, windows};
use crate::device::{DeviceTraits, Program};
use crate::error::{Result, ensure_at_most};
use crate::{Call, Context, View};

/// The workspace is sized to stage this many tokens of one sequence at a time, within `MAX_STAGING_BYTES`.
const STAGED_TOKENS: u32 = 512;
const MAX_STAGING_BYTES: u64 = 16 << 20;

uniform! {
    pub(crate) struct Window {
        ids: [u32; 2],
        state: [u32; 2],
        initial: [u32; 2],
        y: [u32; 2],
        first_block: u32,
        tokens: u32,
        has_ids: u32,
        state_slots: u32,
        is_state_by_id: u32,
        zero: u32,
        has_initial: u32,
        padding: u32,
    }
}

/// What an op with a state keeps from `prepare`, apart from its kernels.
#[derive(Debug)]
pub(crate) struct Recurrence {
    context: Context,
    pub rows: u32,
    /// The numbers in a row's state.
    pub state_size: u32,
    tokens_per_part: u32,
    staging_bytes: u64,
}

/// A compiled kernel, and how it divides its work.
pub(crate) struct Blocks<'a, Args> {
    pub program: &'a Program,
    /// Makes the kernel's `args` from a window, and the start and stride of each input.
    pub args: &'a dyn Fn(Window, &[[u32; 2]]) -> Args,
    /// The binding after the inputs, if the kernel has constants.
    pub constants: Option<&'a wgpu::Buffer>,
    /// Whether its last binding is for the initial state.
    pub binds_initial: bool,
    /// A workgroup takes a block of this many rows, or the rest of their group.
    pub block_m: u32,
    pub group_rows: u32,
    /// The tokens that a workgroup takes, unless it takes them all.
    pub block_tokens: Option<u32>,
    /// An input in the shape of y, which is copied there before the kernel runs.
    pub initial_y: Option<Operand<'a>>,
}

/// An input, in whose columns each run of `rows` rows has `numbers` numbers.
#[derive(Clone, Copy)]
pub(crate) struct Input<'a> {
    pub operand: Operand<'a>,
    pub rows: u32,
    pub numbers: u32,
    /// If not, it has one column for all tokens.
    pub is_per_token: bool,
}

/// The workspace that stages the state of `rows` rows, their outputs for `tokens` tokens, and one id.
pub(crate) fn staging_bytes(rows: u32, state_size: u32, tokens: u32, device: &DeviceTraits) -> u64 {
    4 * (u64::from(rows) * u64::from(state_size + tokens) + 1) + 3 * device.binding_alignment
}

impl Recurrence {
    pub async fn new(context: &Context, rows: usize, state_size: usize, tokens_per_part: usize) -> Result<Self> {
        let (rows, state_size, device) = (rows as u32, state_size as u32, context.traits());
        let wanted = staging_bytes(rows, state_size, STAGED_TOKENS, &device);
        let staging_bytes = wanted.min(MAX_STAGING_BYTES).min(device.binding_bytes);
        context.reserve_workspace(Area::Scratch, staging_bytes).await?;
        let tokens_per_part = u32::try_from(tokens_per_part).unwrap_or(u32::MAX);
        Ok(Self { context: context.clone(), rows, state_size, tokens_per_part, staging_bytes })
    }

    pub fn bindable_bytes(&self) -> u64 {
        self.context.traits().bindable_bytes()
    }

    /// `inputs` are in the order of the kernel's bindings, and the first is never empty unless y is.
    pub(crate) fn bind<Args: Uniform>(
        &self,
        kernel: Blocks<'_, Args>,
        inputs: &[Input<'_>],
        states: States<'_>,
        y: Operand<'_>,
        tokens: u32,
    ) -> Result<Call> {
        let read = || inputs.iter().map(|input| &input.operand).chain(&states.ids).chain(&kernel.initial_y);
        let written = states.written();
        read().chain([&states.initial, &written]).try_for_each(|other| y.ensure_apart_from(other))?;
        read().try_for_each(|other| written.ensure_apart_from(other))?;
        states.separate.iter().try_for_each(|separate| separate.ensure_apart_from(&states.initial))?;
        let mut plan = Plan::new(&self.context, Vec::new());
        if self.rows == 0 || tokens == 0 && states.separate.is_none() {
            return plan.finish();
        }

        let (device, pool) = (plan.device, states.initial.bytes());
        let pool_fits_a_binding = !pool.is_empty() && pool.end - pool.start <= device.bindable_bytes();
        let stages_y = y.shares_buffer_with(read().chain([&written]));
        let stages_state = self.state_size == 0
            || written.shares_buffer_with(read())
            || states.initial.shares_buffer_with(&states.separate)
            || states.is_written_by_id() && !pool_fits_a_binding;
        let can_bind_initial = pool_fits_a_binding && !stages_state && !states.initial.shares_buffer_with([&y]);
        let reads_initial = kernel.binds_initial && can_bind_initial && tokens > 0;
        let binder =
            Binder { op: self, kernel, inputs, states, y, tokens, device, stages_y, stages_state, reads_initial };
        for window in binder.windows()? {
            plan.start_part();
            binder.add(&mut plan, &window)?;
        }
        plan.finish()
    }
}

struct Binder<'a, Args> {
    op: &'a Recurrence,
    kernel: Blocks<'a, Args>,
    inputs: &'a [Input<'a>],
    states: States<'a>,
    y: Operand<'a>,
    tokens: u32,
    device: DeviceTraits,
    stages_y: bool,
    stages_state: bool,
    /// Whether a separate final state needs no copy.
    reads_initial: bool,
}

/// What a window covers. With more than one sequence, it has all their tokens.
struct Extent {
    blocks: Range<u32>,
    sequences: Range<u32>,
    tokens: Range<u32>,
}

impl<'a, Args: Uniform> Binder<'a, Args> {
    fn windows(&self) -> Result<Vec<Extent>> {
        let Blocks { block_m, group_rows, .. } = self.kernel;
        let blocks = self.op.rows / group_rows * group_rows.div_ceil(block_m);
        let mut most_blocks = blocks.min(self.device.max_workgroups);
        loop {
            let cut: Result<Vec<_>> = windows(0..blocks, most_blocks).map(|blocks| self.windows_of(blocks)).collect();
            match cut {
                Err(_) if most_blocks > 1 => most_blocks = most_blocks.div_ceil(2),
                cut => return Ok(cut?.into_iter().flatten().collect()),
            }
        }
    }

    /// Fails if even one token of one sequence is too much for these blocks.
    fn windows_of(&self, blocks: Range<u32>) -> Result<Vec<Extent>> {
        let (rows, device) = (self.rows_of(&blocks), &self.device);
        let mut most_columns = self.output().within(&rows).columns_per_binding(device)?;
        for input in self.inputs {
            let columns = input.within(&rows).columns_per_binding(device)?;
            most_columns = if input.is_per_token { most_columns.min(columns) } else { most_columns };
        }
        let mut most_sequences = device.max_workgroups;
        let states = [self.states.initial, self.states.written()].map(|state| self.state_within(state, &rows));
        for operand in states.iter().chain(&self.states.ids) {
            most_sequences = most_sequences.min(operand.columns_per_binding(device)?);
        }
        if let Some(operand) = self.kernel.initial_y {
            let columns = Input { operand, ..self.output() }.within(&rows).columns_per_binding(device)?;
            most_columns = most_columns.min(columns).min(device.max_workgroups);
        }
        most_columns = most_columns.min(self.op.tokens_per_part);
        if let Some(block_tokens) = self.kernel.block_tokens {
            most_columns = most_columns.min(device.max_workgroups.saturating_mul(block_tokens));
        }

        let y_bytes = if self.stages_y { 4 * rows.len() as u64 } else { 0 };
        let state_bytes = if self.stages_state { states[0].column_bytes + 4 } else { 0 };
        if y_bytes + state_bytes > 0 {
            let room = self.op.staging_bytes.saturating_sub(3 * device.binding_alignment);
            ensure_at_most("the scratch memory of one token, in bytes,", state_bytes + y_bytes, room)?;
            let whole_sequences = room / (state_bytes + u64::from(self.tokens) * y_bytes).max(1);
            most_sequences = most_sequences.min(whole_sequences as u32);
            if let Some(columns) = (room - state_bytes).checked_div(y_bytes) {
                most_columns = most_columns.min(columns as u32).min(device.max_workgroups);
            }
        }

        let mut cut = Vec::new();
        for sequences in windows(0..self.states.count, most_sequences.min(most_columns / self.tokens.max(1))) {
            // Without tokens, one empty window still copies the state.
            let tokens = windows(0..self.tokens, most_columns).chain((self.tokens == 0).then_some(0..0));
            cut.extend(tokens.map(|tokens| Extent { blocks: blocks.clone(), sequences: sequences.clone(), tokens }));
        }
        Ok(cut)
    }

    fn rows_of(&self, blocks: &Range<u32>) -> Range<u32> {
        let Blocks { block_m, group_rows, .. } = self.kernel;
        let group_blocks = group_rows.div_ceil(block_m);
        let first_row = |block: u32| block / group_blocks * group_rows + block % group_blocks * block_m;
        first_row(blocks.start)..first_row(blocks.end)
    }

    fn output(&self) -> Input<'a> {
        Input { operand: self.y, rows: 1, numbers: 1, is_per_token: true }
    }

    fn state_within(&self, operand: Operand<'a>, rows: &Range<u32>) -> Operand<'a> {
        Input { operand, rows: 1, numbers: self.op.state_size, is_per_token: false }.within(rows)
    }

    fn columns_of(&self, Extent { sequences, tokens, .. }: &Extent) -> Range<u32> {
        sequences.start * self.tokens + tokens.start..(sequences.end - 1) * self.tokens + tokens.end
    }

    /// Adds the window's dispatch, between those that stage its operands.
    fn add(&self, plan: &mut Plan<'_>, window: &Extent) -> Result<()> {
        let (rows, program) = (self.rows_of(&window.blocks), self.kernel.program);
        let own = |operand: Operand<'a>| operand.columns(&window.sequences);
        let (ids, written) = (self.states.ids.map(own), self.state_within(self.states.written(), &rows));
        let y = self.output().within(&rows).columns(&self.columns_of(window));
        let staged_state = self.stages_state.then(|| plan.scratch(window.sequences.len() as u32, written.column_bytes));
        let staged_y = self.stages_y.then(|| plan.scratch(y.count, y.column_bytes));

        // Later windows of a sequence go on from what the earlier ones wrote.
        let is_first_copy = self.states.separate.is_some() && window.tokens.start == 0;
        let source = if is_first_copy { self.state_within(self.states.initial, &rows) } else { written };
        let initial = (is_first_copy && self.reads_initial).then(|| if ids.is_some() { source } else { own(source) });
        let has_state = self.op.state_size > 0;
        if has_state && (self.stages_state || is_first_copy) && initial.is_none() {
            let destination = staged_state.unwrap_or(own(written));
            match ids.filter(|_| is_first_copy || self.states.is_written_by_id()) {
                Some(ids) => plan.gather(program, &source, &ids, &destination)?,
                None => plan.copy(program, &own(source), &destination),
            }
        }
        if !window.tokens.is_empty() {
            let is_by_id = self.states.is_written_by_id() && !self.stages_state;
            let state = staged_state.unwrap_or(if is_by_id { written } else { own(written) });
            if let Some(operand) = self.kernel.initial_y {
                let initial_y = Input { operand, ..self.output() }.within(&rows).columns(&self.columns_of(window));
                plan.copy(program, &initial_y, &staged_y.unwrap_or(y));
            }
            self.dispatch(plan, window, [state, staged_y.unwrap_or(y)], initial, is_by_id);
            staged_y.inspect(|staged| plan.copy(program, staged, &y));
        }
        match (staged_state.filter(|_| has_state), ids.filter(|_| self.states.is_written_by_id())) {
            (Some(staged), Some(ids)) => {
                let ids = plan.stage(program, ids, &written);
                plan.scatter(program, &staged, &ids, &written)?;
            }
            (Some(staged), None) => plan.copy(program, &staged, &own(written)),
            (None, _) => {}
        }
        Ok(())
    }

    fn dispatch(
        &self,
        plan: &mut Plan<'_>,
        window: &Extent,
        [state, y]: [Operand<'a>; 2],
        initial: Option<Operand<'a>>,
        is_state_by_id: bool,
    ) {
        let (rows, tokens) = (self.rows_of(&window.blocks), window.tokens.len() as u32);
        let locate = |operand: Operand<'a>, numbers_left_out: u32| {
            let bound = operand.bind_all(&self.device);
            let [start, stride] = bound.start_and_stride(4);
            (bound, [start.wrapping_sub(numbers_left_out), stride])
        };
        let locate_input = |input: &Input<'a>| {
            let columns = if input.is_per_token { self.columns_of(window) } else { 0..1 };
            locate(input.within(&rows).columns(&columns), input.numbers_before(rows.start))
        };
        // What is absent or empty is never read, and has the first input standing in for it.
        let stand_in = locate_input(&self.inputs[0]);
        let ids = self.states.ids.map_or(stand_in.clone(), |ids| locate(ids.columns(&window.sequences), 0));
        let inputs =
            self.inputs.iter().map(|input| if input.numbers > 0 { locate_input(input) } else { stand_in.clone() });
        let (inputs, starts_and_strides): (Vec<Bound>, Vec<_>) = inputs.unzip();
        let locate_state = |state: Operand<'a>| locate(state, rows.start * self.op.state_size);
        let (state, y, has_initial) = (locate_state(state), locate(y, rows.start), initial.is_some());
        let initial = initial.map_or(stand_in, locate_state);

        let common = Window {
            ids: ids.1,
            state: state.1,
            initial: initial.1,
            y: y.1,
            first_block: window.blocks.start,
            tokens,
            has_ids: self.states.ids.is_some().into(),
            state_slots: self.states.initial.count,
            is_state_by_id: is_state_by_id.into(),
            zero: 0,
            has_initial: has_initial.into(),
            padding: 0,
        };
        let buffers = [state.0, y.0, ids.0].into_iter().chain(inputs).map(|bound| bound.range);
        let buffers = buffers.chain(self.kernel.constants.map(BufferRange::whole));
        let buffers = buffers.chain(self.kernel.binds_initial.then_some(initial.0.range));
        let token_blocks = self.kernel.block_tokens.map_or(1, |block_tokens| tokens.div_ceil(block_tokens));
        let workgroups = [window.blocks.len() as u32, window.sequences.len() as u32, token_blocks];
        plan.dispatch(self.kernel.program, (self.kernel.args)(common, &starts_and_strides), buffers, workgroups);
    }
}

impl<'a> Input<'a> {
    /// Checks a view whose columns have `runs` runs each. It has `columns` of them, or else one for all tokens.
    pub fn new(
        name: &'static str,
        view: View<'a>,
        columns: Option<u32>,
        [runs, rows, numbers]: [usize; 3],
    ) -> Result<Self> {
        let operand = view.input(name, columns.unwrap_or(1), (runs * numbers) as u32, 4)?;
        Ok(Self { operand, rows: rows as u32, numbers: numbers as u32, is_per_token: columns.is_some() })
    }

    fn numbers_before(&self, row: u32) -> u32 {
        row / self.rows * self.numbers
    }

    /// The part of each column that `rows` use.
    fn within(&self, rows: &Range<u32>) -> Operand<'a> {
        let end = rows.end.div_ceil(self.rows) * self.numbers;
        self.operand.within_columns(4 * u64::from(self.numbers_before(rows.start))..4 * u64::from(end))
    }
}
