// Takes the finished fragments of cooperative.wgsl to the output, adding up splits and undoing the normalisation.

const FRAGMENT = SIDE * SIDE;
// Of the output, in one turn.
const ELEMENTS = STORING / SPLITS * FRAGMENT;

const_assert STORING % SPLITS == 0u;

// Fragments lie column by column.
var<workgroup> finished: array<f32, STORING * FRAGMENT>;

// `finished` holds fragment number `fragment` of the subgroups from `first_place` on.
fn store_finished(job: Job, first_row: u32, first_place: u32, fragment: u32, thread: u32) {
    let within = vec2(fragment % ROW_FRAGMENTS, fragment / ROW_FRAGMENTS) * SIDE;
    var positions: array<vec2<u32>, FINISHED_WORDS>;
    var totals: array<vec4<f32>, FINISHED_WORDS>;
    for (var word = 0u; word < FINISHED_WORDS; word++) { // unroll
        let element = (word * THREADS + thread) * ROWS_PER_WORD % ELEMENTS;
        positions[word] = corner_of(first_place + element / FRAGMENT) + within + vec2(element % SIDE, element % FRAGMENT / SIDE);
        totals[word] = totals_at(element / FRAGMENT, element % FRAGMENT, positions[word]);
    }
    // Without a branch for each word, their latencies overlap.
    if FINISHED_WORDS * THREADS * ROWS_PER_WORD == ELEMENTS && job.count == COLUMNS && first_row + ROWS <= product.rows {
        for (var word = 0u; word < FINISHED_WORDS; word++) { // unroll
            store_inside(job, positions[word].y, first_row + positions[word].x, totals[word]);
        }
        return;
    }
    for (var word = 0u; word < FINISHED_WORDS; word++) { // unroll
        if (word * THREADS + thread) * ROWS_PER_WORD < ELEMENTS {
            store(job, positions[word].y, first_row + positions[word].x, totals[word]);
        }
    }
}

// `position` is the row and the column, within the workgroup's, of `element`.
fn totals_at(place: u32, element: u32, position: vec2<u32>) -> vec4<f32> {
    var totals: vec4<f32>;
    for (var row = 0u; row < ROWS_PER_WORD; row++) { // unroll
        var sum = 0.0;
        for (var split = 0u; split < SPLITS; split++) { // unroll
            sum += finished[(place * SPLITS + split) * FRAGMENT + element + row];
        }
        let exponent = row_lines[(position.x + row) * LINE + PADDING].x + column_lines[position.y * LINE + PADDING].x;
        totals[row] = times_power_of_two(sum, -i32(exponent));
    }
    return totals;
}
