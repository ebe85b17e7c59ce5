// Copies the rows of one segment of a *piece* into one segment of the tensor that joins it with others. Row r of each
// of the piece's matrices becomes row `offset + step * r`. lutquant-block's layout.rs describes the tiles.
//
// A workgroup takes one tile of the destination, and leaves its other rows as they are.

const THREADS = 128u; // param
const TILE_ROWS = 16u; // param

const_assert THREADS % TILE_ROWS == 0u;

// `rows` rows from `first_row` on, in `tiles` tiles, of each of `matrices` matrices.
struct Segment {
    first_matrix: u32,
    matrices: u32,
    first_row: u32,
    rows: u32,
    tiles: u32,
    padding: u32,
    more_padding: vec2<u32>,
}

struct JoinArgs {
    source: Segment,
    destination: Segment,
    // The first workgroup's.
    matrix: u32,
    tile: u32,
    offset: u32,
    step: u32,
    // The words that one row takes in its tile.
    row_words: u32,
    padding: u32,
}

@group(0) @binding(0) var<uniform> args: JoinArgs;
@group(0) @binding(1) var<storage, read> source: array<u32>;
@group(0) @binding(2) var<storage, read_write> destination: array<u32>;

const NO_ROW = 0xFFFFFFFFu;

@compute @workgroup_size(THREADS)
fn main(@builtin(local_invocation_index) thread: u32, @builtin(workgroup_id) group: vec3<u32>) {
    let matrix = args.matrix + group.y;
    let first_row = (args.tile + group.x) * TILE_ROWS;
    let row = first_row + thread % TILE_ROWS;
    let origin = origin_of(matrix, row);
    if origin != NO_ROW {
        let target_row = through_tiles(args.destination, matrix, row);
        for (var word = thread / TILE_ROWS; word < args.row_words; word += THREADS / TILE_ROWS) {
            destination[word_at(target_row, word)] = source[word_at(origin, word)];
        }
    }
    if thread < TILE_ROWS / 4u {
        copy_exponents(matrix, first_row + 4u * thread);
    }
}

// Counts a segment's row through all of its tiles.
fn through_tiles(segment: Segment, matrix: u32, row: u32) -> u32 {
    return (matrix - segment.first_matrix) * segment.tiles * TILE_ROWS + row;
}

// The source's row, through its tiles, that a row of the destination comes from.
fn origin_of(matrix: u32, row: u32) -> u32 {
    let joined_row = args.destination.first_row + row;
    let source_row = (joined_row - args.offset) / args.step - args.source.first_row;
    let is_of_piece = joined_row >= args.offset && (joined_row - args.offset) % args.step == 0u;
    return select(NO_ROW, through_tiles(args.source, matrix, source_row), is_of_piece && source_row < args.source.rows);
}

fn word_at(row: u32, word: u32) -> u32 {
    return (row / TILE_ROWS * args.row_words + word) * TILE_ROWS + row % TILE_ROWS;
}

// A byte for each row follows a segment's tiles.
fn exponents_at(segment: Segment, row: u32) -> u32 {
    return segment.matrices * segment.tiles * TILE_ROWS * args.row_words + row / 4u;
}

// Four rows share a word.
fn copy_exponents(matrix: u32, first_row: u32) {
    let at = exponents_at(args.destination, through_tiles(args.destination, matrix, first_row));
    var exponents = destination[at];
    for (var i = 0u; i < 4u; i++) { // unroll
        let origin = origin_of(matrix, first_row + i);
        if origin != NO_ROW {
            let exponent = extractBits(source[exponents_at(args.source, origin)], 8u * (origin % 4u), 8u);
            exponents = insertBits(exponents, exponent, 8u * i, 8u);
        }
    }
    destination[at] = exponents;
}
