// y = W · x for many columns, on cooperative matrices: f16 operands and f32 sums.
//
// A workgroup computes BLOCK_M by BLOCK_N outputs, BLOCK_K weights at a step. It divides them into *subtiles* of
// FRAGS_M by FRAGS_N fragments, and SPLIT_K subgroups share each subtile. While a step is multiplied from workgroup
// memory, the next is loaded and decoded into registers.
//
// The workgroups along z take one of SLICES *slices* of k each. If there are several, each writes its own columns of
// the output, which matmul/sum_slices adds up.

enable subgroups;

// import common/mma: MMA_DIM
// import common/weights: CHUNKS
// import matmul/epilogue: clear_if_no_expert
// import matmul/gemm_operands: Fragments, LoadedW, LoadedX, STEP_X_VECTORS, Sources, W_LOADS, X_LOADS, chunk_of
// import matmul/gemm_operands: line_start, load_fragments, load_w, load_x, multiply, scale_of, sources_for, staged
// import matmul/gemm_sums: Accumulators, corner_of, stage_sqrt_unscale, store_sums
// import matmul/jobs: Job, MatmulArgs, is_in_this_segment, job_at
// slot decoder (a format's file, such as lutquant-iq4/iq4_nl): decode
// slot halves (matmul/halves_by_bitcast or matmul/halves_by_packing): as_halves, as_words
// slot table (common/table or common/no_table): TableEntry, load_table, store_table
// slot to_f16 (matmul/integers_to_f16, matmul/floats_to_f16 or lutquant-fp4/to_f16): quad_as_f16
const MAX_WIDTH = 32u; // param: the widest that a subgroup may be
const SUBTILES_M = 2u; // param
const SUBTILES_N = 1u; // param
const FRAGS_M = 2u; // param
const FRAGS_N = 2u; // param
const STEP_CHUNKS = 2u; // param: BLOCK_K, in chunks
const SPLIT_K = 4u; // param
const SLICES = 1u; // param
const BLOCK_M = SUBTILES_M * FRAGS_M * MMA_DIM;
const BLOCK_N = SUBTILES_N * FRAGS_N * MMA_DIM;
const BLOCK_K = 32u * STEP_CHUNKS;
const FRAGS_K = BLOCK_K / MMA_DIM / SPLIT_K;
const SUBTILES = SUBTILES_M * SUBTILES_N;
const THREADS = SUBTILES * SPLIT_K * MAX_WIDTH;
const SLICE_STEPS = (CHUNKS + SLICES * STEP_CHUNKS - 1u) / (SLICES * STEP_CHUNKS);
const STEPS = SLICES * SLICE_STEPS;

// The whole workgroup stages a step together: the lines of its rows, then those of its columns.
const TEAM_THREADS = THREADS;
const TEAM_ROWS = BLOCK_M;
const LINE = BLOCK_K / 4u;
const LINES = BLOCK_M + BLOCK_N;

// A step's last fragments are multiplied while the next step is stored and, from this column of them on, while its
// first fragments are loaded. That hides the latency of both, which saves 7% on an H100. RDNA, whose subgroups may be
// wider, lacks the registers for the second.
const LATE = select(FRAGS_N, FRAGS_N - FRAGS_N / 2u, MAX_WIDTH <= 32u);

const_assert SPLIT_K * FRAGS_K * MMA_DIM == BLOCK_K && countOneBits(THREADS) == 1u;

@group(0) @binding(0) var<uniform> args: MatmulArgs;
@group(0) @binding(1) var<storage, read_write> weights: array<vec4<u32>>;
@group(0) @binding(2) var<storage, read> table_source: array<TableEntry>;
@group(0) @binding(3) var<storage, read> scale_and_bias: array<vec2<f32>>;
@group(0) @binding(4) var<storage, read_write> output: array<u32>;
// As quantize_x/f16 left them.
@group(0) @binding(5) var<storage, read> x_vectors: array<vec4<u32>>;
@group(0) @binding(6) var<storage, read> ids: array<u32>;
@group(0) @binding(7) var<storage, read> gates: array<f32>;

alias DecodedW = array<array<vec2<u32>, 8>, W_LOADS>;

@compute @workgroup_size(THREADS)
fn main(
    @builtin(local_invocation_index) thread: u32,
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(subgroup_size) width: u32,
) {
    let job = job_at(group.x);
    let first_row = group.y * BLOCK_M;
    if !is_in_this_segment(job) {
        clear_if_no_expert(job, first_row, thread);
        return;
    }
    let subtile = thread / width / SPLIT_K;
    // With subgroups narrower than MAX_WIDTH, the surplus ones only help to stage. Up to 32 lanes, no GPU that chooses
    // this kernel varies its width, so the branch is left out, and any surplus ones repeat the work of others.
    let multiplies = (MAX_WIDTH <= 32u) | (subtile < SUBTILES);
    let split = thread / width % SPLIT_K;
    let corner = corner_of(subtile % SUBTILES);
    let own_lines = vec2(line_start(corner.x), line_start(BLOCK_M + corner.y)) + split * FRAGS_K * MMA_DIM / 4u;

    let first_step = select(0u, group.z * SLICE_STEPS, SLICES > 1u);
    let sources = sources_for(job, first_row, thread);
    let first_w = load_w(sources, first_step, thread);
    let first_x = load_x(sources, first_step, thread);
    var next_w = load_w(sources, first_step + 1u, thread);
    store_table(load_table(thread), thread);
    stage_sqrt_unscale(job, first_row, thread);
    stage_x(first_x, thread);
    workgroupBarrier();
    stage_w(decode_w(sources, first_w, first_step, thread), thread);

    var sums: Accumulators;
    var previous: Fragments;
    // If the compiler knew the increment, it would unroll this loop so far that compiling took seconds.
    for (var step = first_step; step < first_step + SLICE_STEPS; step += args.one) {
        // Compilers wait for any load that is still in flight at the end of a step, so loads start at its top.
        let next_x = load_x(sources, step + 1u, thread);
        let later_w = load_w(sources, step + 2u, thread);
        workgroupBarrier();
        let decoded = decode_w(sources, next_w, step + 1u, thread);
        var fragments: Fragments;
        for (var k = 0u; k < FRAGS_K; k++) { // unroll
            if multiplies {
                fragments = load_fragments(own_lines + k * MMA_DIM / 4u);
                if k == 0u {
                    multiply(&sums, previous, LATE, FRAGS_N);
                }
                if k + 1u < FRAGS_K {
                    multiply(&sums, fragments, 0u, FRAGS_N);
                }
            }
        }
        workgroupBarrier();
        stage_x(next_x, thread);
        stage_w(decoded, thread);
        if multiplies {
            multiply(&sums, fragments, 0u, LATE);
        }
        next_w = later_w;
        previous = fragments;
    }
    multiply(&sums, previous, LATE, FRAGS_N);
    let first_column = job.first + select(0u, group.z * args.columns, SLICES > 1u);
    store_sums(&sums, Job(job.matrix, first_column, job.count), first_row, subtile, split, thread);
}

// The column of a step's `item`-th vector of x.
fn column_of(item: u32) -> u32 {
    return item / STEP_X_VECTORS;
}

// A step may have fewer chunks than the workgroup has threads.
fn has_chunk(load: u32, thread: u32) -> bool {
    return (load + 1u) * THREADS <= BLOCK_M * STEP_CHUNKS || load * THREADS + thread < BLOCK_M * STEP_CHUNKS;
}

fn decode_w(sources: Sources, loaded: LoadedW, step: u32, thread: u32) -> DecodedW {
    var decoded: DecodedW;
    for (var load = 0u; load < W_LOADS; load++) { // unroll
        if has_chunk(load, thread) {
            let chunk = chunk_of(step, load, thread);
            let scale = scale_of(sources, load, chunk);
            let values = decode(loaded[load], min(chunk, CHUNKS - 1u));
            for (var quad = 0u; quad < 8u; quad++) { // unroll
                decoded[load][quad] = as_words(quad_as_f16(loaded[load], values, quad, scale));
            }
        }
    }
    return decoded;
}

fn stage_w(decoded: DecodedW, thread: u32) {
    for (var load = 0u; load < W_LOADS; load++) { // unroll
        let item = load * THREADS + thread;
        if has_chunk(load, thread) {
            let at = line_start(item % BLOCK_M) + 8u * (item / BLOCK_M);
            for (var quad = 0u; quad < 8u; quad++) { // unroll
                staged[at + quad] = as_halves(decoded[load][quad]);
            }
        }
    }
}

fn stage_x(loaded: LoadedX, thread: u32) {
    // The counts are powers of two, so a thread's vectors lie at constant distances from its first.
    let first = line_start(column_of(thread)) + 2u * (thread % STEP_X_VECTORS);
    for (var load = 0u; load < X_LOADS; load++) { // unroll
        let item = load * THREADS + thread;
        if (load + 1u) * THREADS <= BLOCK_N * STEP_X_VECTORS || item < BLOCK_N * STEP_X_VECTORS {
            let at = first + line_start(BLOCK_M + column_of(load * THREADS));
            staged[at] = as_halves(loaded[load].xy);
            staged[at + 1u] = as_halves(loaded[load].zw);
        }
    }
}
