// Reads repacked weights. lutquant-block's layout.rs describes them.

// Nothing writes them. But compilers put off a load from read-only storage until its use, even across a barrier,
// and these loads are meant to be in flight meanwhile.
@group(0) @binding(1) var<storage, read_write> weights: array<vec4<u32>>;

// A vector holds one word of four rows, so a tile is this many vectors wide.
const LANES = TILE_ROWS / 4u;

alias FourRows = array<vec4<u32>, WORDS>;

fn load_four_rows(tile: u32, lane: u32, chunk: u32) -> FourRows {
    var words: FourRows;
    for (var word = 0u; word < WORDS; word++) { // unroll
        words[word] = weights[(tile * ROW_WORDS + PLANE_STARTS[word] + chunk / SPANS[word]) * LANES + lane];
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
    let first = row / TILE_ROWS * ROW_WORDS * LANES + row % TILE_ROWS / 4u;
    var words: Words;
    for (var word = 0u; word < WORDS; word++) { // unroll
        words[word] = weights[first + (PLANE_STARTS[word] + chunk / SPANS[word]) * LANES][row % 4u];
    }
    return words;
}
