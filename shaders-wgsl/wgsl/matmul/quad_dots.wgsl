// The products of matmul/gemv in f32, a quad at a time.

// import common/weights: load_as_first_pair
// import matmul/add_quad: add_quad
// import matmul/norm: HAS_NORM, Squares
// slot decoder (lutquant-block/chunk_integers or lutquant-block/chunk_floats): Chunk, weights_of
// slot kernel: BLOCK_N, Sums, XStarts, args, decode_four, gains, x_vectors

// Adds the products of a quad of four rows with every column. `first` is the place of quad 0 in a column. The
// constant `quad` is added to x's index last, which NVIDIA's compiler makes faster code of.
fn add_quad_dots(
    sums: ptr<function, Sums>, squares: ptr<function, Squares>, rows: array<Chunk, 4>, quad: u32,
    x_starts: XStarts, first: u32,
) {
    let four = transpose(mat4x4(
        weights_of(rows[0], quad), weights_of(rows[1], quad), weights_of(rows[2], quad), weights_of(rows[3], quad),
    ));
    for (var column = 0u; column < BLOCK_N; column++) { // unroll
        var x = bitcast<vec4<f32>>(x_vectors[x_starts[column] + first + quad]);
        if HAS_NORM {
            (*squares)[column] += dot(x, x);
            x *= gains[first + quad];
        }
        (*sums)[column] = add_quad((*sums)[column], four, x);
    }
}

// Loads and multiplies a chunk of floats by pairs of quads. All of it would take 128 registers.
fn add_dots_by_pairs(
    sums: ptr<function, Sums>, squares: ptr<function, Squares>, tile: u32, vector: u32, x_starts: XStarts, chunk: u32,
) {
    for (var pair = 0u; pair < 4u; pair += args.one) {
        let rows = decode_four(load_as_first_pair(tile, vector, chunk, pair), chunk);
        for (var quad = 0u; quad < 2u; quad++) { // unroll
            add_quad_dots(sums, squares, rows, quad, x_starts, 8u * chunk + 2u * pair);
        }
    }
}
