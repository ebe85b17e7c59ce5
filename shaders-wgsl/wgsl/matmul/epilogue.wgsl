// The epilogue of a matmul: scale, bias, gate and residual, applied to sums as they are stored. A thread makes one
// word of output from ROWS_PER_WORD rows: two for a gate and its up, and twice as many for f16.

// import common/floats: F16, F32, f16_bits
// import common/weights: TILE_ROWS
// import lutquant-block/half: both_halves
// import matmul/jobs: HAS_EXPERTS, Job, first_tile_of, output_column
// slot kernel: BLOCK_M, THREADS, args, output, scale_and_bias

const NO_GATE = 0u;
const SWIGLU = 1u;
const SWIGLU_GPT_OSS = 2u;

const HAS_SCALE_AND_BIAS = false; // param
const GATE = NO_GATE; // param: one of the above
const ACCUMULATE = false; // param: whether results are added to what the output holds
const OUTPUT = F32; // param: F32 or F16
const ROWS_PER_VALUE = select(2u, 1u, GATE == NO_GATE);
const ROWS_PER_WORD = ROWS_PER_VALUE * select(1u, 2u, OUTPUT == F16);
// Of the workgroup's outputs.
const WORDS_PER_COLUMN = BLOCK_M / ROWS_PER_WORD;

// `sums` are those of the job's matrix from `row` on. Anything outside the job or the matrix is dropped.
fn store(job: Job, column: u32, row: u32, sums: vec4<f32>) {
    if column < job.count && row < args.rows {
        store_unchecked(job, column, row, sums);
    }
}

fn store_unchecked(job: Job, column: u32, row: u32, sums: vec4<f32>) {
    var values = sums;
    if HAS_SCALE_AND_BIAS {
        for (var i = 0u; i < ROWS_PER_WORD; i++) { // unroll
            let both = scale_and_bias[first_tile_of(job) * TILE_ROWS + row + i];
            values[i] = values[i] * both.x + both.y;
        }
    }
    write_word(job, column, row, select(gated(values.xz, values.yw), values.xy, GATE == NO_GATE));
}

// Writes zeros for a job whose expert does not exist. The segments of expert 0 do so, as they cover every row once.
fn clear_if_no_expert(job: Job, first_row: u32, thread: u32) {
    if !HAS_EXPERTS || ACCUMULATE || job.matrix < args.experts || args.first_matrix != 0u {
        return;
    }
    for (var word = thread; word < job.count * WORDS_PER_COLUMN; word += THREADS) {
        let row = first_row + word % WORDS_PER_COLUMN * ROWS_PER_WORD;
        if row < args.rows {
            write_word(job, word / WORDS_PER_COLUMN, row, vec2(0.0));
        }
    }
}

fn gated(gate: vec2<f32>, up: vec2<f32>) -> vec2<f32> {
    if GATE == SWIGLU_GPT_OSS {
        let limited = min(gate, vec2(7.0));
        return limited * sigmoid(1.702 * limited) * (clamp(up, vec2(-7.0), vec2(7.0)) + 1.0);
    }
    return gate * sigmoid(gate) * up;
}

// `exp` sees no positive number, so it cannot overflow.
fn sigmoid(value: vec2<f32>) -> vec2<f32> {
    let decay = exp(-abs(value));
    return select(decay, vec2(1.0), value >= vec2(0.0)) / (1.0 + decay);
}

fn write_word(job: Job, column: u32, row: u32, results: vec2<f32>) {
    let at = args.output_start + output_column(job, column) * args.output_stride + row / ROWS_PER_WORD;
    var values = results;
    if ACCUMULATE {
        values += select(vec2(bitcast<f32>(output[at])), both_halves(output[at]), OUTPUT == F16);
    }
    if OUTPUT == F32 {
        output[at] = bitcast<u32>(values.x);
    } else if row + ROWS_PER_VALUE < args.rows {
        output[at] = f16_bits(values.x) | (f16_bits(values.y) << 16u);
    } else {
        output[at] = f16_bits(values.x) | (output[at] & 0xFFFF0000u);
    }
}
