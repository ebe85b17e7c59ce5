// The epilogue of a matmul: scale, bias and gate, applied to sums as they are stored. A thread makes one word of output
// from ROWS_PER_WORD rows: two for a gate and its up, and twice as many for f16.

// import common/nan: keeping_nan
// import common/sigmoid: sigmoid, silu
// import common/tile: TILE_ROWS
// import matmul/jobs: HAS_EXPERTS, Job, first_tile_of, output_column
// import matmul/output: ACCUMULATE, VALUES_PER_WORD, write_word
// slot kernel: BLOCK_M, THREADS, args, gates, scale_and_bias

const NO_GATE = 0u;
const SWIGLU = 1u;
const SWIGLU_GPT_OSS = 2u;
const GEGLU = 3u;
const SIGMOID = 4u;

const HAS_SCALE_AND_BIAS = false; // param
const GATE = NO_GATE; // param: one of the above
const ROWS_PER_GATE = 0u; // param: the rows that share a number of `gates`, or 0 if the even rows are the gates
const ROWS_PER_VALUE = select(2u, 1u, GATE == NO_GATE || ROWS_PER_GATE > 0u);
const ROWS_PER_WORD = ROWS_PER_VALUE * VALUES_PER_WORD;
// Of the workgroup's outputs.
const WORDS_PER_COLUMN = BLOCK_M / ROWS_PER_WORD;

// For each row of a word.
alias ScalesAndBiases = array<vec2<f32>, ROWS_PER_WORD>;

// Rows past the matrix get those of others.
fn load_scales_and_biases(job: Job, row: u32) -> ScalesAndBiases {
    var loaded: ScalesAndBiases;
    let first = first_tile_of(job) * TILE_ROWS + min(row, args.tiles * TILE_ROWS - ROWS_PER_WORD);
    for (var i = 0u; i < select(0u, ROWS_PER_WORD, HAS_SCALE_AND_BIAS); i++) { // unroll
        loaded[i] = scale_and_bias[first + i];
    }
    return loaded;
}

// `sums` are those of the job's matrix from `row` on. Anything outside the job or the matrix is dropped.
fn store(job: Job, column: u32, row: u32, sums: vec4<f32>, scales_and_biases: ScalesAndBiases) {
    if column < job.count && row < args.rows {
        store_unchecked(job, column, row, sums, scales_and_biases);
    }
}

fn store_unchecked(job: Job, column: u32, row: u32, sums: vec4<f32>, scales_and_biases: ScalesAndBiases) {
    var values = sums;
    for (var i = 0u; i < select(0u, ROWS_PER_WORD, HAS_SCALE_AND_BIAS); i++) { // unroll
        values[i] = values[i] * scales_and_biases[i].x + scales_and_biases[i].y;
    }
    var results = values.xy;
    for (var i = 0u; i < select(VALUES_PER_WORD, 0u, GATE == NO_GATE); i++) { // unroll
        if ROWS_PER_GATE == 0u {
            results[i] = gated(values[2u * i], values[2u * i + 1u]);
        } else {
            results[i] = gated(load_gate(job, column, min(row + i, args.rows - 1u)), values[i]);
        }
    }
    write_rows(job, column, row, results);
}

// Writes zeros for a job whose expert does not exist. The segments of expert 0 do so, as they cover every row once.
fn clear_if_no_expert(job: Job, first_row: u32, thread: u32) {
    if !HAS_EXPERTS || ACCUMULATE || job.matrix < args.experts || args.first_matrix != 0u {
        return;
    }
    for (var word = thread; word < job.count * WORDS_PER_COLUMN; word += THREADS) {
        let row = first_row + word % WORDS_PER_COLUMN * ROWS_PER_WORD;
        if row < args.rows {
            write_rows(job, word / WORDS_PER_COLUMN, row, vec2(0.0));
        }
    }
}

fn load_gate(job: Job, column: u32, row: u32) -> f32 {
    let start = args.gates_start + output_column(job, column) * args.gates_stride;
    return gates[start + (args.first_row + row) / max(ROWS_PER_GATE, 1u)];
}

fn gated(gate: f32, up: f32) -> f32 {
    if GATE == SWIGLU_GPT_OSS {
        let limited = keeping_nan(gate, min(gate, 7.0));
        return limited * sigmoid(1.702 * limited) * (keeping_nan(up, clamp(up, -7.0, 7.0)) + 1.0);
    }
    if GATE == GEGLU {
        // (1 + tanh(v)) / 2 is sigmoid(2v). Beyond this range that is 0 or 1, and the cube might overflow.
        let limited = clamp(gate, -20.0, 20.0);
        return gate * sigmoid(1.5957691 * limited * (1.0 + 0.044715 * limited * limited)) * up;
    }
    return select(silu(gate), sigmoid(gate), GATE == SIGMOID) * up;
}

fn write_rows(job: Job, column: u32, row: u32, results: vec2<f32>) {
    write_word(output_column(job, column), row / ROWS_PER_WORD, results, row + ROWS_PER_VALUE < args.rows);
}
