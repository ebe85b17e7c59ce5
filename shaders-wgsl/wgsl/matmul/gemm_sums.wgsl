// Takes the sums of matmul/gemm and matmul/skinny from their fragments to the output.
//
// Each row of W and each column of x has been scaled into f16's range by a power of two, which is undone here.

// import common/mma: Acc, MMA_DIM
// import common/normalise: power_of_two
// import common/opaque: opaque
// import common/weights: CHUNKS
// import matmul/epilogue: ROWS_PER_WORD, load_scales_and_biases, store, store_unchecked
// import matmul/gemm_operands: row_exponent, row_in_segment
// import matmul/jobs: Job, x_start_of
// slot kernel: BLOCK_M, BLOCK_N, FRAGS_M, FRAGS_N, SPLIT_K, SUBTILES, SUBTILES_M, THREADS, args, x_vectors
const STORING_SUBTILES = 2u; // param: how many pass through `spilled` at a time

// The output rows in a column of `spilled`, its stride with padding for the banks, and a thread's words of output.
const SPILLED_ROWS = STORING_SUBTILES * MMA_DIM;
const SPILLED_STRIDE = SPLIT_K * SPILLED_ROWS + 4u;
const STORES = (SPILLED_ROWS * MMA_DIM / ROWS_PER_WORD + THREADS - 1u) / THREADS;

const_assert SUBTILES % STORING_SUBTILES == 0u;

// Threads can reach an accumulator's elements only in memory, so each passes through here on its way to the output.
var<workgroup> spilled: array<f32, MMA_DIM * SPILLED_STRIDE>;
// For each row, then each column: the square root of the factor that undoes its scaling. A row's times a column's is
// always within f32's range, which the whole factors' product is not.
var<workgroup> sqrt_unscale: array<f32, BLOCK_M + BLOCK_N>;

alias Accumulators = array<Acc, FRAGS_M * FRAGS_N>;

// A subtile's first row and column, within the workgroup's.
fn corner_of(subtile: u32) -> vec2<u32> {
    return vec2(subtile % SUBTILES_M * FRAGS_M, subtile / SUBTILES_M * FRAGS_N) * MMA_DIM;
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

// In each round, STORING_SUBTILES subtiles spill one column of their fragments, a fragment at a time.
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
        // The counts are powers of two, so a thread's words lie at constant distances from its first.
        const DISTANCE = word * THREADS * ROWS_PER_WORD;
        let row = thread * ROWS_PER_WORD % SPILLED_ROWS + DISTANCE % SPILLED_ROWS;
        let column = thread * ROWS_PER_WORD / SPILLED_ROWS % MMA_DIM + DISTANCE / SPILLED_ROWS;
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
        // Squaring the factor first could leave f32's range.
        sums[row] = opaque(sum * factor) * factor;
    }
    return sums;
}
