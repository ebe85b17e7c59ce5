// Brings a step of cooperative.wgsl into workgroup memory. A thread decodes whole chunks of rows, and copies
// *pieces* of eight activations. Loads past the end of k repeat its end, and meet weights of zero.

// A *line* holds a step of a row or a column, in vectors of four f16. Every SIDE-th line lies in the same *strip*,
// so that padding only the strips spreads a fragment's lines over the memory banks.
const LINE = 8u * DEPTH;
const STRIP = (ROWS + COLUMNS) / SIDE * LINE + 2u;
const COLUMN_PIECES = 4u * DEPTH;

const_assert ROW_LOADS * THREADS >= ROWS * DEPTH && COLUMN_LOADS * THREADS >= COLUMNS * COLUMN_PIECES;
const_assert countOneBits(THREADS) == 1u && THREADS % COLUMN_PIECES == 0u;

// The rows, then the columns.
var<workgroup> lines: array<vec4<f16>, SIDE * STRIP>;

// What one thread brings in, at every step.
struct Share {
    rows: array<u32, ROW_LOADS>,
    row_factors: array<f32, ROW_LOADS>,
    column_starts: array<u32, COLUMN_LOADS>,
}

alias RowWords = array<Words, ROW_LOADS>;
alias Halves = array<array<vec2<u32>, 8>, ROW_LOADS>;
alias Pieces = array<vec4<u32>, COLUMN_LOADS>;

fn line_start(line: u32) -> u32 {
    return line % SIDE * STRIP + line / SIDE * LINE;
}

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
    return even_normalising_exponent(bits(word, 8u * (row % 4u), 8u));
}

// A step may have fewer chunks than the workgroup has threads.
fn has_chunk(load: u32, thread: u32) -> bool {
    return (load + 1u) * THREADS <= ROWS * DEPTH || load * THREADS + thread < ROWS * DEPTH;
}

fn chunk_of(step: u32, load: u32, thread: u32) -> u32 {
    return step * DEPTH + (load * THREADS + thread) / ROWS;
}

fn load_rows(share: Share, step: u32, thread: u32) -> RowWords {
    var words: RowWords;
    for (var load = 0u; load < ROW_LOADS; load++) { // unroll
        words[load] = load_row(share.rows[load], min(chunk_of(step, load, thread), CHUNKS - 1u));
    }
    return words;
}

fn load_columns(share: Share, step: u32, thread: u32) -> Pieces {
    var pieces: Pieces;
    for (var load = 0u; load < COLUMN_LOADS; load++) { // unroll
        let piece = step * COLUMN_PIECES + thread % COLUMN_PIECES;
        pieces[load] = input_vectors[share.column_starts[load] + min(piece, 4u * CHUNKS - 1u)];
    }
    return pieces;
}

fn decode_rows(share: Share, words: RowWords, step: u32, thread: u32) -> Halves {
    var halves: Halves;
    for (var load = 0u; load < ROW_LOADS; load++) { // unroll
        if has_chunk(load, thread) {
            let chunk = chunk_of(step, load, thread);
            let factor = select(0.0, share.row_factors[load], CHUNKS % DEPTH == 0u || chunk < CHUNKS);
            let values = decode(words[load], min(chunk, CHUNKS - 1u));
            for (var quad = 0u; quad < 8u; quad++) { // unroll
                halves[load][quad] = bitcast<vec2<u32>>(halves_of(values, quad, factor));
            }
        }
    }
    return halves;
}

fn stage_rows(halves: Halves, thread: u32) {
    for (var load = 0u; load < ROW_LOADS; load++) { // unroll
        let item = load * THREADS + thread;
        if has_chunk(load, thread) {
            let at = line_start(item % ROWS) + 8u * (item / ROWS);
            for (var quad = 0u; quad < 8u; quad++) { // unroll
                lines[at + quad] = bitcast<vec4<f16>>(halves[load][quad]);
            }
        }
    }
}

fn stage_columns(pieces: Pieces, thread: u32) {
    // The counts are powers of two, so a thread's pieces lie at constant distances.
    let first = line_start(thread / COLUMN_PIECES) + 2u * (thread % COLUMN_PIECES);
    for (var load = 0u; load < COLUMN_LOADS; load++) { // unroll
        let item = load * THREADS + thread;
        if (load + 1u) * THREADS <= COLUMNS * COLUMN_PIECES || item < COLUMNS * COLUMN_PIECES {
            let at = first + line_start(ROWS + load * THREADS / COLUMN_PIECES);
            lines[at] = bitcast<vec4<f16>>(pieces[load].xy);
            lines[at + 1u] = bitcast<vec4<f16>>(pieces[load].zw);
        }
    }
}
