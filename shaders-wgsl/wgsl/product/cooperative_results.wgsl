// Takes the finished fragments of cooperative.wgsl to the output, adding up splits and undoing the normalisation.

const FRAGMENT = SIDE * SIDE;

const_assert STORING % SPLITS == 0u && (THREADS * ROWS_PER_WORD) % SIDE == 0u;

// Fragments lie column by column.
var<workgroup> finished: array<f32, STORING * FRAGMENT>;

// `finished` holds fragment number `fragment` of the subgroups from `first_place` on.
fn store_finished(job: Job, first_row: u32, first_place: u32, fragment: u32, thread: u32) {
    let within = vec2(fragment % ROW_FRAGMENTS, fragment / ROW_FRAGMENTS) * SIDE;
    // Every load comes before the first store's branch, so that they are in flight together.
    var positions: array<vec2<u32>, FINISHED_WORDS>;
    var totals: array<vec4<f32>, FINISHED_WORDS>;
    for (var word = 0u; word < FINISHED_WORDS; word++) { // unroll
        let element = (word * THREADS + thread) * ROWS_PER_WORD;
        let place = element / FRAGMENT % (STORING / SPLITS);
        let position = corner_of(first_place + place) + within + vec2(first_row + element % SIDE, element % FRAGMENT / SIDE);
        for (var row = 0u; row < ROWS_PER_WORD; row++) { // unroll
            var sum = 0.0;
            for (var split = 0u; split < SPLITS; split++) { // unroll
                sum += finished[(place * SPLITS + split) * FRAGMENT + element % FRAGMENT + row];
            }
            let exponent = row_exponent(row_in_part(job, position.x + row)) + column_exponent(job, position.y);
            totals[word][row] = times_power_of_two(sum, -exponent);
        }
        positions[word] = position;
    }
    for (var word = 0u; word < FINISHED_WORDS; word++) { // unroll
        if (word * THREADS + thread) * ROWS_PER_WORD < STORING / SPLITS * FRAGMENT {
            store(job, positions[word].y, positions[word].x, totals[word]);
        }
    }
}
