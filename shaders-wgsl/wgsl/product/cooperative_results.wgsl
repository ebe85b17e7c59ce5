// Takes the sums of cooperative.wgsl to the output, adding up splits and undoing the normalisation. Threads can reach
// a fragment's elements only in memory, so the subgroups of STORING_PLACES places pass one each through `finished`.

// Of the output, in a column of `finished`.
const FINISHED_ROWS = STORING_PLACES * SIDE;
// The padding spreads a fragment's columns over the memory banks.
const FINISHED_COLUMN = SPLITS * FINISHED_ROWS + 4u;

const_assert PLACES % STORING_PLACES == 0u && FINISHED_WORDS * THREADS * ROWS_PER_WORD >= FINISHED_ROWS * SIDE;

var<workgroup> finished: array<f32, SIDE * FINISHED_COLUMN>;
// For the rows, then the columns: the square root of what undoes its normalisation. The product of a row's and a
// column's is always within f32's range, unlike its square.
var<workgroup> roots: array<f32, ROWS + COLUMNS>;

fn stage_roots(job: Job, first_row: u32, thread: u32) {
    for (var first = 0u; first < max(ROWS, COLUMNS); first += THREADS) {
        let line = first + thread;
        // to_halves.wgsl leaves a column's exponent after it.
        let column_exponent = bitcast<i32>(input_words[4u * (input_start_of(job, line) + 4u * CHUNKS)]);
        let exponents = vec2(row_exponent(row_in_part(job, first_row + line)), column_exponent);
        if line < ROWS {
            roots[line] = power_of_two(-exponents.x / 2);
        }
        if line < COLUMNS {
            roots[ROWS + line] = power_of_two(-exponents.y / 2);
        }
    }
}

fn store_sums(sums: ptr<function, Sums>, job: Job, first_row: u32, place: u32, split: u32, thread: u32) {
    let own = split * FINISHED_ROWS + place % STORING_PLACES * SIDE;
    for (var round = 0u; round < PLACES / STORING_PLACES * COLUMN_FRAGMENTS; round += product.one) {
        let first_place = round / COLUMN_FRAGMENTS * STORING_PLACES;
        let is_storing = place - first_place < STORING_PLACES;
        for (var row = 0u; row < ROW_FRAGMENTS; row++) { // unroll
            workgroupBarrier();
            if is_storing {
                coopStore((*sums)[row], &finished[own], FINISHED_COLUMN);
            }
            workgroupBarrier();
            store_finished(job, first_row, first_place, vec2(row, round % COLUMN_FRAGMENTS) * SIDE, thread);
        }
        // Moving the fragments up keeps them in registers, which indexing them by the round would not.
        if is_storing {
            for (var fragment = 0u; fragment < FRAGMENTS; fragment++) { // unroll
                const next = fragment + ROW_FRAGMENTS;
                (*sums)[fragment] = (*sums)[select(fragment, next, next < FRAGMENTS)];
            }
        }
    }
}

// `finished` holds the fragments that start `within` the places from `first_place` on.
fn store_finished(job: Job, first_row: u32, first_place: u32, within: vec2<u32>, thread: u32) {
    var positions: array<vec2<u32>, FINISHED_WORDS>;
    var totals: array<vec4<f32>, FINISHED_WORDS>;
    for (var word = 0u; word < FINISHED_WORDS; word++) { // unroll
        let element = (word * THREADS + thread) * ROWS_PER_WORD;
        let row = element % FINISHED_ROWS;
        let column = element / FINISHED_ROWS % SIDE;
        positions[word] = corner_of(first_place + row / SIDE) + within + vec2(row % SIDE, column);
        totals[word] = totals_at(column * FINISHED_COLUMN + row, positions[word]);
    }
    // Without a branch for each word, their latencies overlap.
    const IS_SHARED_EVENLY = FINISHED_WORDS * THREADS * ROWS_PER_WORD == FINISHED_ROWS * SIDE;
    if IS_SHARED_EVENLY && job.count == COLUMNS && first_row + ROWS <= product.rows {
        for (var word = 0u; word < FINISHED_WORDS; word++) { // unroll
            store_inside(job, positions[word].y, first_row + positions[word].x, totals[word]);
        }
        return;
    }
    for (var word = 0u; word < FINISHED_WORDS; word++) { // unroll
        if (word * THREADS + thread) * ROWS_PER_WORD < FINISHED_ROWS * SIDE {
            store(job, positions[word].y, first_row + positions[word].x, totals[word]);
        }
    }
}

// `position` is the row and the column, within the workgroup's, of the element at `at`.
fn totals_at(at: u32, position: vec2<u32>) -> vec4<f32> {
    var totals: vec4<f32>;
    for (var row = 0u; row < ROWS_PER_WORD; row++) { // unroll
        var sum = 0.0;
        for (var split = 0u; split < SPLITS; split++) { // unroll
            sum += finished[at + split * FINISHED_ROWS + row];
        }
        let root = roots[position.x + row] * roots[ROWS + position.y];
        // Compilers would square the root first, if they could see through this.
        totals[row] = bitcast<f32>(bitcast<u32>(sum * root) * product.one) * root;
    }
    return totals;
}
