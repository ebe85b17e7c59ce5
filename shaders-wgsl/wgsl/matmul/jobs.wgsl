// How a matmul's work is divided. A dispatch multiplies one *window* of the call's columns by one *segment* of the
// weights. Each workgroup along x does one *job*: up to BLOCK_N columns that share a matrix.

// slot kernel: BLOCK_N, args, ids

// One matrix serves every column.
const PLAIN = 0u;
// Each batch of columns has its own matrix.
const BATCHED = 1u;
// Each column is one slot of a token, with an expert's id in `ids`, and is a job of its own.
const PER_SLOT = 2u;
// As PER_SLOT, but matmul/route has grouped the slots by expert, and `ids` holds its routes.
const ROUTED = 3u;
// Each column is a token, whose slots matmul/slots sums within the workgroup.
const PER_TOKEN = 4u;

const JOBS = PLAIN; // param: one of the above
const HAS_EXPERTS = JOBS == PER_SLOT || JOBS == ROUTED;

const_assert BLOCK_N == 1u || (JOBS != PER_SLOT && JOBS != PER_TOKEN);

struct MatmulArgs {
    // The segment: `rows` rows, in `tiles` tiles, of each of `matrices` matrices.
    first_matrix: u32,
    matrices: u32,
    first_row: u32,
    rows: u32,
    tiles: u32,
    // The window.
    first_column: u32,
    columns: u32,
    // In vectors of four words.
    x_start: u32,
    x_stride: u32,
    // In words.
    output_start: u32,
    output_stride: u32,
    gates_start: u32,
    gates_stride: u32,
    // For batches: the columns of each, the matrices along the inner axis, and how often each run of those repeats.
    batch_columns: u32,
    inner_matrices: u32,
    outer_repeat: u32,
    // For experts: how many there are, the slots of a token, and how many slots share a column of x.
    experts: u32,
    slots: u32,
    slots_per_input: u32,
    ids_start: u32,
    ids_stride: u32,
    output_scale: f32,
    // For a norm.
    inverse_row_length: f32,
    epsilon: f32,
    // Always 1. The compiler cannot know that, so it neither folds nor unrolls what depends on it.
    one: u32,
}

struct Job {
    matrix: u32,
    // Among the window's columns, or for ROUTED among its sorted slots.
    first: u32,
    count: u32,
}

fn job_at(index: u32) -> Job {
    if JOBS == BATCHED {
        return batched_job_at(index);
    }
    if JOBS == PER_SLOT {
        let slot = args.first_column % args.slots + index;
        return Job(ids[args.ids_start + slot / args.slots * args.ids_stride + slot % args.slots], index, 1u);
    }
    if JOBS == ROUTED {
        let at = args.ids_start + args.columns + 3u * index;
        return Job(ids[at], ids[at + 1u], ids[at + 2u]);
    }
    return Job(0u, index * BLOCK_N, min(BLOCK_N, args.columns - index * BLOCK_N));
}

// Each batch is cut into blocks of BLOCK_N columns, and the blocks are clipped to the window.
fn batched_job_at(index: u32) -> Job {
    let blocks = (args.batch_columns + BLOCK_N - 1u) / BLOCK_N;
    let skipped = args.first_column % args.batch_columns / BLOCK_N;
    let batch = args.first_column / args.batch_columns + (skipped + index) / blocks;
    let batch_start = batch * args.batch_columns;
    let block_start = batch_start + (skipped + index) % blocks * BLOCK_N;
    let start = max(block_start, args.first_column);
    let end = min(min(block_start + BLOCK_N, batch_start + args.batch_columns), args.first_column + args.columns);

    let outer = batch / args.inner_matrices / args.outer_repeat;
    return Job(outer * args.inner_matrices + batch % args.inner_matrices, start - args.first_column, end - start);
}

fn is_in_this_segment(job: Job) -> bool {
    return job.count > 0u && job.matrix - args.first_matrix < args.matrices;
}

// A slot's job may load from here before it finds that its expert is in another segment.
fn first_tile_of(job: Job) -> u32 {
    let matrix = job.matrix - args.first_matrix;
    return select(matrix, min(matrix, args.matrices - 1u), JOBS == PER_SLOT) * args.tiles;
}

// The window's column that the job's `column`-th is written to.
fn output_column(job: Job, column: u32) -> u32 {
    if JOBS == ROUTED {
        return ids[args.ids_start + job.first + column];
    }
    return job.first + select(column, 0u, JOBS == PER_SLOT);
}

// Where a column's activations start. Columns past the job's end repeat its last, and are never stored.
fn x_start_of(job: Job, column: u32) -> u32 {
    var x_column = output_column(job, min(column, job.count - 1u));
    if JOBS == PER_TOKEN {
        x_column *= args.slots;
    } else if HAS_EXPERTS {
        x_column = (args.first_column % args.slots_per_input + x_column) / args.slots_per_input;
    }
    return args.x_start + x_column * args.x_stride;
}
