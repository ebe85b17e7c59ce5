// Takes the finished fragments of cooperative.wgsl to the output, adding up splits and undoing the normalisation.

const FRAGMENT = SIDE * SIDE;

const_assert STORING % SPLITS == 0u;

// Fragments lie column by column.
var<workgroup> finished: array<f32, STORING * FRAGMENT>;

// `finished` holds fragment number `fragment` of the subgroups from `first_place` on.
fn store_finished(job: Job, first_row: u32, first_place: u32, fragment: u32, thread: u32) {
    let within = vec2(fragment % ROW_FRAGMENTS, fragment / ROW_FRAGMENTS) * SIDE;
    for (var word = 0u; word < FINISHED_WORDS; word++) { // unroll
        let element = (word * THREADS + thread) * ROWS_PER_WORD;
        let place = element / FRAGMENT;
        if place < STORING / SPLITS {
            let position = corner_of(first_place + place) + within + vec2(element % SIDE, element % FRAGMENT / SIDE);
            store(job, position.y, first_row + position.x, totals_at(place, element % FRAGMENT, position));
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
