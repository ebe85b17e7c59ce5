//! Turns a scan or a convolution, and its operands, into dispatches.
//!
//! Both ops have *rows*, each with a number of y for every token and with a state of its own. A call is cut into
//! *windows* of rows, sequences and tokens that fit every binding. Kernels update state in place, so where the final
//! state is separate, it starts as a copy.
//!
//! No dispatch may bind one buffer both ways, and in a browser writable bindings must not overlap, as aligning them
//! could make them. So an output that shares its buffer is *staged*: computed in the workspace, and copied out.

use std::ops::Range;

use super::copy::Copier;
use super::sequences::States;
use crate::call::{Step, windows};
use crate::device::{DeviceTraits, Pipeline};
use crate::error::{Result, ensure_at_most};
use crate::view::{Bound, Operand};
use crate::{Call, Context};

/// The workspace is sized to stage this many tokens of one sequence at a time, within `MAX_STAGING_BYTES`.
const STAGED_TOKENS: u64 = 512;
const MAX_STAGING_BYTES: u64 = 16 << 20;

/// A compiled kernel, and how it divides its work.
#[derive(Debug)]
pub(super) struct Program {
    pub pipeline: Pipeline,
    /// A workgroup takes a block of this many rows, or the rest of their group.
    pub block_rows: u32,
    pub group_rows: u32,
    /// The tokens that a workgroup takes, unless it takes them all.
    pub tile: Option<u32>,
}

/// What the programs of one op share.
#[derive(Debug)]
pub(super) struct Common {
    pub context: Context,
    pub rows: u32,
    /// The numbers in a row's state.
    pub state_size: u32,
    tokens_per_part: u32,
    copy: Pipeline,
    staging_bytes: u64,
}

/// An input, in whose columns each run of `rows` rows has `numbers` numbers.
#[derive(Clone, Copy)]
pub(super) struct Input<'a> {
    pub operand: Operand<'a>,
    pub rows: u32,
    pub numbers: u32,
    /// If not, it has one column for all tokens.
    pub is_per_token: bool,
}

impl Common {
    pub async fn new(context: &Context, rows: usize, state_size: usize, tokens_per_part: usize) -> Result<Self> {
        let (copy, traits) = (context.pipeline(lutquant_shaders::ssm::copy()), context.traits());
        let wanted = 4 * (rows as u64 * (state_size as u64 + STAGED_TOKENS) + 1) + 3 * traits.binding_alignment;
        let staging_bytes = wanted.min(MAX_STAGING_BYTES).min(traits.binding_bytes);
        context.reserve_workspace(staging_bytes).await?;
        Ok(Self {
            context: context.clone(),
            rows: rows as u32,
            state_size: state_size as u32,
            tokens_per_part: u32::try_from(tokens_per_part).unwrap_or(u32::MAX),
            copy: copy.await?,
            staging_bytes,
        })
    }

    /// `inputs` are in the order of the kernel's bindings, and the first is never empty unless y is.
    pub fn bind(
        &self,
        program: &Program,
        inputs: &[Input<'_>],
        states: States<'_>,
        y: Operand<'_>,
        tokens: u32,
    ) -> Result<Call> {
        let read = || inputs.iter().map(|input| &input.operand).chain(&states.ids);
        let written = states.written();
        read().chain([&states.initial, &written]).try_for_each(|other| y.ensure_apart_from(other))?;
        read().try_for_each(|other| written.ensure_apart_from(other))?;
        states.separate.iter().try_for_each(|separate| separate.ensure_apart_from(&states.initial))?;
        let has_work = self.rows > 0 && (tokens > 0 || states.separate.is_some());
        let Some(workspace) = self.context.0.workspace.buffer().filter(|_| has_work) else {
            return self.context.call(Vec::new());
        };

        let traits = self.context.traits();
        let is_read = |output: &Operand<'_>| read().any(|input| input.buffer == output.buffer);
        let slot_bytes = states.initial.bytes();
        let are_slots_in_reach = !slot_bytes.is_empty() && slot_bytes.end - slot_bytes.start <= traits.reach();
        let plan = Plan {
            common: self,
            program,
            inputs,
            states,
            y,
            tokens,
            traits,
            copier: Copier { pipeline: &self.copy, traits },
            workspace: &workspace,
            stages_y: is_read(&y) || y.buffer == written.buffer,
            stages_state: self.state_size == 0
                || is_read(&written)
                || states.separate.is_some_and(|separate| separate.buffer == states.initial.buffer)
                || states.is_written_by_id() && !are_slots_in_reach,
        };
        self.context.call(plan.windows()?.iter().map(|window| plan.steps(window)).collect::<Result<_>>()?)
    }
}

struct Plan<'a> {
    common: &'a Common,
    program: &'a Program,
    inputs: &'a [Input<'a>],
    states: States<'a>,
    y: Operand<'a>,
    tokens: u32,
    traits: DeviceTraits,
    copier: Copier<'a>,
    workspace: &'a wgpu::Buffer,
    stages_y: bool,
    stages_state: bool,
}

/// With more than one sequence, a window has all their tokens.
struct Window {
    blocks: Range<u32>,
    sequences: Range<u32>,
    tokens: Range<u32>,
}

impl<'a> Plan<'a> {
    fn windows(&self) -> Result<Vec<Window>> {
        let Program { block_rows, group_rows, .. } = *self.program;
        let blocks = self.common.rows / group_rows * group_rows.div_ceil(block_rows);
        let mut most_blocks = blocks.min(self.traits.max_workgroups);
        loop {
            let cut: Result<Vec<_>> = windows(blocks, most_blocks).map(|blocks| self.windows_of(blocks)).collect();
            match cut {
                Err(_) if most_blocks > 1 => most_blocks = most_blocks.div_ceil(2),
                cut => return Ok(cut?.into_iter().flatten().collect()),
            }
        }
    }

    /// Fails if even one token of one sequence is too much for these blocks.
    fn windows_of(&self, blocks: Range<u32>) -> Result<Vec<Window>> {
        let (rows, traits) = (self.rows_of(&blocks), &self.traits);
        let mut most_columns = self.output().within(&rows).columns_per_binding(traits)?;
        for input in self.inputs {
            let columns = input.within(&rows).columns_per_binding(traits)?;
            most_columns = if input.is_per_token { most_columns.min(columns) } else { most_columns };
        }
        let mut most_sequences = traits.max_workgroups;
        let states = [self.states.initial, self.states.written()].map(|state| self.state_within(state, &rows));
        for operand in states.iter().chain(&self.states.ids) {
            most_sequences = most_sequences.min(operand.columns_per_binding(traits)?);
        }
        most_columns = most_columns.min(self.common.tokens_per_part);
        if let Some(tile) = self.program.tile {
            most_columns = most_columns.min(traits.max_workgroups.saturating_mul(tile));
        }

        let y_bytes = if self.stages_y { 4 * rows.len() as u64 } else { 0 };
        let state_bytes = if self.stages_state { states[0].column_bytes + 4 } else { 0 };
        if y_bytes + state_bytes > 0 {
            let room = self.common.staging_bytes.saturating_sub(3 * traits.binding_alignment);
            ensure_at_most("the scratch memory of one token, in bytes,", state_bytes + y_bytes, room)?;
            let whole_sequences = room / (state_bytes + u64::from(self.tokens) * y_bytes).max(1);
            most_sequences = most_sequences.min(whole_sequences as u32);
            if let Some(columns) = (room - state_bytes).checked_div(y_bytes) {
                most_columns = most_columns.min(columns as u32).min(traits.max_workgroups);
            }
        }

        let mut cut = Vec::new();
        for sequences in windows(self.states.count, most_sequences.min(most_columns / self.tokens.max(1))) {
            // Without tokens, one empty window still copies the state.
            let tokens = windows(self.tokens, most_columns).chain((self.tokens == 0).then_some(0..0));
            cut.extend(tokens.map(|tokens| Window { blocks: blocks.clone(), sequences: sequences.clone(), tokens }));
        }
        Ok(cut)
    }

    fn rows_of(&self, blocks: &Range<u32>) -> Range<u32> {
        let Program { block_rows, group_rows, .. } = *self.program;
        let group_blocks = group_rows.div_ceil(block_rows);
        let first_row = |block: u32| block / group_blocks * group_rows + block % group_blocks * block_rows;
        first_row(blocks.start)..first_row(blocks.end)
    }

    fn output(&self) -> Input<'a> {
        Input { operand: self.y, rows: 1, numbers: 1, is_per_token: true }
    }

    fn state_within(&self, operand: Operand<'a>, rows: &Range<u32>) -> Operand<'a> {
        Input { operand, rows: 1, numbers: self.common.state_size, is_per_token: false }.within(rows)
    }

    fn columns_of(&self, Window { sequences, tokens, .. }: &Window) -> Range<u32> {
        sequences.start * self.tokens + tokens.start..(sequences.end - 1) * self.tokens + tokens.end
    }

    fn steps(&self, window: &Window) -> Result<Vec<Step<'a>>> {
        let (rows, copier) = (self.rows_of(&window.blocks), &self.copier);
        let own = |operand: Operand<'a>| columns(operand, &window.sequences);
        let (ids, written) = (self.states.ids.map(own), self.state_within(self.states.written(), &rows));
        let y = columns(self.output().within(&rows), &self.columns_of(window));

        let mut staging = Staging { buffer: self.workspace, used: 0, alignment: self.traits.binding_alignment };
        let staged_state = self.stages_state.then(|| staging.take(&own(written)));
        let staged_y = self.stages_y.then(|| staging.take(&y));
        let mut steps = Vec::new();

        // Later windows of a sequence go on from what the earlier ones wrote.
        let is_first_copy = self.states.separate.is_some() && window.tokens.start == 0;
        let has_state = self.common.state_size > 0;
        if has_state && (self.stages_state || is_first_copy) {
            let source = if is_first_copy { self.state_within(self.states.initial, &rows) } else { written };
            let destination = staged_state.unwrap_or(own(written));
            match ids.filter(|_| is_first_copy || self.states.is_written_by_id()) {
                Some(ids) => steps.extend(copier.gather(&source, &ids, &destination)?),
                None => steps.push(copier.copy(&own(source), &destination)),
            }
        }
        if !window.tokens.is_empty() {
            let is_by_id = self.states.is_written_by_id() && !self.stages_state;
            let state = staged_state.unwrap_or(if is_by_id { written } else { own(written) });
            steps.push(self.kernel_step(window, [state, staged_y.unwrap_or(y)], is_by_id));
            steps.extend(staged_y.map(|staged| copier.copy(&staged, &y)));
        }
        match (staged_state.filter(|_| has_state), ids.filter(|_| self.states.is_written_by_id())) {
            (Some(staged), Some(mut ids)) => {
                if ids.buffer == written.buffer {
                    let staged_ids = staging.take(&ids);
                    steps.push(copier.copy(&ids, &staged_ids));
                    ids = staged_ids;
                }
                steps.extend(copier.scatter(&staged, &ids, &written)?);
            }
            (Some(staged), None) => steps.push(copier.copy(&staged, &own(written))),
            (None, _) => {}
        }
        Ok(steps)
    }

    /// The words of `Window` in window.wgsl, and then the place of each input.
    fn kernel_step(&self, window: &Window, [state, y]: [Operand<'a>; 2], is_state_by_id: bool) -> Step<'a> {
        let (rows, tokens) = (self.rows_of(&window.blocks), window.tokens.len() as u32);
        let locate = |operand: Operand<'a>, numbers_left_out: u32| {
            let bound = operand.bind(0..operand.count, &self.traits);
            let [start, stride] = bound.start_and_stride(4);
            (bound, [start.wrapping_sub(numbers_left_out), stride])
        };
        let locate_input = |input: &Input<'a>| {
            let own_columns = if input.is_per_token { self.columns_of(window) } else { 0..1 };
            locate(columns(input.within(&rows), &own_columns), input.numbers_before(rows.start))
        };
        // What is absent or empty is never read, and has the first input standing in for it.
        let stand_in = locate_input(&self.inputs[0]);
        let ids = self.states.ids.map_or(stand_in.clone(), |ids| locate(columns(ids, &window.sequences), 0));
        let inputs =
            self.inputs.iter().map(|input| if input.numbers > 0 { locate_input(input) } else { stand_in.clone() });
        let (inputs, places): (Vec<Bound<'a>>, Vec<_>) = inputs.unzip();
        let (state, y) = (locate(state, rows.start * self.common.state_size), locate(y, rows.start));

        let (has_ids, slots) = (self.states.ids.is_some(), self.states.initial.count);
        let uniform = [
            &[window.blocks.start, tokens, has_ids.into(), slots, is_state_by_id.into(), 0][..],
            &[ids.1, state.1, y.1].concat(),
            places.as_flattened(),
        ];
        let tiles = self.program.tile.map_or(1, |tile| tokens.div_ceil(tile));
        Step {
            pipeline: &self.program.pipeline,
            uniform: uniform.concat(),
            buffers: [state.0, y.0, ids.0].into_iter().chain(inputs).map(|bound| bound.binding).collect(),
            inputs: None,
            workgroups: [window.blocks.len() as u32, window.sequences.len() as u32, tiles],
        }
    }
}

impl<'a> Input<'a> {
    fn numbers_before(&self, row: u32) -> u32 {
        row / self.rows * self.numbers
    }

    /// The part of each column that `rows` use.
    fn within(&self, rows: &Range<u32>) -> Operand<'a> {
        let end = rows.end.div_ceil(self.rows) * self.numbers;
        self.operand.within_columns(4 * u64::from(self.numbers_before(rows.start))..4 * u64::from(end))
    }
}

fn columns<'a>(operand: Operand<'a>, columns: &Range<u32>) -> Operand<'a> {
    let offset = operand.offset.wrapping_add(u64::from(columns.start).wrapping_mul(operand.stride_bytes));
    Operand { offset, count: columns.len() as u32, ..operand }
}

/// Hands out ranges of the workspace whose bindings do not overlap.
struct Staging<'a> {
    buffer: &'a wgpu::Buffer,
    used: u64,
    alignment: u64,
}

impl<'a> Staging<'a> {
    /// Room for the columns of `like`, without gaps. A binding cannot be empty, so each has at least a word.
    fn take(&mut self, like: &Operand<'a>) -> Operand<'a> {
        let (offset, column_bytes) = (self.used.next_multiple_of(self.alignment), like.column_bytes.max(4));
        self.used = offset + u64::from(like.count) * column_bytes;
        Operand { buffer: self.buffer, offset, column_bytes, stride_bytes: column_bytes, ..*like }
    }
}
