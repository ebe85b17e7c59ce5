// The product on cooperative matrices: f16 operands, normalised to f16's range, and f32 sums.
//
// A workgroup computes ROWS by COLUMNS outputs, DEPTH chunks at a step. Each subgroup owns ROW_FRAGMENTS by
// COLUMN_FRAGMENTS fragments at some *place*, and the SPLITS subgroups at a place share its depth. While a step is
// multiplied from workgroup memory, the next is loaded and decoded into registers.

const ROWS = ROW_GROUPS * ROW_FRAGMENTS * SIDE;
const PLACES = ROW_GROUPS * COLUMN_GROUPS;

const_assert COLUMNS == COLUMN_GROUPS * COLUMN_FRAGMENTS * SIDE && SPLITS * DEEP_FRAGMENTS * SIDE == 32u * DEPTH;

alias Sums = array<Sum, FRAGMENTS>;

// What a subgroup multiplies, for one fragment's depth.
struct Factors {
    rows: array<Left, ROW_FRAGMENTS>,
    columns: array<Right, COLUMN_FRAGMENTS>,
}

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
    let place = thread / width / SPLITS;
    let split = thread / width % SPLITS;
    let corner = corner_of(place % PLACES);
    let own = vec2(line_start(corner.x), line_start(ROWS + corner.y)) + split * DEEP_FRAGMENTS * SIDE / 4u;

    let share = share_for(job, first_row, thread);
    let first_words = load_rows(share, 0u, thread);
    let first_pieces = load_columns(share, 0u, thread);
    var words = load_rows(share, 1u, thread);
    stage_table(thread);
    stage_roots(job, first_row, thread);
    stage_columns(first_pieces, thread);
    workgroupBarrier();
    stage_rows(decode_rows(share, first_words, 0u, thread), thread);

    var sums: Sums;
    // Compilers wait for a load where they carry it into the next step, so loads start at the top. With a known
    // increment, they unroll this loop so far that they take seconds.
    for (var step = 0u; step * DEPTH < CHUNKS; step += product.one) {
        let pieces = load_columns(share, step + 1u, thread);
        let later_words = load_rows(share, step + 2u, thread);
        workgroupBarrier();
        let halves = decode_rows(share, words, step + 1u, thread);
        var factors: Factors;
        for (var deep = 0u; deep < DEEP_FRAGMENTS; deep++) { // unroll
            factors = load_factors(own + deep * SIDE / 4u);
            if deep + 1u < DEEP_FRAGMENTS {
                multiply(&sums, factors);
            }
        }
        workgroupBarrier();
        stage_columns(pieces, thread);
        stage_rows(halves, thread);
        // These were held back, to hide the stores.
        multiply(&sums, factors);
        words = later_words;
    }
    store_sums(&sums, job, first_row, place, split, thread);
}

// `at` is where the first row and the first column start in `lines`.
fn load_factors(at: vec2<u32>) -> Factors {
    var factors: Factors;
    for (var row = 0u; row < ROW_FRAGMENTS; row++) { // unroll
        factors.rows[row] = coopLoadT<Left>(&lines[at.x + row * LINE], STRIP);
    }
    for (var column = 0u; column < COLUMN_FRAGMENTS; column++) { // unroll
        factors.columns[column] = coopLoad<Right>(&lines[at.y + column * LINE], STRIP);
    }
    return factors;
}

fn multiply(sums: ptr<function, Sums>, factors: Factors) {
    for (var column = 0u; column < COLUMN_FRAGMENTS; column++) { // unroll
        for (var row = 0u; row < ROW_FRAGMENTS; row++) { // unroll
            const fragment = column * ROW_FRAGMENTS + row;
            (*sums)[fragment] = coopMultiplyAdd(factors.rows[row], factors.columns[column], (*sums)[fragment]);
        }
    }
}

// The first row and column, within the workgroup's, of the subgroups at `place`.
fn corner_of(place: u32) -> vec2<u32> {
    return vec2(place % ROW_GROUPS * ROW_FRAGMENTS, place / ROW_GROUPS * COLUMN_FRAGMENTS) * SIDE;
}
