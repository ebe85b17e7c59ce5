// Turns sums into output. A thread makes one word from ROWS_PER_WORD rows: two for a gate and its up, and twice
// that for f16.

// Each row's scale and bias, for all tiles of the part.
@group(0) @binding(3) var<storage, read> row_terms: array<vec2<f32>>;
@group(0) @binding(4) var<storage, read_write> output: array<u32>;

const ROWS_PER_VALUE = select(1u, 2u, GATED);
const WORDS_PER_COLUMN = ROWS / ROWS_PER_WORD;

// `sums` are those of the job's matrix from `row` on. Anything outside the job or the matrix is dropped.
fn store(job: Job, column: u32, row: u32, sums: vec4<f32>) {
    if column < job.count && row < product.rows {
        store_inside(job, column, row, sums);
    }
}

fn store_inside(job: Job, column: u32, row: u32, sums: vec4<f32>) {
    var values = sums;
    if HAS_ROW_TERMS {
        for (var i = 0u; i < ROWS_PER_WORD; i++) { // unroll
            let terms = row_terms[first_tile_of(job) * TILE_ROWS + row + i];
            values[i] = values[i] * terms.x + terms.y;
        }
    }
    write_word(job, column, row, select(values.xy, gated(values.xz, values.yw), GATED));
}

// Writes zeros for a job whose expert does not exist. The parts of expert 0 cover every row once.
fn clear_if_no_expert(job: Job, first_row: u32, thread: u32) {
    if !HAS_EXPERTS || ACCUMULATE || job.matrix < product.experts || product.first_matrix != 0u {
        return;
    }
    for (var word = thread; word < job.count * WORDS_PER_COLUMN; word += THREADS) {
        let row = first_row + word % WORDS_PER_COLUMN * ROWS_PER_WORD;
        if row < product.rows {
            write_word(job, word / WORDS_PER_COLUMN, row, vec2(0.0));
        }
    }
}

fn gated(gate: vec2<f32>, up: vec2<f32>) -> vec2<f32> {
    if GPT_OSS {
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

fn write_word(job: Job, column: u32, row: u32, values: vec2<f32>) {
    let at = product.output_start + output_column(job, column) * product.output_stride + row / ROWS_PER_WORD;
    var totals = values;
    if ACCUMULATE {
        totals += select(vec2(bitcast<f32>(output[at])), unpack2x16float(output[at]), HALF_OUTPUT);
    }
    if !HALF_OUTPUT {
        output[at] = bitcast<u32>(totals.x);
    } else if row + ROWS_PER_VALUE < product.rows {
        output[at] = f16_bits(totals.x) | (f16_bits(totals.y) << 16u);
    } else {
        output[at] = f16_bits(totals.x) | (output[at] & 0xFFFF0000u);
    }
}
