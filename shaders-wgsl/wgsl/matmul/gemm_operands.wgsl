// The operands of matmul/gemm and matmul/skinny, on their way from memory to `staged` and into fragments.
//
// A *team* of threads takes STEP_CHUNKS chunks of its rows and of the workgroup's columns at a step. Its threads decode
// whole chunks of W, and copy x in vectors of eight f16. Loads past the end of k repeat its end, and are multiplied by
// weights of zero.

// import common/mma: FragA, FragB, MMA_DIM
// import common/normalise: even_normalising_exponent, power_of_two
// import common/tile: TILE_ROWS
// import common/weights: CHUNKS, load_row, load_row_exponent
// import lutquant-block/decoder: Words
// import matmul/gemm_sums: Accumulators
// import matmul/jobs: Job, first_tile_of, x_start_of
// slot kernel: BLOCK_N, FRAGS_M, FRAGS_N, LINE, LINES, STEPS, STEP_CHUNKS, TEAM_ROWS, TEAM_THREADS
// slot kernel: args, column_of, x_vectors
const STEP_X_VECTORS = 4u * STEP_CHUNKS;
const W_LOADS = (TEAM_ROWS * STEP_CHUNKS + TEAM_THREADS - 1u) / TEAM_THREADS;
const X_LOADS = (BLOCK_N * STEP_X_VECTORS + TEAM_THREADS - 1u) / TEAM_THREADS;

// A *line* of `staged` holds LINE quads of a row or a column. Every MMA_DIM-th line lies in the same *strip*, so that
// padding only the strips spreads a fragment's lines over the memory banks.
const STRIP = LINES / MMA_DIM * LINE + 2u;

const_assert TEAM_THREADS % STEP_X_VECTORS == 0u;

var<workgroup> staged: array<vec4<f16>, MMA_DIM * STRIP>;

alias LoadedW = array<Words, W_LOADS>;
alias LoadedX = array<vec4<u32>, X_LOADS>;

// The rows and columns that one thread stages, the same at every step.
struct Sources {
    rows: array<u32, W_LOADS>,
    row_scales: array<f32, W_LOADS>,
    x_starts: array<u32, X_LOADS>,
}

// What a subgroup multiplies, for MMA_DIM weights of k.
struct Fragments {
    a: array<FragA, FRAGS_M>,
    b: array<FragB, FRAGS_N>,
}

// `first_row` is the team's, and `thread` counts within it.
fn sources_for(job: Job, first_row: u32, thread: u32) -> Sources {
    var sources: Sources;
    for (var load = 0u; load < W_LOADS; load++) { // unroll
        sources.rows[load] = row_in_segment(job, first_row + (load * TEAM_THREADS + thread) % TEAM_ROWS);
        sources.row_scales[load] = power_of_two(row_exponent(sources.rows[load]));
    }
    for (var load = 0u; load < X_LOADS; load++) { // unroll
        sources.x_starts[load] = x_start_of(job, column_of(load * TEAM_THREADS + thread));
    }
    return sources;
}

// Rows past the matrix repeat its last.
fn row_in_segment(job: Job, row: u32) -> u32 {
    return first_tile_of(job) * TILE_ROWS + min(row, args.rows - 1u);
}

// The power of two that a row is scaled by.
fn row_exponent(row: u32) -> i32 {
    return even_normalising_exponent(load_row_exponent(row, args.matrices * args.tiles));
}

fn chunk_of(step: u32, load: u32, thread: u32) -> u32 {
    return step * STEP_CHUNKS + (load * TEAM_THREADS + thread) / TEAM_ROWS;
}

// What a load's weights are multiplied by.
fn scale_of(sources: Sources, load: u32, chunk: u32) -> f32 {
    return select(0.0, sources.row_scales[load], STEPS * STEP_CHUNKS == CHUNKS || chunk < CHUNKS);
}

fn load_w(sources: Sources, step: u32, thread: u32) -> LoadedW {
    var loaded: LoadedW;
    for (var load = 0u; load < W_LOADS; load++) { // unroll
        loaded[load] = load_row(sources.rows[load], min(chunk_of(step, load, thread), CHUNKS - 1u));
    }
    return loaded;
}

fn load_x(sources: Sources, step: u32, thread: u32) -> LoadedX {
    var loaded: LoadedX;
    for (var load = 0u; load < X_LOADS; load++) { // unroll
        let vector = step * STEP_X_VECTORS + thread % STEP_X_VECTORS;
        loaded[load] = x_vectors[sources.x_starts[load] + min(vector, 4u * CHUNKS - 1u)];
    }
    return loaded;
}

fn line_start(line: u32) -> u32 {
    return line % MMA_DIM * STRIP + line / MMA_DIM * LINE;
}

// `at` is where the first row and the first column start in `staged`.
fn load_fragments(at: vec2<u32>) -> Fragments {
    var fragments: Fragments;
    for (var m = 0u; m < FRAGS_M; m++) { // unroll
        fragments.a[m] = coopLoadT<FragA>(&staged[at.x + m * LINE], STRIP);
    }
    for (var n = 0u; n < FRAGS_N; n++) { // unroll
        fragments.b[n] = coopLoad<FragB>(&staged[at.y + n * LINE], STRIP);
    }
    return fragments;
}

// Only the columns of fragments from `first` up to `end`.
fn multiply(sums: ptr<function, Accumulators>, fragments: Fragments, first: u32, end: u32) {
    for (var n = 0u; n < FRAGS_N; n++) { // unroll
        for (var m = 0u; m < FRAGS_M; m++) { // unroll
            if first <= n && n < end {
                (*sums)[n * FRAGS_M + m] = coopMultiplyAdd(fragments.a[m], fragments.b[n], (*sums)[n * FRAGS_M + m]);
            }
        }
    }
}
