// A step of matmul/tiled in int8: how it lies in workgroup memory, and how a thread multiplies it.

// import lutquant-block/chunk_integers: Chunk, HAS_GAIN, HAS_OFFSETS, SCALE_PER_HALF
// import matmul/add_chunk: QuantizedX, add_chunk, load_quantized_x
// slot kernel: BLOCK_M, COLUMNS, ROW_VECTORS, STEP_CHUNKS, Sums, THREADS_M, W_CHUNKS, X_PIECES, line_of
// A piece of x is a chunk.
const PIECES = 1u;
alias Piece = QuantizedX;

// A chunk's *factors* are its scales, and then the offsets and the gain that its format has.
const SCALES = select(1u, 2u, SCALE_PER_HALF);
const FACTORS = select(SCALES, 2u * SCALES, HAS_OFFSETS) + select(0u, 1u, HAS_GAIN);

// By half or factor, chunk and line.
var<workgroup> w_codes: array<vec4<u32>, 2u * W_CHUNKS>;
var<workgroup> w_factors: array<f32, FACTORS * W_CHUNKS>;
// By half, column and chunk.
var<workgroup> x_codes: array<vec4<u32>, 2u * X_PIECES>;
var<workgroup> x_scales: array<f32, X_PIECES>;

fn load_piece(x_start: u32, chunk: u32, piece: u32) -> Piece {
    return load_quantized_x(x_start, chunk);
}

fn stage_piece(x: Piece, at: u32) {
    x_codes[at] = x.low;
    x_codes[X_PIECES + at] = x.high;
    x_scales[at] = x.scale;
}

fn stage_chunk(decoded: Chunk, chunk: u32, line: u32) {
    let at = chunk * BLOCK_M + line;
    let quads = decoded.quads;
    w_codes[at] = vec4(quads[0], quads[1], quads[2], quads[3]);
    w_codes[W_CHUNKS + at] = vec4(quads[4], quads[5], quads[6], quads[7]);
    for (var half = 0u; half < SCALES; half++) { // unroll
        w_factors[half * W_CHUNKS + at] = decoded.scales[half];
        if HAS_OFFSETS {
            w_factors[(SCALES + half) * W_CHUNKS + at] = decoded.offsets[half];
        }
    }
    if HAS_GAIN {
        w_factors[(FACTORS - 1u) * W_CHUNKS + at] = decoded.gain;
    }
}

fn staged_chunk(at: u32) -> Chunk {
    let low = w_codes[at];
    let high = w_codes[W_CHUNKS + at];
    let quads = array(low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w);
    var staged = Chunk(quads, halves_of_factor(0u, at), vec2(0.0), 1.0);
    if HAS_OFFSETS {
        staged.offsets = halves_of_factor(SCALES, at);
    }
    if HAS_GAIN {
        staged.gain = w_factors[(FACTORS - 1u) * W_CHUNKS + at];
    }
    return staged;
}

fn halves_of_factor(first: u32, at: u32) -> vec2<f32> {
    return vec2(w_factors[first * W_CHUNKS + at], w_factors[(first + SCALES - 1u) * W_CHUNKS + at]);
}

fn add_products(sums: ptr<function, Sums>, chunk: u32, first_vector: u32, first_column: u32) {
    for (var vector = 0u; vector < ROW_VECTORS; vector++) { // unroll
        var rows: array<Chunk, 4>;
        for (var row = 0u; row < 4u; row++) { // unroll
            rows[row] = staged_chunk(chunk * BLOCK_M + line_of(first_vector + THREADS_M * vector, row));
        }
        for (var column = 0u; column < COLUMNS; column++) { // unroll
            let at = (first_column + column) * STEP_CHUNKS + chunk;
            let x = QuantizedX(x_codes[at], x_codes[X_PIECES + at], x_scales[at]);
            (*sums)[column * ROW_VECTORS + vector] = add_chunk((*sums)[column * ROW_VECTORS + vector], rows, x);
        }
    }
}
