//! Splitting k across workgroups, for a product with too few outputs to fill the GPU with large blocks.
//!
//! The kernel writes the sums of each slice of k to the workspace. A pass of its own adds them up, and has the epilogue.

use lutquant_block::layout::TILE_ROWS;
use lutquant_shaders::Shader;

use super::MatmulProblem;
use super::bind::MatmulArgs;
use crate::call::{Area, BufferRange, Operand, Plan};
use crate::device::{DeviceTraits, Program};

const KERNEL: &str = "matmul/sum_slices";
const BLOCK_M: u32 = 1024;
const THREADS: u32 = 256;
const MOST_SLICES: u32 = 16;

pub(super) fn fit(slices: u32, problem: &MatmulProblem, device: &DeviceTraits) -> bool {
    slices <= MOST_SLICES.min(device.max_workgroups)
        && THREADS <= device.max_threads
        && column_bytes(slices, problem) <= device.binding_bytes
}

/// What one column takes in [`Area::Summands`].
pub(super) fn column_bytes(slices: u32, problem: &MatmulProblem) -> u64 {
    4 * u64::from(slices) * u64::from(problem.m)
}

pub(super) fn sum_shader(slices: u32, problem: &MatmulProblem) -> Shader {
    let shader = Shader::new::<MatmulArgs>(KERNEL).param("BLOCK_M", BLOCK_M).param("THREADS", THREADS);
    problem.epilogue.add_to(shader.param("SLICES", slices).param("TILE_ROWS", TILE_ROWS as u32))
}

/// Adds both dispatches, in place of the one that a kernel without slices would have.
pub(super) fn dispatch(
    plan: &mut Plan<'_>,
    program: &Program,
    args: MatmulArgs,
    [weights, table, scale_and_bias, y, x, ids, gates]: [BufferRange; 7],
    workgroups: [u32; 3],
) {
    let columns = workgroups[2] * args.columns;
    let sums = Operand::in_workspace(Area::Summands, columns, 4 * u64::from(args.rows)).bind_all(&plan.device).range;
    let buffers = [weights, table, scale_and_bias.clone(), sums.clone(), x, ids.clone(), gates.clone()];
    plan.dispatch(program, MatmulArgs { output_start: 0, output_stride: args.rows, ..args }, buffers, workgroups);
    let workgroups = [args.columns, args.rows.div_ceil(BLOCK_M), 1];
    plan.dispatch(&program.only(KERNEL), args, [sums, scale_and_bias, y, ids, gates], workgroups);
}
