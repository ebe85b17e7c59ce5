// The product on cooperative matrices: f16 operands, normalised to f16's range, and f32 sums.
//
// A workgroup computes ROWS by COLUMNS outputs, DEPTH chunks at a step. Each subgroup owns ROW_FRAGMENTS by
// COLUMN_FRAGMENTS fragments, and SPLITS subgroups share the depth of the same ones. While a step is multiplied
// from workgroup memory, the next is loaded and decoded into registers.

const ROWS = ROW_GROUPS * ROW_FRAGMENTS * SIDE;
const PLACES = ROW_GROUPS * COLUMN_GROUPS;

const_assert COLUMNS == COLUMN_GROUPS * COLUMN_FRAGMENTS * SIDE && SPLITS * DEEP_FRAGMENTS * SIDE == 32u * DEPTH;

@compute @workgroup_size(THREADS)
fn main(
    @builtin(local_invocation_index) thread: u32,
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(subgroup_size) width: u32,
) {
    let job = job_at(group.x);
    let first_row = group.y * ROWS;
    if !is_in_this_part(job) {
        clear_if_no_expert(job, first_row, thread);
        return;
    }
    // THREADS allows for the widest subgroups. With narrower ones, the surplus repeats work and stores nothing.
    let subgroup = thread / width;
    let place = subgroup / SPLITS % PLACES;
    let own = corner_of(place) * LINE + subgroup % SPLITS * DEEP_FRAGMENTS * SIDE / 4u;

    let share = share_for(job, first_row, thread);
    var words = load_rows(share, 0u, thread);
    var pieces = load_columns(share, 0u, thread);
    stage_table(thread);
    stage_exponents(job, first_row, thread);
    workgroupBarrier();
    var decoded = decode_rows(share, words, 0u, thread);
    words = load_rows(share, 1u, thread);

    var sums: array<Sum, FRAGMENTS>;
    // With a known step, compilers unroll this loop so far that they take seconds.
    for (var step = 0u; step * DEPTH < CHUNKS; step += product.one) {
        workgroupBarrier();
        stage(decoded, pieces, thread);
        pieces = load_columns(share, step + 1u, thread);
        workgroupBarrier();
        decoded = decode_rows(share, words, step + 1u, thread);
        words = load_rows(share, step + 2u, thread);
        for (var deep = 0u; deep < DEEP_FRAGMENTS; deep++) { // unroll
            let at = own + deep * SIDE / 4u;
            var rows: array<RowFragment, ROW_FRAGMENTS>;
            for (var row = 0u; row < ROW_FRAGMENTS; row++) { // unroll
                rows[row] = coopLoadT<RowFragment>(&row_lines[at.x + row * SIDE * LINE], LINE);
            }
            for (var column = 0u; column < COLUMN_FRAGMENTS; column++) { // unroll
                let x = coopLoad<ColumnFragment>(&column_lines[at.y + column * SIDE * LINE], LINE);
                for (var row = 0u; row < ROW_FRAGMENTS; row++) { // unroll
                    const fragment = column * ROW_FRAGMENTS + row;
                    sums[fragment] = coopMultiplyAdd(rows[row], x, sums[fragment]);
                }
            }
        }
    }

    // STORING subgroups at a time pass a fragment through workgroup memory, where threads can reach its elements.
    for (var turn = 0u; turn < PLACES * SPLITS / STORING * FRAGMENTS; turn++) {
        workgroupBarrier();
        for (var fragment = 0u; fragment < FRAGMENTS; fragment++) { // unroll
            if turn == subgroup / STORING * FRAGMENTS + fragment {
                coopStore(sums[fragment], &finished[subgroup % STORING * SIDE * SIDE], SIDE);
            }
        }
        workgroupBarrier();
        store_finished(job, first_row, turn / FRAGMENTS * STORING / SPLITS, turn % FRAGMENTS, thread);
    }
}

// The first row and column, within the workgroup's, of the subgroups at `place`.
fn corner_of(place: u32) -> vec2<u32> {
    return vec2(place % ROW_GROUPS * ROW_FRAGMENTS, place / ROW_GROUPS * COLUMN_FRAGMENTS) * SIDE;
}
