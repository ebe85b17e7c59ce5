// y = W · x for many columns, without matrix cores: a GEMM that is tiled through workgroup memory.
//
// A workgroup computes BLOCK_M by BLOCK_N outputs, STEP_CHUNKS chunks of k at a step. Its threads share the decoding of
// a step's weights, and each then multiplies ROW_VECTORS vectors of four rows by COLUMNS columns. Meanwhile the next
// step's loads wait in registers.

// import common/tile: TILE_ROWS
// import common/weights: CHUNKS, load_row
// import lutquant-block/decoder: Words
// import matmul/epilogue: ROWS_PER_WORD, clear_if_no_expert, load_scales_and_biases, store
// import matmul/jobs: JOBS, Job, MatmulArgs, PLAIN, first_tile_of, is_in_this_segment, job_at, x_start_of
// slot decoder (a format's file, such as lutquant-iq4/iq4_nl): decode
// slot staged (matmul/staged_f32 or matmul/staged_int8): PIECES, Piece, add_products, load_piece, stage_chunk, stage_piece
// slot table (common/table or common/no_table): TableEntry, load_table, store_table
const THREADS_M = 16u; // param
const THREADS_N = 8u; // param
const ROW_VECTORS = 1u; // param
const COLUMNS = 8u; // param
const STEP_CHUNKS = 2u; // param: BLOCK_K, in chunks
const IS_UNROLLED = false; // param: whether a step, of one chunk, is free of loops and branches
const THREADS = THREADS_M * THREADS_N;
const BLOCK_M = THREADS_M * ROW_VECTORS * 4u;
const BLOCK_N = THREADS_N * COLUMNS;

// In a step, threads decode whole chunks of W, and copy x in *pieces*, of which a chunk has PIECES.
const W_CHUNKS = BLOCK_M * STEP_CHUNKS;
const X_PIECES = BLOCK_N * STEP_CHUNKS * PIECES;
const W_LOADS = (W_CHUNKS + THREADS - 1u) / THREADS;
const X_LOADS = (X_PIECES + THREADS - 1u) / THREADS;

@group(0) @binding(0) var<uniform> args: MatmulArgs;
@group(0) @binding(1) var<storage, read_write> weights: array<vec4<u32>>;
@group(0) @binding(2) var<storage, read> table_source: array<TableEntry>;
@group(0) @binding(3) var<storage, read> scale_and_bias: array<vec2<f32>>;
@group(0) @binding(4) var<storage, read_write> output: array<u32>;
@group(0) @binding(5) var<storage, read> x_vectors: array<vec4<u32>>;
@group(0) @binding(6) var<storage, read> ids: array<u32>;
@group(0) @binding(7) var<storage, read> gates: array<f32>;

// For each of a thread's columns, its vectors of four rows.
alias Sums = array<vec4<f32>, COLUMNS * ROW_VECTORS>;

// The rows and columns that one thread stages, the same at every step.
struct Sources {
    rows: array<u32, W_LOADS>,
    x_starts: array<u32, X_LOADS>,
}

struct Loaded {
    w: array<Words, W_LOADS>,
    x: array<Piece, X_LOADS>,
}

@compute @workgroup_size(THREADS)
fn main(@builtin(local_invocation_index) thread: u32, @builtin(workgroup_id) group: vec3<u32>) {
    let job = job_at(group.x);
    let first_row = group.y * BLOCK_M;
    if JOBS != PLAIN && !is_in_this_segment(job) {
        clear_if_no_expert(job, first_row, thread);
        return;
    }
    let own_vector = thread % THREADS_M;
    let own_column = thread / THREADS_M * COLUMNS;
    let sources = sources_for(job, first_row, thread);
    var loaded = load_step(sources, 0u, thread);
    store_table(load_table(thread), thread);

    var sums: Sums;
    // With increments that it cannot know, the compiler unrolls neither loop, which would take it seconds.
    for (var first_chunk = 0u; first_chunk < CHUNKS; first_chunk += STEP_CHUNKS * args.one) {
        workgroupBarrier();
        stage_step(loaded, first_chunk, thread);
        loaded = load_step(sources, first_chunk + STEP_CHUNKS, thread);
        workgroupBarrier();
        if IS_UNROLLED {
            add_products(&sums, 0u, own_vector, own_column);
        } else {
            // An expert's job seldom fills the block, and threads without a column have nothing to multiply.
            let chunks = select(0u, min(STEP_CHUNKS, CHUNKS - first_chunk), own_column < job.count);
            for (var chunk = 0u; chunk < chunks; chunk += args.one) {
                add_products(&sums, chunk, own_vector, own_column);
            }
        }
    }
    store_sums(&sums, job, first_row + 4u * own_vector, own_column);
}

// Where a row is staged. The first rows of all vectors come first, so that neighbouring threads read neighbouring lines.
fn line_of(vector: u32, row: u32) -> u32 {
    return row * (BLOCK_M / 4u) + vector;
}

fn row_at(line: u32) -> u32 {
    return line % (BLOCK_M / 4u) * 4u + line / (BLOCK_M / 4u);
}

// Rows past the matrix repeat its last.
fn sources_for(job: Job, first_row: u32, thread: u32) -> Sources {
    var sources: Sources;
    for (var load = 0u; load < W_LOADS; load++) { // unroll
        let row = first_row + row_at((load * THREADS + thread) % BLOCK_M);
        sources.rows[load] = first_tile_of(job) * TILE_ROWS + min(row, args.rows - 1u);
    }
    for (var load = 0u; load < X_LOADS; load++) { // unroll
        sources.x_starts[load] = x_start_of(job, (load * THREADS + thread) / (STEP_CHUNKS * PIECES));
    }
    return sources;
}

// Chunks past the end of k repeat its last, and are never multiplied.
fn within_row(chunk: u32) -> u32 {
    return min(chunk, CHUNKS - 1u);
}

fn load_step(sources: Sources, first_chunk: u32, thread: u32) -> Loaded {
    var loaded: Loaded;
    for (var load = 0u; load < W_LOADS; load++) { // unroll
        loaded.w[load] = load_row(sources.rows[load], within_row(first_chunk + (load * THREADS + thread) / BLOCK_M));
    }
    for (var load = 0u; load < X_LOADS; load++) { // unroll
        let piece = load * THREADS + thread;
        let chunk = within_row(first_chunk + piece / PIECES % STEP_CHUNKS);
        loaded.x[load] = load_piece(sources.x_starts[load], chunk, piece % PIECES);
    }
    return loaded;
}

// A step may have fewer chunks or pieces than the workgroup has threads.
fn stage_step(loaded: Loaded, first_chunk: u32, thread: u32) {
    for (var load = 0u; load < X_LOADS; load++) { // unroll
        let piece = load * THREADS + thread;
        if (load + 1u) * THREADS <= X_PIECES || piece < X_PIECES {
            stage_piece(loaded.x[load], piece);
        }
    }
    for (var load = 0u; load < W_LOADS; load++) { // unroll
        let item = load * THREADS + thread;
        if (load + 1u) * THREADS <= W_CHUNKS || item < W_CHUNKS {
            stage_chunk(decode(loaded.w[load], within_row(first_chunk + item / BLOCK_M)), item / BLOCK_M, item % BLOCK_M);
        }
    }
}

fn store_sums(sums: ptr<function, Sums>, job: Job, first_row: u32, first_column: u32) {
    for (var column = 0u; column < COLUMNS; column += args.one) {
        for (var vector = 0u; vector < ROW_VECTORS; vector++) { // unroll
            store_vector((*sums)[vector], job, first_row + 4u * THREADS_M * vector, first_column + column);
        }
        // The next column moves to the front. Indexing by the column would take the sums out of registers.
        for (var i = 0u; i < (COLUMNS - 1u) * ROW_VECTORS; i++) { // unroll
            (*sums)[i] = (*sums)[i + ROW_VECTORS];
        }
    }
}

fn store_vector(sums: vec4<f32>, job: Job, first_row: u32, column: u32) {
    for (var word = 0u; word < 4u / ROWS_PER_WORD; word++) { // unroll
        const START = word * ROWS_PER_WORD;
        let from_start = vec4(sums[START], sums[(START + 1u) % 4u], sums.zw);
        store(job, column, first_row + START, from_start, load_scales_and_biases(job, first_row + START));
    }
}
