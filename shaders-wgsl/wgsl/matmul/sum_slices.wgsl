// Adds up what matmul/gemm has left for each slice of k, in the same order every run, and applies the epilogue.
// A workgroup takes BLOCK_M rows of one column.

// import matmul/epilogue: ROWS_PER_WORD, load_scales_and_biases, store
// import matmul/jobs: MatmulArgs, job_at
const SLICES = 2u; // param
const BLOCK_M = 1024u; // param
const BLOCK_N = 1u;
const THREADS = 256u; // param
const THREAD_WORDS = BLOCK_M / THREADS / ROWS_PER_WORD;

const_assert THREAD_WORDS * THREADS * ROWS_PER_WORD == BLOCK_M;

@group(0) @binding(0) var<uniform> args: MatmulArgs;
// For each slice, the window's columns, without gaps.
@group(0) @binding(1) var<storage, read> slices: array<f32>;
@group(0) @binding(2) var<storage, read> scale_and_bias: array<vec2<f32>>;
@group(0) @binding(3) var<storage, read_write> output: array<u32>;
@group(0) @binding(4) var<storage, read> ids: array<u32>;
@group(0) @binding(5) var<storage, read> gates: array<f32>;

@compute @workgroup_size(THREADS)
fn main(@builtin(local_invocation_index) thread: u32, @builtin(workgroup_id) group: vec3<u32>) {
    let job = job_at(group.x);
    var sums: array<vec4<f32>, THREAD_WORDS>;
    for (var word = 0u; word < THREAD_WORDS; word++) { // unroll
        for (var i = 0u; i < ROWS_PER_WORD; i++) { // unroll
            sums[word][i] = sum_at(job.first, min(row_of(group.y, word, thread) + i, args.rows - 1u));
        }
    }
    for (var word = 0u; word < THREAD_WORDS; word++) { // unroll
        let row = row_of(group.y, word, thread);
        store(job, 0u, row, sums[word], load_scales_and_biases(job, row));
    }
}

fn row_of(block: u32, word: u32, thread: u32) -> u32 {
    return block * BLOCK_M + (word * THREADS + thread) * ROWS_PER_WORD;
}

fn sum_at(column: u32, row: u32) -> f32 {
    var sum = 0.0;
    for (var slice = 0u; slice < SLICES; slice++) { // unroll
        sum += slices[(slice * args.columns + column) * args.rows + row];
    }
    return sum;
}
