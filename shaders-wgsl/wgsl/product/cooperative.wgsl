// The product on cooperative matrices: f16 operands, f32 sums.
//
// A workgroup computes ROWS by COLUMNS outputs. At each step it decodes DEPTH chunks of every row into workgroup
// memory, beside those of every column, while the next step's loads wait in registers. Each subgroup then multiplies
// its own ROW_FRAGMENTS by COLUMN_FRAGMENTS fragments. Rows and columns are normalised to f16's range.

const ROWS = ROW_GROUPS * ROW_FRAGMENTS * SIDE;
const SUBGROUPS = ROW_GROUPS * COLUMN_GROUPS;
// In vectors of four f16. With two buffers, a line holds two steps side by side. The padding spreads lines over banks.
const STEP_VECTORS = 8u * DEPTH;
const LINE = BUFFERS * STEP_VECTORS + 2u;
// Eight activations make a piece.
const COLUMN_PIECES = 4u * DEPTH;

const_assert COLUMNS == COLUMN_GROUPS * COLUMN_FRAGMENTS * SIDE && SIDE * DEEP_FRAGMENTS == 32u * DEPTH;
const_assert ROW_LOADS * STAGERS >= ROWS * DEPTH && COLUMN_LOADS * STAGERS >= COLUMNS * COLUMN_PIECES;

var<workgroup> row_lines: array<vec4<f16>, ROWS * LINE>;
var<workgroup> column_lines: array<vec4<f16>, COLUMNS * LINE>;
var<workgroup> finished: array<f32, STORING * SIDE * SIDE>;

// What one thread brings in at each step.
struct Share {
    rows: array<u32, ROW_LOADS>,
    row_factors: array<f32, ROW_LOADS>,
    column_starts: array<u32, COLUMN_LOADS>,
}

struct Loaded {
    words: array<Words, ROW_LOADS>,
    pieces: array<vec4<u32>, COLUMN_LOADS>,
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
    // THREADS allows for the widest subgroups. With narrower ones, the surplus only stages.
    let subgroup = thread / width;
    let own_row = subgroup % ROW_GROUPS * ROW_FRAGMENTS * SIDE;
    let own_column = subgroup / ROW_GROUPS * COLUMN_FRAGMENTS * SIDE;
    let stages = STAGERS == THREADS || thread >= THREADS - STAGERS;
    let stager = max(thread, THREADS - STAGERS) - (THREADS - STAGERS);

    let share = share_for(job, first_row, stager);
    let first = load_step(share, 0u, stager);
    var ahead: array<Loaded, BUFFERS>;
    for (var buffer = 0u; buffer < BUFFERS; buffer++) { // unroll
        ahead[buffer] = load_step(share, buffer + 1u, stager);
    }
    stage_table(thread);
    workgroupBarrier();
    if stages {
        stage_step(share, first, 0u, 0u, stager);
    }

    var sums: array<Sum, ROW_FRAGMENTS * COLUMN_FRAGMENTS>;
    for (var step = 0u; step * DEPTH < product.chunks; step += BUFFERS) {
        for (var buffer = 0u; buffer < BUFFERS; buffer++) { // unroll
            workgroupBarrier();
            if subgroup < SUBGROUPS {
                for (var deep = 0u; deep < DEEP_FRAGMENTS; deep++) { // unroll
                    const within = buffer * STEP_VECTORS + deep * SIDE / 4u;
                    var rows: array<RowFragment, ROW_FRAGMENTS>;
                    for (var row = 0u; row < ROW_FRAGMENTS; row++) { // unroll
                        rows[row] = coopLoadT<RowFragment>(&row_lines[(own_row + row * SIDE) * LINE + within], LINE);
                    }
                    for (var column = 0u; column < COLUMN_FRAGMENTS; column++) { // unroll
                        let x = coopLoad<ColumnFragment>(&column_lines[(own_column + column * SIDE) * LINE + within], LINE);
                        for (var row = 0u; row < ROW_FRAGMENTS; row++) { // unroll
                            const at = column * ROW_FRAGMENTS + row;
                            sums[at] = coopMultiplyAdd(rows[row], x, sums[at]);
                        }
                    }
                }
            }
            if BUFFERS == 1u {
                workgroupBarrier();
            }
            if stages {
                stage_step(share, ahead[buffer], step + buffer + 1u, (buffer + 1u) % BUFFERS, stager);
                ahead[buffer] = load_step(share, step + buffer + 1u + BUFFERS, stager);
            }
        }
    }

    // STORING subgroups at a time pass a fragment through workgroup memory, where threads can reach its elements.
    let own_place = subgroup % STORING * SIDE * SIDE;
    for (var turn = 0u; turn < SUBGROUPS / STORING; turn++) {
        let is_own_turn = subgroup / STORING == turn;
        for (var column = 0u; column < COLUMN_FRAGMENTS; column++) { // unroll
            for (var row = 0u; row < ROW_FRAGMENTS; row++) { // unroll
                workgroupBarrier();
                if is_own_turn {
                    coopStore(sums[column * ROW_FRAGMENTS + row], &finished[own_place], SIDE);
                }
                workgroupBarrier();
                if is_own_turn {
                    let corner = vec2(first_row + own_row + row * SIDE, own_column + column * SIDE);
                    store_fragment(job, corner, own_place, thread % width, width);
                }
            }
        }
    }
}

// Rows past the matrix repeat its last.
fn row_in_part(job: Job, row: u32) -> u32 {
    return first_tile_of(job) * TILE_ROWS + min(row, product.rows - 1u);
}

// A byte for each row follows the tiles.
fn row_exponent(row: u32) -> i32 {
    let word = weights[product.matrices * product.tiles * ROW_WORDS * LANES + row / 16u][row / 4u % 4u];
    return normalising_exponent(bits(word, 8u * (row % 4u), 8u));
}

// to_halves.wgsl leaves it after the column.
fn column_exponent(job: Job, column: u32) -> i32 {
    return bitcast<i32>(input_words[4u * (input_start_of(job, column) + 4u * CHUNKS)]);
}

fn share_for(job: Job, first_row: u32, stager: u32) -> Share {
    var share: Share;
    for (var load = 0u; load < ROW_LOADS; load++) { // unroll
        share.rows[load] = row_in_part(job, first_row + (load * STAGERS + stager) % ROWS);
        share.row_factors[load] = power_of_two(row_exponent(share.rows[load]));
    }
    for (var load = 0u; load < COLUMN_LOADS; load++) { // unroll
        share.column_starts[load] = input_start_of(job, (load * STAGERS + stager) / COLUMN_PIECES);
    }
    return share;
}

fn is_row_load(item: u32) -> bool {
    return ROW_LOADS * STAGERS == ROWS * DEPTH || item < ROWS * DEPTH;
}

// Loads past the end of k repeat its end.
fn load_step(share: Share, step: u32, stager: u32) -> Loaded {
    var loaded: Loaded;
    for (var load = 0u; load < ROW_LOADS; load++) { // unroll
        let item = load * STAGERS + stager;
        if is_row_load(item) {
            loaded.words[load] = load_row(share.rows[load], min(step * DEPTH + item / ROWS, CHUNKS - 1u));
        }
    }
    for (var load = 0u; load < COLUMN_LOADS; load++) { // unroll
        let piece = step * COLUMN_PIECES + (load * STAGERS + stager) % COLUMN_PIECES;
        loaded.pieces[load] = input_vectors[share.column_starts[load] + min(piece, 4u * CHUNKS - 1u)];
    }
    return loaded;
}

fn stage_step(share: Share, loaded: Loaded, step: u32, buffer: u32, stager: u32) {
    for (var load = 0u; load < ROW_LOADS; load++) { // unroll
        let item = load * STAGERS + stager;
        if is_row_load(item) {
            let chunk = step * DEPTH + item / ROWS;
            let factor = select(0.0, share.row_factors[load], CHUNKS % (BUFFERS * DEPTH) == 0u || chunk < CHUNKS);
            let decoded = decode(loaded.words[load], chunk);
            let at = item % ROWS * LINE + buffer * STEP_VECTORS + item / ROWS * 8u;
            for (var quad = 0u; quad < 8u; quad++) { // unroll
                row_lines[at + quad] = halves_of(decoded, quad, factor);
            }
        }
    }
    for (var load = 0u; load < COLUMN_LOADS; load++) { // unroll
        let item = load * STAGERS + stager;
        if COLUMN_LOADS * STAGERS == COLUMNS * COLUMN_PIECES || item < COLUMNS * COLUMN_PIECES {
            let at = item / COLUMN_PIECES * LINE + buffer * STEP_VECTORS + item % COLUMN_PIECES * 2u;
            column_lines[at] = bitcast<vec4<f16>>(loaded.pieces[load].xy);
            column_lines[at + 1u] = bitcast<vec4<f16>>(loaded.pieces[load].zw);
        }
    }
}

// `corner` is the fragment's first row and column. It lies at `place`, column by column.
fn store_fragment(job: Job, corner: vec2<u32>, place: u32, lane: u32, width: u32) {
    for (var element = lane * ROWS_PER_WORD; element < SIDE * SIDE; element += width * ROWS_PER_WORD) {
        let row = corner.x + element % SIDE;
        let column = corner.y + element / SIDE;
        var sums: vec4<f32>;
        for (var i = 0u; i < ROWS_PER_WORD; i++) { // unroll
            let exponent = row_exponent(row_in_part(job, row + i)) + column_exponent(job, column);
            sums[i] = times_power_of_two(finished[place + element + i], -exponent);
        }
        store(job, column, row, sums);
    }
}
