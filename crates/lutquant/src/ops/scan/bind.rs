//! Checks a scan's operands, and finds room for its gates.

use super::problem::ScanArgs;
use super::{Prepared, ScanInputs};
use crate::call::{KeptView, Operand};
use crate::error::Result;
use crate::ops::Compiled;
use crate::ops::sequences::{Blocks, Input};
use crate::{Call, Sequences, View};

impl Prepared {
    pub fn bind<'a>(
        &self,
        inputs: ScanInputs<View<'a>>,
        gates: Option<&'a KeptView>,
        sequences: Sequences<'a>,
        y: View<'a>,
        tokens: usize,
    ) -> Result<Call> {
        let (Compiled { problem, kernel, program, .. }, recurrence) = (self.buckets.serving(tokens), &self.recurrence);
        let shape = problem.shape;
        let states = sequences.check(recurrence.rows * recurrence.state_size)?;
        let columns = states.columns(tokens)?;
        let input = |name, view: View<'a>, sizes| Input::new(name, view, Some(columns), sizes);
        let per_group = [shape.groups, shape.group_rows(), shape.state_size];
        let x = input("x", inputs.x, [shape.rows(), 1, 1])?;
        let mut dt = input("dt", inputs.dt, [shape.heads, shape.head_size, 1])?;
        let a = Input::new("a", inputs.a, None, [shape.heads, shape.head_size, shape.a_per_head()])?;
        let (b, c) = (input("b", inputs.b, per_group)?, input("c", inputs.c, per_group)?);
        let gates = KeptView::gates(gates, columns, problem.fused.gate.then_some(recurrence.rows))?;
        let y = y.output("y", columns, recurrence.rows, 4)?;

        // No output may lie between the two, and a column of both must fit a binding.
        let both = gates.and_then(|gates| spanning(dt.operand, gates)).filter(|both| {
            !both.shares_buffer_with([&y, &states.written()]) && both.column_bytes <= recurrence.bindable_bytes()
        });
        let numbers_before = |operand: Operand<'_>| both.map_or(0, |both| ((operand.offset - both.offset) / 4) as u32);
        let (dt_start, gates_start) = (numbers_before(dt.operand), gates.map_or(0, numbers_before));
        if let Some(operand) = both {
            dt = Input {
                operand,
                rows: recurrence.rows,
                numbers: (operand.column_bytes / 4) as u32,
                is_per_token: true,
            };
        }
        let kernel = Blocks {
            program,
            args: &|window, at| {
                let [dt, gates] = [dt_start, gates_start].map(|start| [at[1][0].wrapping_add(start), at[1][1]]);
                let gates_are_in_y = both.is_none().into();
                ScanArgs { window, x: at[0], dt, a: at[2], b: at[3], c: at[4], gates, gates_are_in_y, padding: 0 }
            },
            constants: Some(&self.constants),
            binds_initial: kernel.kind().binds_initial(),
            block_m: kernel.kind().block_m(),
            group_rows: problem.group_rows(),
            block_tokens: None,
            initial_y: gates.filter(|_| both.is_none()),
        };
        recurrence.bind(kernel, &[x, dt, a, b, c], states, y, tokens as u32)
    }
}

/// An operand whose columns hold those of both, if they lie in one buffer at one stride.
fn spanning<'a>(dt: Operand<'a>, gates: Operand<'a>) -> Option<Operand<'a>> {
    let offset = dt.offset.min(gates.offset);
    let end = (dt.offset + dt.column_bytes).max(gates.offset + gates.column_bytes);
    let both = Operand { name: "dt with gates", offset, column_bytes: end - offset, ..dt };
    both.starts_as(&Operand { offset, ..gates }).then_some(both)
}
