// Brings a step of cooperative.wgsl into workgroup memory. A thread decodes whole chunks of rows, and copies
// *pieces* of eight activations. Loads past the end of k repeat its end, and meet weights of zero.

// In vectors of four f16. The padding spreads lines over the memory banks.
const PADDING = 8u * DEPTH;
const LINE = PADDING + 2u;
const COLUMN_PIECES = 4u * DEPTH;

const_assert ROW_LOADS * THREADS >= ROWS * DEPTH && COLUMN_LOADS * THREADS >= COLUMNS * COLUMN_PIECES;

var<workgroup> row_lines: array<vec4<f16>, ROWS * LINE>;
var<workgroup> column_lines: array<vec4<f16>, COLUMNS * LINE>;

// What one thread brings in, at every step.
struct Share {
    rows: array<u32, ROW_LOADS>,
    row_factors: array<f32, ROW_LOADS>,
    column_starts: array<u32, COLUMN_LOADS>,
}

alias RowWords = array<Words, ROW_LOADS>;
alias Decoded = array<array<vec2<u32>, 8>, ROW_LOADS>;
alias Pieces = array<vec4<u32>, COLUMN_LOADS>;

fn share_for(job: Job, first_row: u32, thread: u32) -> Share {
    var share: Share;
    for (var load = 0u; load < ROW_LOADS; load++) { // unroll
        share.rows[load] = row_in_part(job, first_row + (load * THREADS + thread) % ROWS);
        share.row_factors[load] = power_of_two(row_exponent(share.rows[load]));
    }
    for (var load = 0u; load < COLUMN_LOADS; load++) { // unroll
        share.column_starts[load] = input_start_of(job, (load * THREADS + thread) / COLUMN_PIECES);
    }
    return share;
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

// Leaves the exponent that each row and column was scaled by in the padding of its line, for the results.
fn stage_exponents(job: Job, first_row: u32, thread: u32) {
    for (var row = thread; row < ROWS; row += THREADS) {
        row_lines[row * LINE + PADDING] = vec4(f16(row_exponent(row_in_part(job, first_row + row))));
    }
    for (var column = thread; column < COLUMNS; column += THREADS) {
        // to_halves.wgsl leaves it after the column.
        let exponent = bitcast<i32>(input_words[4u * (input_start_of(job, column) + 4u * CHUNKS)]);
        column_lines[column * LINE + PADDING] = vec4(f16(exponent));
    }
}

fn load_rows(share: Share, step: u32, thread: u32) -> RowWords {
    var words: RowWords;
    for (var load = 0u; load < ROW_LOADS; load++) { // unroll
        words[load] = load_row(share.rows[load], min(step * DEPTH + (load * THREADS + thread) / ROWS, CHUNKS - 1u));
    }
    return words;
}

fn load_columns(share: Share, step: u32, thread: u32) -> Pieces {
    var pieces: Pieces;
    for (var load = 0u; load < COLUMN_LOADS; load++) { // unroll
        let piece = step * COLUMN_PIECES + (load * THREADS + thread) % COLUMN_PIECES;
        pieces[load] = input_vectors[share.column_starts[load] + min(piece, 4u * CHUNKS - 1u)];
    }
    return pieces;
}

fn decode_rows(share: Share, words: RowWords, step: u32, thread: u32) -> Decoded {
    var decoded: Decoded;
    for (var load = 0u; load < ROW_LOADS; load++) { // unroll
        let item = load * THREADS + thread;
        if (load + 1u) * THREADS <= ROWS * DEPTH || item < ROWS * DEPTH {
            let chunk = step * DEPTH + item / ROWS;
            let factor = select(0.0, share.row_factors[load], CHUNKS % DEPTH == 0u || chunk < CHUNKS);
            let values = decode(words[load], min(chunk, CHUNKS - 1u));
            for (var quad = 0u; quad < 8u; quad++) { // unroll
                decoded[load][quad] = bitcast<vec2<u32>>(halves_of(values, quad, factor));
            }
        }
    }
    return decoded;
}

fn stage(decoded: Decoded, pieces: Pieces, thread: u32) {
    for (var load = 0u; load < ROW_LOADS; load++) { // unroll
        let item = load * THREADS + thread;
        if (load + 1u) * THREADS <= ROWS * DEPTH || item < ROWS * DEPTH {
            for (var quad = 0u; quad < 8u; quad++) { // unroll
                row_lines[item % ROWS * LINE + item / ROWS * 8u + quad] = bitcast<vec4<f16>>(decoded[load][quad]);
            }
        }
    }
    for (var load = 0u; load < COLUMN_LOADS; load++) { // unroll
        let item = load * THREADS + thread;
        if (load + 1u) * THREADS <= COLUMNS * COLUMN_PIECES || item < COLUMNS * COLUMN_PIECES {
            let at = item / COLUMN_PIECES * LINE + item % COLUMN_PIECES * 2u;
            column_lines[at] = bitcast<vec4<f16>>(pieces[load].xy);
            column_lines[at + 1u] = bitcast<vec4<f16>>(pieces[load].zw);
        }
    }
}
