// Takes the sums of matmul/gemv from its threads to the output, and adds up the splits of each row on the way.
//
// FOLD neighbouring splits become one partial sum: by shuffles as far as a subgroup *reaches*, and beyond that by taking
// turns at workgroup memory. So the result is right at any subgroup width.

// import matmul/epilogue: ROWS_PER_WORD, ScalesAndBiases, WORDS_PER_COLUMN, load_scales_and_biases, store
// import matmul/jobs: Job
// import matmul/norm: HAS_NORM, inverse_rms
// slot kernel: BLOCK_M, BLOCK_N, FOLD, SPLIT_K, Sums, THREADS, VECTORS, scratch
// slot subgroups (common/subgroups or common/no_subgroups): shuffle_xor
const REDUCE_N = 1u; // param: the columns whose partial sums are in workgroup memory at a time
const PARTIALS = SPLIT_K / FOLD;
const PARTIAL_WORDS = PARTIALS * REDUCE_N * BLOCK_M;

const_assert countOneBits(FOLD) == 1u && FOLD <= 8u && SPLIT_K % FOLD == 0u && BLOCK_N % REDUCE_N == 0u;

// The sums of `count` of a thread's four rows, from its row `first` on.
struct Folded {
    sums: vec4<f32>,
    first: u32,
    count: u32,
}

fn reduce_and_store(sums: Sums, own: ScalesAndBiases, job: Job, first_row: u32, thread: u32, width: u32) {
    let split = thread / VECTORS % SPLIT_K;
    let own_rows = thread / (VECTORS * SPLIT_K) * VECTORS * 4u + thread % VECTORS * 4u;
    let reach = clamp(width / VECTORS, 1u, FOLD);
    for (var batch = 0u; batch < BLOCK_N / REDUCE_N; batch++) { // unroll
        var folded: array<Folded, REDUCE_N>;
        for (var column = 0u; column < REDUCE_N; column++) { // unroll
            folded[column] = reduce_in_subgroup(sums[batch * REDUCE_N + column], split, reach);
        }
        for (var turn = 0u; turn < FOLD; turn += reach) {
            workgroupBarrier();
            // Splits beyond the first four hold the same sums as those.
            if split % FOLD - turn < min(reach, 4u) {
                for (var column = 0u; column < REDUCE_N; column++) { // unroll
                    add_to_partial((split / FOLD * REDUCE_N + column) * BLOCK_M + own_rows, folded[column], turn == 0u);
                }
            }
        }
        workgroupBarrier();
        for (var word = thread; word < REDUCE_N * WORDS_PER_COLUMN; word += THREADS) {
            let column = batch * REDUCE_N + word / WORDS_PER_COLUMN;
            var reduced = reduce_partials(word * ROWS_PER_WORD);
            if HAS_NORM {
                reduced *= inverse_rms(column, width);
            }
            let row = first_row + word % WORDS_PER_COLUMN * ROWS_PER_WORD;
            // With one column a thread stores at most one word, whose scales and biases it has asked for long ago.
            if BLOCK_N == 1u && WORDS_PER_COLUMN <= THREADS {
                store(job, column, row, reduced, own);
            } else {
                store(job, column, row, reduced, load_scales_and_biases(job, row));
            }
        }
    }
}

// At each level, two splits hand each other half of their rows. Eight splits so take 4 shuffles, rather than 12.
fn reduce_in_subgroup(sums: vec4<f32>, split: u32, reach: u32) -> Folded {
    var folded = Folded(sums, 0u, 4u);
    if reach >= 2u {
        let kept_first = select(sums, sums.zwxy, split % 2u == 1u);
        let received = vec2(shuffle_xor(kept_first.z, VECTORS), shuffle_xor(kept_first.w, VECTORS));
        folded = Folded(vec4(kept_first.xy + received, 0.0, 0.0), split % 2u * 2u, 2u);
    }
    if reach >= 4u {
        let kept_first = select(folded.sums.xy, folded.sums.yx, split / 2u % 2u == 1u);
        let received = shuffle_xor(kept_first.y, 2u * VECTORS);
        folded = Folded(vec4(kept_first.x + received, 0.0, 0.0, 0.0), folded.first + split / 2u % 2u, 1u);
    }
    if reach >= 8u {
        folded.sums.x += shuffle_xor(folded.sums.x, 4u * VECTORS);
    }
    return folded;
}

fn add_to_partial(at: u32, folded: Folded, is_first: bool) {
    for (var row = 0u; row < 4u; row++) { // unroll
        if row < folded.count {
            var partial = folded.sums[row];
            if !is_first {
                partial += bitcast<f32>(scratch[at + folded.first + row]);
            }
            scratch[at + folded.first + row] = bitcast<u32>(partial);
        }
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
