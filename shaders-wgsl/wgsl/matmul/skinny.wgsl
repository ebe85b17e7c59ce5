// y = W · x for a few dozen columns, on cooperative matrices: f16 operands and f32 sums.
//
// A workgroup has subtiles as in matmul/gemm, each with all of its columns, and SPLIT_K subgroups take turns at a
// subtile's steps. With so few columns, no decoded weight is used by two subgroups. So each stages its own operands,
// half a step at a time, and waits for no other until the sums are stored.

enable subgroups;

// import common/mma: MMA_DIM
// import common/weights: CHUNKS
// import matmul/epilogue: clear_if_no_expert
// import matmul/gemm_operands: LoadedX, STEP_X_VECTORS, W_LOADS, X_LOADS, chunk_of, line_start
// import matmul/gemm_operands: load_fragments, load_w, load_x, multiply, scale_of, sources_for, staged
// import matmul/gemm_sums: Accumulators, corner_of, stage_sqrt_unscale, store_sums
// import matmul/jobs: MatmulArgs, is_in_this_segment, job_at
// slot decoder (a format's file, such as lutquant-iq4/iq4_nl): decode
// slot decoder (lutquant-block/chunk_integers): Chunk
// slot halves (matmul/halves_by_bitcast or matmul/halves_by_packing): as_halves
// slot table (common/table or common/no_table): TableEntry, load_table, store_table
// slot to_f16 (matmul/integers_to_f16 or lutquant-fp4/to_f16): quad_as_f16
const WIDTH = 32u; // param: of every subgroup
const SUBTILES_M = 2u; // param
const FRAGS_M = 4u; // param
const FRAGS_N = 1u; // param
const STEP_CHUNKS = 1u; // param
const SPLIT_K = 4u; // param
const BLOCK_M = SUBTILES_M * FRAGS_M * MMA_DIM;
const BLOCK_N = FRAGS_N * MMA_DIM;
const SUBTILES = SUBTILES_M;
const THREADS = SUBTILES * SPLIT_K * WIDTH;
const STEPS = (CHUNKS + SPLIT_K * STEP_CHUNKS - 1u) / (SPLIT_K * STEP_CHUNKS) * SPLIT_K;

// Each subgroup has lines for its rows, then for the columns. They hold the even quads of a step, and then the odd ones.
const TEAM_THREADS = WIDTH;
const TEAM_ROWS = FRAGS_M * MMA_DIM;
const LINE = 4u * STEP_CHUNKS;
const LINES = SUBTILES * SPLIT_K * (TEAM_ROWS + BLOCK_N);
const FRAGS_K = 4u * LINE / MMA_DIM;

const_assert W_LOADS * WIDTH == TEAM_ROWS * STEP_CHUNKS && X_LOADS * WIDTH == BLOCK_N * STEP_X_VECTORS;

@group(0) @binding(0) var<uniform> args: MatmulArgs;
@group(0) @binding(1) var<storage, read_write> weights: array<vec4<u32>>;
@group(0) @binding(2) var<storage, read> table_source: array<TableEntry>;
@group(0) @binding(3) var<storage, read> scale_and_bias: array<vec2<f32>>;
@group(0) @binding(4) var<storage, read_write> output: array<u32>;
// As quantize_x/f16 left them.
@group(0) @binding(5) var<storage, read> x_vectors: array<vec4<u32>>;
@group(0) @binding(6) var<storage, read> ids: array<u32>;
@group(0) @binding(7) var<storage, read> gates: array<f32>;

alias HalfOfW = array<array<vec4<f16>, 4>, W_LOADS>;

@compute @workgroup_size(THREADS)
fn main(@builtin(local_invocation_index) thread: u32, @builtin(workgroup_id) group: vec3<u32>) {
    let job = job_at(group.x);
    let first_row = group.y * BLOCK_M;
    if !is_in_this_segment(job) {
        clear_if_no_expert(job, first_row, thread);
        return;
    }
    // The compiler then knows that all lanes agree on it.
    let subgroup = subgroupBroadcastFirst(thread / WIDTH);
    let lane = thread % WIDTH;
    let subtile = subgroup / SPLIT_K;
    let split = subgroup % SPLIT_K;
    let own_lines = subgroup * (FRAGS_M + FRAGS_N) * LINE + vec2(0u, FRAGS_M * LINE);

    let table_share = load_table(thread);
    let sources = sources_for(job, first_row + corner_of(subtile).x, lane);
    var next_w = load_w(sources, split, lane);
    stage_sqrt_unscale(job, first_row, thread);
    store_table(table_share, thread);
    workgroupBarrier();

    var sums: Accumulators;
    for (var first_step = 0u; first_step < STEPS; first_step += SPLIT_K * args.one) {
        let step = first_step + split;
        let x = load_x(sources, step, lane);
        let w = next_w;
        // NVIDIA waits for all weights in flight at once. Through a zero that the compiler cannot know, the next ones
        // start to load only after that wait, rather than just before it.
        next_w = load_w(sources, step + SPLIT_K + (w[0][0] & (args.one - 1u)), lane);
        var chunks: array<Chunk, W_LOADS>;
        for (var load = 0u; load < W_LOADS; load++) { // unroll
            chunks[load] = decode(w[load], min(chunk_of(step, load, lane), CHUNKS - 1u));
        }
        for (var half = 0u; half < 2u; half++) { // unroll
            var quads: HalfOfW;
            for (var load = 0u; load < W_LOADS; load++) { // unroll
                let scale = scale_of(sources, load, chunk_of(step, load, lane));
                for (var i = 0u; i < 4u; i++) { // unroll
                    quads[load][i] = quad_as_f16(w[load], chunks[load], 2u * i + half, scale);
                }
            }
            subgroupBarrier();
            stage_w(quads, own_lines.x, lane);
            stage_x(x, half, own_lines.y, lane);
            subgroupBarrier();
            for (var k = 0u; k < FRAGS_K; k++) { // unroll
                multiply(&sums, load_fragments(own_lines + k * MMA_DIM / 4u), 0u, FRAGS_N);
            }
        }
    }
    store_sums(&sums, job, first_row, subtile, split, thread);
}

// The column of a step's `item`-th vector of x. Neighbouring columns start two quads apart in the banks, so those that
// are stored together are taken from further apart.
fn column_of(item: u32) -> u32 {
    const TOGETHER = max(16u / LINE, 1u);
    let column = item / STEP_X_VECTORS;
    return (column & ~7u) + column % TOGETHER * (8u / TOGETHER) + column % 8u / TOGETHER;
}

fn stage_w(quads: HalfOfW, start: u32, lane: u32) {
    for (var load = 0u; load < W_LOADS; load++) { // unroll
        let item = load * WIDTH + lane;
        for (var i = 0u; i < 4u; i++) { // unroll
            staged[start + line_start(item % TEAM_ROWS) + 4u * (item / TEAM_ROWS) + i] = quads[load][i];
        }
    }
}

fn stage_x(x: LoadedX, half: u32, start: u32, lane: u32) {
    for (var load = 0u; load < X_LOADS; load++) { // unroll
        let at = start + line_start(column_of(load * WIDTH + lane)) + lane % STEP_X_VECTORS;
        staged[at] = as_halves(select(x[load].xy, x[load].zw, half == 1u));
    }
}
