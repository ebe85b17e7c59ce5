// y = W · x, with sums in registers: for a few columns, and for any number where there are no matrix cores.
//
// A thread owns four rows by BLOCK_N columns, over every SPLIT_K-th chunk of k. It decodes each of its weights once for
// all of its columns. Threads exchange nothing until the end, when the workgroup reduces the splits of each row.

// import common/weights: CHUNKS, FourRows, TILE_ROWS, TILE_VECTORS, load_four_rows, one_of_four
// import matmul/epilogue: ROWS_PER_WORD, WORDS_PER_COLUMN, clear_if_no_expert, store
// import matmul/jobs: Job, MatmulArgs, first_tile_of, is_in_this_segment, job_at, x_start_of
// slot decoder (a format's file, such as lutquant-iq4/iq4_nl): decode
// slot decoder (lutquant-block/chunk_integers or lutquant-block/chunk_floats): Chunk
// slot dot (matmul/dot_f32 or matmul/dot_int8): X_SCRATCH_WORDS, add_dots, load_x, stage_x
// slot subgroups (common/subgroups or common/no_subgroups): Workgroup, shuffle_xor_vec4, subgroup_width
// slot table (common/table or common/no_table): TableEntry, load_table, store_table
const BLOCK_N = 1u; // param: the columns of a workgroup
const TILES = 1u; // param: its tiles of rows
const SPLIT_K = 8u; // param: the threads that share a row
const PREFETCH = 1u; // param: the chunks that a thread loads before it decodes the first
const FOLD = 1u; // param: the neighbouring splits that are reduced to one partial sum; 1 without subgroups
const REDUCE_N = 1u; // param: the columns whose partial sums are in workgroup memory at a time
const BLOCK_M = TILES * TILE_ROWS;
const THREADS = TILES * SPLIT_K * TILE_VECTORS;
const STEPS = (CHUNKS + PREFETCH * SPLIT_K - 1u) / (PREFETCH * SPLIT_K);
const HAS_WHOLE_STEPS = CHUNKS % (PREFETCH * SPLIT_K) == 0u;
const PARTIALS = SPLIT_K / FOLD;

const_assert countOneBits(FOLD) == 1u && SPLIT_K % FOLD == 0u && BLOCK_N % REDUCE_N == 0u;

@group(0) @binding(0) var<uniform> args: MatmulArgs;
@group(0) @binding(1) var<storage, read_write> weights: array<vec4<u32>>;
@group(0) @binding(2) var<storage, read> table_source: array<TableEntry>;
@group(0) @binding(3) var<storage, read> scale_and_bias: array<vec2<f32>>;
@group(0) @binding(4) var<storage, read_write> output: array<u32>;
// Two views of the activations.
@group(0) @binding(5) var<storage, read> x_vectors: array<vec4<u32>>;
@group(0) @binding(6) var<storage, read> x_words: array<u32>;
@group(0) @binding(7) var<storage, read> ids: array<u32>;

// First the activations, if `stage_x` keeps them here, and then the partial sums.
var<workgroup> scratch: array<u32, max(X_SCRATCH_WORDS, PARTIALS * REDUCE_N * BLOCK_M)>;

// For each column, the sums of four rows.
alias Sums = array<vec4<f32>, BLOCK_N>;
// For each column, where it starts in `x_vectors`.
alias XStarts = array<u32, BLOCK_N>;

@compute @workgroup_size(THREADS)
fn main(@builtin(local_invocation_index) thread: u32, group: Workgroup) {
    let job = job_at(group.id.x);
    if !is_in_this_segment(job) {
        clear_if_no_expert(job, group.id.y * BLOCK_M, thread);
        return;
    }
    let vector = thread % TILE_VECTORS;
    let split = thread / TILE_VECTORS % SPLIT_K;
    // Threads past the last tile repeat it, since all must reach the barriers.
    let tile = first_tile_of(job) + min(group.id.y * TILES + thread / (TILE_VECTORS * SPLIT_K), args.tiles - 1u);

    var x_starts: XStarts;
    for (var column = 0u; column < BLOCK_N; column++) { // unroll
        x_starts[column] = x_start_of(job, column);
    }
    let loaded_x = load_x(x_starts, thread);
    let table_share = load_table(thread);
    // With only one step, the latency of the first weights would show, so they load during the staging.
    var words: array<FourRows, PREFETCH>;
    if STEPS == 1u {
        words[0] = load_four_rows(tile, vector, within_row(split));
    }
    stage_x(loaded_x, thread);
    store_table(table_share, thread);
    workgroupBarrier();

    var sums: Sums;
    for (var step = 0u; step < STEPS; step++) {
        for (var i = 0u; i < PREFETCH; i++) { // unroll
            if STEPS > 1u || i > 0u {
                words[i] = load_four_rows(tile, vector, within_row((step * PREFETCH + i) * SPLIT_K + split));
            }
        }
        for (var i = 0u; i < PREFETCH; i++) { // unroll
            let chunk = (step * PREFETCH + i) * SPLIT_K + split;
            if HAS_WHOLE_STEPS || chunk < CHUNKS {
                var rows: array<Chunk, 4>;
                for (var row = 0u; row < 4u; row++) { // unroll
                    rows[row] = decode(one_of_four(words[i], row), chunk);
                }
                add_dots(&sums, rows, x_starts, chunk);
            }
        }
    }
    reduce_and_store(sums, job, group.id.y * BLOCK_M, thread, subgroup_width(group));
}

fn within_row(chunk: u32) -> u32 {
    return select(min(chunk, CHUNKS - 1u), chunk, HAS_WHOLE_STEPS);
}

// FOLD neighbouring splits become one partial sum: by shuffles as far as a subgroup reaches, and beyond that by taking
// turns at workgroup memory. So the result is right at any subgroup width.
fn reduce_and_store(sums: Sums, job: Job, first_row: u32, thread: u32, width: u32) {
    let split = thread / TILE_VECTORS % SPLIT_K;
    let own_rows = thread / (TILE_VECTORS * SPLIT_K) * TILE_ROWS + thread % TILE_VECTORS * 4u;
    for (var batch = 0u; batch < BLOCK_N / REDUCE_N; batch++) { // unroll
        var folded: array<vec4<f32>, REDUCE_N>;
        for (var column = 0u; column < REDUCE_N; column++) { // unroll
            folded[column] = reduce_in_subgroup(sums[batch * REDUCE_N + column], width);
        }
        for (var turn = 0u; turn < FOLD; turn += max(width / TILE_VECTORS, 1u)) {
            workgroupBarrier();
            if split % FOLD == turn {
                for (var column = 0u; column < REDUCE_N; column++) { // unroll
                    add_to_partial((split / FOLD * REDUCE_N + column) * BLOCK_M + own_rows, folded[column], turn == 0u);
                }
            }
        }
        workgroupBarrier();
        for (var word = thread; word < REDUCE_N * WORDS_PER_COLUMN; word += THREADS) {
            let row = first_row + word % WORDS_PER_COLUMN * ROWS_PER_WORD;
            store(job, batch * REDUCE_N + word / WORDS_PER_COLUMN, row, reduce_partials(word * ROWS_PER_WORD));
        }
    }
}

fn reduce_in_subgroup(sums: vec4<f32>, width: u32) -> vec4<f32> {
    var reduced = sums;
    for (var level = 0u; level < countTrailingZeros(FOLD); level++) { // unroll
        if (TILE_VECTORS << level) < width {
            reduced += shuffle_xor_vec4(reduced, TILE_VECTORS << level);
        }
    }
    return reduced;
}

fn add_to_partial(at: u32, sums: vec4<f32>, is_first: bool) {
    var partial = sums;
    if !is_first {
        partial += bitcast<vec4<f32>>(vec4(scratch[at], scratch[at + 1u], scratch[at + 2u], scratch[at + 3u]));
    }
    for (var row = 0u; row < 4u; row++) { // unroll
        scratch[at + row] = bitcast<u32>(partial[row]);
    }
}

// The sums of the rows that make one word of output.
fn reduce_partials(at: u32) -> vec4<f32> {
    var sums = vec4(0.0);
    for (var partial = 0u; partial < PARTIALS; partial++) {
        for (var row = 0u; row < ROWS_PER_WORD; row++) { // unroll
            sums[row] += bitcast<f32>(scratch[partial * REDUCE_N * BLOCK_M + at + row]);
        }
    }
    return sums;
}
