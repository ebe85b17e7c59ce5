// Adds up the slices of tiled.wgsl, BATCH columns at a time. FOLD neighbouring slices fold into one partial sum in
// workgroup memory: by shuffles as far as a subgroup reaches, and by taking turns beyond that.

const PARTIALS = SLICES / FOLD;
const BATCHES_WORDS = BATCH * WORDS_PER_COLUMN;

const_assert SLICES % FOLD == 0u && BATCH * BATCHES == COLUMNS && SCRATCH_WORDS >= PARTIALS * BATCH * ROWS;

fn store_totals(sums: Sums, job: Job, first_row: u32, thread: u32, width: u32) {
    let slice = thread / LANES % SLICES;
    let own_rows = thread / (LANES * SLICES) * TILE_ROWS + thread % LANES * 4u;
    for (var batch = 0u; batch < BATCHES; batch++) { // unroll
        var folded: array<vec4<f32>, BATCH>;
        for (var column = 0u; column < BATCH; column++) { // unroll
            folded[column] = fold_within_subgroup(sums[batch * BATCH + column], width);
        }
        for (var turn = 0u; turn < FOLD; turn += width / LANES) {
            workgroupBarrier();
            if slice % FOLD == turn {
                for (var column = 0u; column < BATCH; column++) { // unroll
                    add_to_partial((slice / FOLD * BATCH + column) * ROWS + own_rows, folded[column], turn == 0u);
                }
            }
        }
        workgroupBarrier();
        for (var word = thread; word < BATCHES_WORDS; word += THREADS) {
            let row = first_row + word % WORDS_PER_COLUMN * ROWS_PER_WORD;
            store(job, batch * BATCH + word / WORDS_PER_COLUMN, row, total_at(word * ROWS_PER_WORD));
        }
    }
}

fn add_to_partial(at: u32, sums: vec4<f32>, is_first: bool) {
    var total = sums;
    if !is_first {
        total += bitcast<vec4<f32>>(vec4(scratch[at], scratch[at + 1u], scratch[at + 2u], scratch[at + 3u]));
    }
    for (var row = 0u; row < 4u; row++) { // unroll
        scratch[at + row] = bitcast<u32>(total[row]);
    }
}

fn total_at(at: u32) -> vec4<f32> {
    var total = vec4(0.0);
    for (var partial = 0u; partial < PARTIALS; partial++) {
        for (var row = 0u; row < ROWS_PER_WORD; row++) { // unroll
            total[row] += bitcast<f32>(scratch[partial * BATCH * ROWS + at + row]);
        }
    }
    return total;
}
