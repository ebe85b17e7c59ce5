// y = W · x for many columns, on cooperative matrices: f16 operands and f32 sums.
//
// A workgroup computes BLOCK_M by BLOCK_N outputs, BLOCK_K weights at a step. It divides them into *subtiles* of
// FRAGS_M by FRAGS_N fragments, and SPLIT_K subgroups share each subtile. While a step is multiplied from workgroup
// memory, the next is loaded and decoded into registers.
//
// Each row of W and each column of x is scaled into f16's range by a power of two, which is undone on the sums.

enable subgroups;

// import common/mma: Acc, FragA, FragB, MMA_DIM
// import common/normalise: even_normalising_exponent, power_of_two
// import common/weights: CHUNKS, TILE_ROWS, load_row, load_row_exponent
// import lutquant-block/decoder: Words
// import matmul/epilogue: ROWS_PER_WORD, clear_if_no_expert, load_scales_and_biases, store, store_unchecked
// import matmul/jobs: Job, MatmulArgs, first_tile_of, is_in_this_segment, job_at, x_start_of
// slot decoder (a format's file, such as lutquant-iq4/iq4_nl): decode
// slot halves (matmul/halves_by_bitcast or matmul/halves_by_packing): as_halves, as_words
// slot table (common/table or common/no_table): TableEntry, load_table, store_table
// slot to_f16 (matmul/integers_to_f16 or matmul/floats_to_f16): quad_as_f16
const MAX_WIDTH = 32u; // param: the widest that a subgroup may be
const SUBTILES_M = 2u; // param
const SUBTILES_N = 1u; // param
const FRAGS_M = 2u; // param
const FRAGS_N = 2u; // param
const STEP_CHUNKS = 2u; // param: BLOCK_K, in chunks
const SPLIT_K = 4u; // param
const STORING_SUBTILES = 2u; // param: how many pass through `spilled` at a time
const BLOCK_M = SUBTILES_M * FRAGS_M * MMA_DIM;
const BLOCK_N = SUBTILES_N * FRAGS_N * MMA_DIM;
const BLOCK_K = 32u * STEP_CHUNKS;
const FRAGS_K = BLOCK_K / MMA_DIM / SPLIT_K;
const SUBTILES = SUBTILES_M * SUBTILES_N;
const THREADS = SUBTILES * SPLIT_K * MAX_WIDTH;

// In a step, threads decode whole chunks of W, and copy x in vectors of eight f16.
const STEP_X_VECTORS = BLOCK_K / 8u;
const W_LOADS = (BLOCK_M * STEP_CHUNKS + THREADS - 1u) / THREADS;
const X_LOADS = (BLOCK_N * STEP_X_VECTORS + THREADS - 1u) / THREADS;

// A *line* of `staged` holds one step of a row or a column. Every MMA_DIM-th line lies in the same *strip*, so that
// padding only the strips spreads a fragment's lines over the memory banks.
const LINE = BLOCK_K / 4u;
const STRIP = (BLOCK_M + BLOCK_N) / MMA_DIM * LINE + 2u;

// The output rows in a column of `spilled`, its stride with padding for the banks, and a thread's words of output.
const SPILLED_ROWS = STORING_SUBTILES * MMA_DIM;
const SPILLED_STRIDE = SPLIT_K * SPILLED_ROWS + 4u;
const STORES = (SPILLED_ROWS * MMA_DIM / ROWS_PER_WORD + THREADS - 1u) / THREADS;

const_assert SPLIT_K * FRAGS_K * MMA_DIM == BLOCK_K && SUBTILES % STORING_SUBTILES == 0u;
const_assert countOneBits(THREADS) == 1u && THREADS % STEP_X_VECTORS == 0u;

@group(0) @binding(0) var<uniform> args: MatmulArgs;
@group(0) @binding(1) var<storage, read_write> weights: array<vec4<u32>>;
@group(0) @binding(2) var<storage, read> table_source: array<TableEntry>;
@group(0) @binding(3) var<storage, read> scale_and_bias: array<vec2<f32>>;
@group(0) @binding(4) var<storage, read_write> output: array<u32>;
// As quantize_x/f16 left them.
@group(0) @binding(5) var<storage, read> x_vectors: array<vec4<u32>>;
@group(0) @binding(6) var<storage, read> ids: array<u32>;
@group(0) @binding(7) var<storage, read> gates: array<f32>;

// The lines of the rows, then those of the columns.
var<workgroup> staged: array<vec4<f16>, MMA_DIM * STRIP>;
// Threads can reach an accumulator's elements only in memory, so each passes through here on its way to the output.
var<workgroup> spilled: array<f32, MMA_DIM * SPILLED_STRIDE>;
// For each row, then each column: the square root of the factor that undoes its scaling. A row's times a column's is
// always within f32's range, which the whole factors' product is not.
var<workgroup> sqrt_unscale: array<f32, BLOCK_M + BLOCK_N>;

alias Accumulators = array<Acc, FRAGS_M * FRAGS_N>;
alias LoadedW = array<Words, W_LOADS>;
alias DecodedW = array<array<vec2<u32>, 8>, W_LOADS>;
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

    let sources = sources_for(job, first_row, thread);
    let first_w = load_w(sources, 0u, thread);
    let first_x = load_x(sources, 0u, thread);
    var next_w = load_w(sources, 1u, thread);
    store_table(load_table(thread), thread);
    stage_sqrt_unscale(job, first_row, thread);
    stage_x(first_x, thread);
    workgroupBarrier();
    stage_w(decode_w(sources, first_w, 0u, thread), thread);

    var sums: Accumulators;
    // If the compiler knew the increment, it would unroll this loop so far that compiling took seconds.
    for (var step = 0u; step * STEP_CHUNKS < CHUNKS; step += args.one) {
        // Compilers wait for any load that is still in flight at the end of a step, so loads start at its top.
        let next_x = load_x(sources, step + 1u, thread);
        let later_w = load_w(sources, step + 2u, thread);
        workgroupBarrier();
        let decoded = decode_w(sources, next_w, step + 1u, thread);
        var fragments: Fragments;
        for (var k = 0u; k < FRAGS_K; k++) { // unroll
            if multiplies {
                fragments = load_fragments(own_lines + k * MMA_DIM / 4u);
                if k + 1u < FRAGS_K {
                    multiply(&sums, fragments);
                }
            }
        }
        workgroupBarrier();
        stage_x(next_x, thread);
        stage_w(decoded, thread);
        // The step's last multiplication comes after those stores, and hides their latency.
        if multiplies {
            multiply(&sums, fragments);
        }
        next_w = later_w;
    }
    store_sums(&sums, job, first_row, subtile, split, thread);
}

// A subtile's first row and column, within the workgroup's.
fn corner_of(subtile: u32) -> vec2<u32> {
    return vec2(subtile % SUBTILES_M * FRAGS_M, subtile / SUBTILES_M * FRAGS_N) * MMA_DIM;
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

fn multiply(sums: ptr<function, Accumulators>, fragments: Fragments) {
    for (var n = 0u; n < FRAGS_N; n++) { // unroll
        for (var m = 0u; m < FRAGS_M; m++) { // unroll
            (*sums)[n * FRAGS_M + m] = coopMultiplyAdd(fragments.a[m], fragments.b[n], (*sums)[n * FRAGS_M + m]);
        }
    }
}

// Staging. Loads past the end of k repeat its end, and are multiplied by weights of zero.

fn sources_for(job: Job, first_row: u32, thread: u32) -> Sources {
    var sources: Sources;
    for (var load = 0u; load < W_LOADS; load++) { // unroll
        sources.rows[load] = row_in_segment(job, first_row + (load * THREADS + thread) % BLOCK_M);
        sources.row_scales[load] = power_of_two(row_exponent(sources.rows[load]));
    }
    for (var load = 0u; load < X_LOADS; load++) { // unroll
        sources.x_starts[load] = x_start_of(job, (load * THREADS + thread) / STEP_X_VECTORS);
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

// A step may have fewer chunks than the workgroup has threads.
fn has_chunk(load: u32, thread: u32) -> bool {
    return (load + 1u) * THREADS <= BLOCK_M * STEP_CHUNKS || load * THREADS + thread < BLOCK_M * STEP_CHUNKS;
}

fn chunk_of(step: u32, load: u32, thread: u32) -> u32 {
    return step * STEP_CHUNKS + (load * THREADS + thread) / BLOCK_M;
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

fn decode_w(sources: Sources, loaded: LoadedW, step: u32, thread: u32) -> DecodedW {
    var decoded: DecodedW;
    for (var load = 0u; load < W_LOADS; load++) { // unroll
        if has_chunk(load, thread) {
            let chunk = chunk_of(step, load, thread);
            let scale = select(0.0, sources.row_scales[load], CHUNKS % STEP_CHUNKS == 0u || chunk < CHUNKS);
            let values = decode(loaded[load], min(chunk, CHUNKS - 1u));
            for (var quad = 0u; quad < 8u; quad++) { // unroll
                decoded[load][quad] = as_words(quad_as_f16(values, quad, scale));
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
    let first = line_start(thread / STEP_X_VECTORS) + 2u * (thread % STEP_X_VECTORS);
    for (var load = 0u; load < X_LOADS; load++) { // unroll
        let item = load * THREADS + thread;
        if (load + 1u) * THREADS <= BLOCK_N * STEP_X_VECTORS || item < BLOCK_N * STEP_X_VECTORS {
            let at = first + line_start(BLOCK_M + load * THREADS / STEP_X_VECTORS);
            staged[at] = as_halves(loaded[load].xy);
            staged[at + 1u] = as_halves(loaded[load].zw);
        }
    }
}

fn stage_sqrt_unscale(job: Job, first_row: u32, thread: u32) {
    for (var first = 0u; first < max(BLOCK_M, BLOCK_N); first += THREADS) {
        let line = first + thread;
        // A column's exponent follows its numbers.
        let column_exponent = bitcast<i32>(x_vectors[x_start_of(job, line) + 4u * CHUNKS].x);
        let exponents = vec2(row_exponent(row_in_segment(job, first_row + line)), column_exponent);
        if line < BLOCK_M {
            sqrt_unscale[line] = power_of_two(-exponents.x / 2);
        }
        if line < BLOCK_N {
            sqrt_unscale[BLOCK_M + line] = power_of_two(-exponents.y / 2);
        }
    }
}

// Storing. In each round, STORING_SUBTILES subtiles spill one column of their fragments, a fragment at a time.

fn store_sums(sums: ptr<function, Accumulators>, job: Job, first_row: u32, subtile: u32, split: u32, thread: u32) {
    let own = split * SPILLED_ROWS + subtile % STORING_SUBTILES * MMA_DIM;
    for (var round = 0u; round < SUBTILES / STORING_SUBTILES * FRAGS_N; round += args.one) {
        let first_subtile = round / FRAGS_N * STORING_SUBTILES;
        let is_storing = subtile - first_subtile < STORING_SUBTILES;
        for (var m = 0u; m < FRAGS_M; m++) { // unroll
            workgroupBarrier();
            if is_storing {
                coopStore((*sums)[m], &spilled[own], SPILLED_STRIDE);
            }
            workgroupBarrier();
            store_spilled(job, first_row, first_subtile, vec2(m, round % FRAGS_N) * MMA_DIM, thread);
        }
        // The next column of fragments moves to the front. Indexing by the round would take them out of registers.
        if is_storing {
            for (var i = 0u; i < FRAGS_M * FRAGS_N; i++) { // unroll
                (*sums)[i] = (*sums)[select(i, i + FRAGS_M, i + FRAGS_M < FRAGS_M * FRAGS_N)];
            }
        }
    }
}

// `spilled` holds a fragment of each subtile from `first_subtile` on, which starts at `offset` within its subtile.
fn store_spilled(job: Job, first_row: u32, first_subtile: u32, offset: vec2<u32>, thread: u32) {
    var positions: array<vec2<u32>, STORES>;
    var sums: array<vec4<f32>, STORES>;
    for (var word = 0u; word < STORES; word++) { // unroll
        let element = (word * THREADS + thread) * ROWS_PER_WORD;
        let row = element % SPILLED_ROWS;
        let column = element / SPILLED_ROWS % MMA_DIM;
        positions[word] = corner_of(first_subtile + row / MMA_DIM) + offset + vec2(row % MMA_DIM, column);
        sums[word] = reduce_and_unscale(column * SPILLED_STRIDE + row, positions[word]);
    }
    // A workgroup that meets no edge needs no branch for each word, so the latencies of its stores overlap.
    const IS_SHARED_EVENLY = STORES * THREADS * ROWS_PER_WORD == SPILLED_ROWS * MMA_DIM;
    if IS_SHARED_EVENLY && job.count == BLOCK_N && first_row + BLOCK_M <= args.rows {
        for (var word = 0u; word < STORES; word++) { // unroll
            let row = first_row + positions[word].x;
            store_unchecked(job, positions[word].y, row, sums[word], load_scales_and_biases(job, row));
        }
        return;
    }
    for (var word = 0u; word < STORES; word++) { // unroll
        if (word * THREADS + thread) * ROWS_PER_WORD < SPILLED_ROWS * MMA_DIM {
            let row = first_row + positions[word].x;
            store(job, positions[word].y, row, sums[word], load_scales_and_biases(job, row));
        }
    }
}

// `position` is the row and the column, within the workgroup's, of the element at `at`.
fn reduce_and_unscale(at: u32, position: vec2<u32>) -> vec4<f32> {
    var sums: vec4<f32>;
    for (var row = 0u; row < ROWS_PER_WORD; row++) { // unroll
        var sum = 0.0;
        for (var split = 0u; split < SPLIT_K; split++) { // unroll
            sum += spilled[at + split * SPILLED_ROWS + row];
        }
        let factor = sqrt_unscale[position.x + row] * sqrt_unscale[BLOCK_M + position.y];
        // `args.one` keeps the compiler from squaring the factor first, which could leave f32's range.
        sums[row] = bitcast<f32>(bitcast<u32>(sum * factor) * args.one) * factor;
    }
    return sums;
}
