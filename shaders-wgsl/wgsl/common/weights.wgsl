// Reads repacked weights. lutquant-block's layout.rs describes their tiles and planes.
//
// Kernels bind `weights` as writable, though nothing writes them. Compilers put off a load from read-only storage
// until its first use, even across a barrier, and these loads are meant to be in flight meanwhile.

// import common/tile: TILE_ROWS
// import lutquant-block/decoder: WORDS, Words
// slot kernel: weights
const CHUNKS = 1u; // param: the chunks of 32 weights in a row
const ROW_WORDS = 1u; // param: the words that one row takes in its tile
const SPANS = array(1u); // param: for each word of a chunk, how many chunks share it
const PLANE_STARTS = array(0u); // param: for each word of a chunk, where its plane starts among a row's words
// A vector holds one word of four rows, so a tile is this many vectors wide.
const TILE_VECTORS = TILE_ROWS / 4u;

alias FourRows = array<vec4<u32>, WORDS>;

// One chunk of the rows from 4 * vector on.
fn load_four_rows(tile: u32, vector: u32, chunk: u32) -> FourRows {
    var words: FourRows;
    for (var word = 0u; word < WORDS; word++) { // unroll
        words[word] = weights[(tile * ROW_WORDS + PLANE_STARTS[word] + chunk / SPANS[word]) * TILE_VECTORS + vector];
    }
    return words;
}

// For a format of floats, whose words are in the order of its weights: a chunk that starts with this pair of quads, and
// goes on with zeros.
fn load_as_first_pair(tile: u32, vector: u32, chunk: u32, pair: u32) -> FourRows {
    var words: FourRows;
    for (var word = 0u; word < WORDS / 4u; word++) { // unroll
        words[word] = weights[(tile * ROW_WORDS + (pair * (WORDS / 4u) + word) * CHUNKS + chunk) * TILE_VECTORS + vector];
    }
    return words;
}

fn one_of_four(four: FourRows, row: u32) -> Words {
    var words: Words;
    for (var word = 0u; word < WORDS; word++) { // unroll
        words[word] = four[word][row];
    }
    return words;
}

// `row` counts through all tiles.
fn load_row(row: u32, chunk: u32) -> Words {
    let first = row / TILE_ROWS * ROW_WORDS * TILE_VECTORS + row % TILE_ROWS / 4u;
    var words: Words;
    for (var word = 0u; word < WORDS; word++) { // unroll
        words[word] = weights[first + (PLANE_STARTS[word] + chunk / SPANS[word]) * TILE_VECTORS][row % 4u];
    }
    return words;
}

// The biased exponent of a bound on the row's weights. A byte for each row follows the last of `tiles` tiles.
fn load_row_exponent(row: u32, tiles: u32) -> u32 {
    let word = weights[tiles * ROW_WORDS * TILE_VECTORS + row / 16u][row / 4u % 4u];
    return extractBits(word, 8u * (row % 4u), 8u);
}
