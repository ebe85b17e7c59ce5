// y = W · x, with sums in registers: for a few columns, and as the baseline for any number.
//
// A thread owns four rows by BLOCK_N columns, over every SPLIT_K-th chunk of k. It decodes each of its weights once for
// all of its columns. Threads exchange nothing until the end, when the workgroup reduces the splits of each row.

// import common/tile: TILE_ROWS
// import common/weights: CHUNKS, FourRows, TILE_VECTORS, load_four_rows, one_of_four
// import matmul/epilogue: ROWS_PER_WORD, WORDS_PER_COLUMN, clear_if_no_expert, load_scales_and_biases
// import matmul/gemv_sums: PARTIAL_WORDS, reduce_and_store
// import matmul/jobs: BATCHED, JOBS, MatmulArgs, PER_SLOT, PER_TOKEN, ROUTED
// import matmul/jobs: first_tile_of, is_in_this_segment, job_at, x_start_of
// import matmul/norm: HAS_NORM, SQUARE_SUMS, stage_squares
// import matmul/quad_dots: add_dots_by_pairs
// import matmul/slots: SLOT_SPLITS, Slot, slot_of, weighted
// slot decoder (a format's file, such as lutquant-iq4/iq4_nl): decode
// slot decoder (lutquant-block/chunk_integers or lutquant-block/chunk_floats): Chunk
// slot dot (matmul/dot_f32 or matmul/dot_int8): X_SCRATCH_WORDS, add_dots, load_x, stage_x, trace_of_x
// slot table (common/table or common/no_table): TABLE_LOADS, TableEntry, load_table, store_table, trace_of_table
const BLOCK_N = 1u; // param: the columns of a workgroup
const TILES = 1u; // param: its tiles of rows
const VECTORS = 4u; // param: the threads across a tile: TILE_VECTORS, or fewer if the workgroup takes part of one
const SPLIT_K = 8u; // param: the threads that share a row
const PREFETCH = 1u; // param: the chunks that a thread loads before it decodes the first
const IS_LEAN = false; // param: whether to spare registers, by loading nothing before its use
const LOADS_AHEAD = false; // param: whether the next step loads while this one is multiplied
const READS_PAIRS = false; // param: whether a chunk is loaded in parts, which only one of floats can be
const FOLD = 1u; // param: the neighbouring splits that are reduced to one partial sum; 1 without subgroups
const BLOCK_M = TILES * VECTORS * 4u;
const THREADS = TILES * SPLIT_K * VECTORS;
const STEPS = (CHUNKS + PREFETCH * SLOT_SPLITS - 1u) / (PREFETCH * SLOT_SPLITS);
const HAS_WHOLE_STEPS = CHUNKS % (PREFETCH * SLOT_SPLITS) == 0u;
const SQUARES_START = max(X_SCRATCH_WORDS, PARTIAL_WORDS);
// If not, a norm's squares add up along with the dot products.
const STAGES_NORM = HAS_NORM && X_SCRATCH_WORDS > 0u;
// Whether one column is quantized here, and a table or gains come with it.
const HAS_LONG_STAGING = BLOCK_N == 1u && X_SCRATCH_WORDS > 0u && (TABLE_LOADS > 0u || HAS_NORM);
// Whether the first weights load during the staging. Their latency shows where there is little else to do.
// With several steps, a table of more entries than there are threads makes that slower.
const PRELOADS = !IS_LEAN && (STEPS == 1u || LOADS_AHEAD || (HAS_LONG_STAGING && TABLE_LOADS <= 1u));

const_assert !LOADS_AHEAD || (PREFETCH == 1u && !IS_LEAN);
const_assert VECTORS == TILE_VECTORS || (TILES == 1u && TILE_VECTORS % VECTORS == 0u);

@group(0) @binding(0) var<uniform> args: MatmulArgs;
@group(0) @binding(1) var<storage, read_write> weights: array<vec4<u32>>;
@group(0) @binding(2) var<storage, read> table_source: array<TableEntry>;
// Writable for the same reason as `weights`: see common/weights.
@group(0) @binding(3) var<storage, read_write> scale_and_bias: array<vec2<f32>>;
@group(0) @binding(4) var<storage, read_write> output: array<u32>;
@group(0) @binding(5) var<storage, read> x_vectors: array<vec4<u32>>;
@group(0) @binding(6) var<storage, read> ids: array<u32>;
@group(0) @binding(7) var<storage, read> gates: array<f32>;
@group(0) @binding(8) var<storage, read> gains: array<vec4<f32>>;

// First the activations, if `stage_x` keeps them here, and then the partial sums. Behind both lie a norm's squares.
var<workgroup> scratch: array<u32, SQUARES_START + BLOCK_N * SQUARE_SUMS>;

// For each column, the sums of four rows.
alias Sums = array<vec4<f32>, BLOCK_N>;
// For each column, where it starts in `x_vectors`.
alias XStarts = array<u32, BLOCK_N>;

@compute @workgroup_size(THREADS)
fn main(
    @builtin(local_invocation_index) thread: u32,
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(subgroup_size) subgroup_size: u32, // if subgroups
) {
    var width = 1u;
    width = subgroup_size; // if subgroups
    let job = job_at(group.x);
    let first_row = group.y * BLOCK_M;
    // Plain jobs never leave. A slot's job leaves after the staging, which so need not wait for the load of its id.
    if (JOBS == BATCHED || JOBS == ROUTED) && !is_in_this_segment(job) {
        clear_if_no_expert(job, first_row, thread);
        return;
    }
    let split = thread / VECTORS % SPLIT_K;
    let first_chunk = split % SLOT_SPLITS;
    let vector = (first_row / 4u + thread % VECTORS) % TILE_VECTORS;
    // Threads past the last tile repeat it, since all must reach the barriers.
    let own_tile = min(first_row / TILE_ROWS + thread / (VECTORS * SPLIT_K), args.tiles - 1u);
    var slot: Slot;
    var tile = first_tile_of(job) + own_tile;
    if JOBS == PER_TOKEN {
        slot = slot_of(job.first, own_tile, vector, split);
        tile = slot.tile;
    }

    var x_starts: XStarts;
    for (var column = 0u; column < BLOCK_N; column++) { // unroll
        x_starts[column] = x_start_of(job, column);
    }
    let loaded_x = load_x(x_starts, thread);
    let table_share = load_table(thread);
    // Loads return in order, and compilers put off those of x and the table until their use. So that the first weights
    // do not hold up the staging, their address depends on both, through a zero that the compiler cannot know.
    var words: array<FourRows, PREFETCH>;
    if PRELOADS {
        let zero = (trace_of_x(loaded_x) | trace_of_table(table_share)) & (args.one - 1u);
        words[0] = load_four_rows(tile + select(0u, zero, HAS_LONG_STAGING), vector, within_row(first_chunk));
    }
    let own_scales_and_biases = load_scales_and_biases(job, first_row + thread % WORDS_PER_COLUMN * ROWS_PER_WORD);
    var squares = stage_x(loaded_x, thread);
    if STAGES_NORM {
        stage_squares(squares, thread, width);
    }
    store_table(table_share, thread);
    workgroupBarrier();
    if JOBS == PER_SLOT && !is_in_this_segment(job) {
        clear_if_no_expert(job, first_row, thread);
        return;
    }

    var sums: Sums;
    for (var step = 0u; step < STEPS; step++) {
        for (var i = 0u; i < PREFETCH; i++) { // unroll
            if !READS_PAIRS && !LOADS_AHEAD && (!PRELOADS || step > 0u || i > 0u) {
                words[i] = load_four_rows(tile, vector, within_row((step * PREFETCH + i) * SLOT_SPLITS + first_chunk));
            }
        }
        for (var i = 0u; i < PREFETCH; i++) { // unroll
            let chunk = (step * PREFETCH + i) * SLOT_SPLITS + first_chunk;
            if HAS_WHOLE_STEPS || chunk < CHUNKS {
                if READS_PAIRS {
                    add_dots_by_pairs(&sums, &squares, tile, vector, x_starts, chunk);
                } else {
                    let rows = decode_four(words[i], chunk);
                    if LOADS_AHEAD {
                        words[i] = load_four_rows(tile, vector, min(chunk + SLOT_SPLITS, CHUNKS - 1u));
                    }
                    // Where a workgroup sums several slots, their inputs follow each other.
                    add_dots(&sums, &squares, rows, x_starts, split / SLOT_SPLITS * CHUNKS + chunk);
                }
            }
        }
    }
    if JOBS == PER_TOKEN {
        sums[0] = weighted(sums[0], slot, vector, split);
    }
    if HAS_NORM && !STAGES_NORM {
        stage_squares(squares, thread, width);
    }
    reduce_and_store(sums, own_scales_and_biases, job, first_row, thread, width);
}

fn decode_four(words: FourRows, chunk: u32) -> array<Chunk, 4> {
    var rows: array<Chunk, 4>;
    for (var row = 0u; row < 4u; row++) { // unroll
        rows[row] = decode(one_of_four(words, row), chunk);
    }
    return rows;
}

fn within_row(chunk: u32) -> u32 {
    return select(min(chunk, CHUNKS - 1u), chunk, HAS_WHOLE_STEPS);
}
