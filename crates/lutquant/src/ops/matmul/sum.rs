//! Experts whose results are weighted and summed over each token's slots.
//!
//! Workgroups end in any order, and a token's experts may even lie in different segments. So the kernels write each
//! slot's result to the workspace, and a pass of its own adds them up, in the same order every run. With few tokens,
//! one kernel saves that dispatch by giving each workgroup all slots of its rows.

use lutquant_shaders::{Shader, uniform};

use super::bind::{Target, add_window, windows_of};
use super::epilogue::Output;
use crate::Call;
use crate::call::{Area, Operand, Plan, windows};
use crate::error::{Result, ensure_at_most};

const THREADS: u32 = 128;

uniform! {
    struct SumArgs {
        ids: [u32; 2],
        routing_weights: [u32; 2],
        output_start: u32,
        output_stride: u32,
        output_scale: f32,
        length: u32,
        first_word: u32,
        experts: u32,
    }
}

pub(super) fn sum_shader(slots: u32, output: Output) -> Shader {
    output.add_to(Shader::new::<SumArgs>("matmul/sum_slots").param("THREADS", THREADS).param("SLOTS", slots))
}

/// `routing` holds the ids and their weights. They and the target's y have a column for each token.
pub(super) fn bind_summed(x: Operand<'_>, routing: [Operand<'_>; 2], target: Target<'_>) -> Result<Call> {
    let Target { op, y, gates, .. } = target;
    [x].iter().chain(&routing).chain(&gates).try_for_each(|input| y.ensure_apart_from(input))?;
    let mut plan = Plan::new(op.weights.context(), vec![op.weights.clone()]);
    let mut most = op.summed_tokens()?;
    for operand in routing.iter().chain([&y]) {
        most = most.min(operand.columns_per_binding(&plan.device)?);
    }
    let sums_in_kernel = target.bucket.kernel.kind().sums_slots();
    if sums_in_kernel {
        let columns = x.columns_per_binding(&plan.device)?.min(op.window(target.bucket)?.0);
        ensure_at_most("the number of slots, for the inputs that one binding holds,", op.slots, columns)?;
        most = most.min(columns / op.slots);
    }
    for tokens in windows(0..if op.output_length() > 0 { y.count } else { 0 }, most) {
        plan.start_part();
        let slots = tokens.start * op.slots..tokens.end * op.slots;
        let x = x.columns(&(slots.start / op.slots_per_input..slots.end / op.slots_per_input));
        if sums_in_kernel {
            let x = target.bind_x(&mut plan, x, x.shares_buffer_with([&y]));
            Target { gates: Some(routing[1]), ..target }.multiply(&mut plan, &tokens, &x, Some(routing[0]));
            continue;
        }
        let results = Operand::in_workspace(Area::Summands, slots.len() as u32, 4 * u64::from(op.output_length()));
        let routing = routing.map(|operand| operand.columns(&tokens));
        let per_slot = [Target { y: results, gates: gates.map(|gates| gates.columns(&slots)), ..target }];
        for window in windows_of(&plan.device, x, Some(routing[0]), &per_slot)? {
            add_window(&mut plan, &window, x, Some(routing[0]), &per_slot);
        }
        add_sum(&mut plan, results, routing, &Target { y: y.columns(&tokens), ..target });
    }
    plan.finish()
}

fn add_sum(plan: &mut Plan<'_>, results: Operand<'_>, routing: [Operand<'_>; 2], target: &Target<'_>) {
    let (Target { op, bucket, y, .. }, device) = (target, plan.device);
    let [ids, weights] = routing.map(|operand| plan.stage(&bucket.program, operand, y).bind_all(&device));
    let output = y.bind_all(&device);
    let [output_start, output_stride] = output.start_and_stride(4);
    let args = SumArgs {
        ids: ids.start_and_stride(4),
        routing_weights: weights.start_and_stride(4),
        output_start,
        output_stride,
        output_scale: op.output_scale,
        length: op.output_length(),
        first_word: 0,
        experts: target.experts(),
    };
    let buffers = [results.bind_all(&device), ids, weights, output].map(|bound| bound.range);
    for words in windows(0..y.column_bytes.div_ceil(4) as u32, THREADS.saturating_mul(device.max_workgroups)) {
        let workgroups = [(words.len() as u32).div_ceil(THREADS), y.count, 1];
        plan.dispatch(&bucket.program, SumArgs { first_word: words.start, ..args }, buffers.clone(), workgroups);
    }
}
