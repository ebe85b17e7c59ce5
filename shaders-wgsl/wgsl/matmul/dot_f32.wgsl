// The dot products of matmul/gemv in f32. Activations are read from storage as they are needed, and never staged.

// import matmul/norm: HAS_NORM, Squares
// slot decoder (lutquant-block/chunk_integers or lutquant-block/chunk_floats): Chunk, weights_of
// slot kernel: BLOCK_N, Sums, TILES, VECTORS, XStarts, gains, x_vectors
const X_SCRATCH_WORDS = 0u;
// The threads that read the same activations, and so all add up their squares.
const SQUARE_COPIES = TILES * VECTORS;

fn load_x(x_starts: XStarts, thread: u32) -> u32 {
    return 0u;
}

fn trace_of_x(loaded: u32) -> u32 {
    return 0u;
}

fn stage_x(loaded: u32, thread: u32) -> Squares {
    return Squares();
}

// Adds the products of one chunk of four rows with every column.
fn add_dots(
    sums: ptr<function, Sums>, squares: ptr<function, Squares>, rows: array<Chunk, 4>, x_starts: XStarts, chunk: u32,
) {
    for (var quad = 0u; quad < 8u; quad++) { // unroll
        let four = transpose(mat4x4(
            weights_of(rows[0], quad), weights_of(rows[1], quad), weights_of(rows[2], quad), weights_of(rows[3], quad),
        ));
        for (var column = 0u; column < BLOCK_N; column++) { // unroll
            var x = bitcast<vec4<f32>>(x_vectors[x_starts[column] + 8u * chunk + quad]);
            if HAS_NORM {
                (*squares)[column] += dot(x, x);
                x *= gains[8u * chunk + quad];
            }
            (*sums)[column] = add_quad((*sums)[column], four, x);
        }
    }
}

fn add_quad(sums: vec4<f32>, four: mat4x4<f32>, x: vec4<f32>) -> vec4<f32> {
    return fma(four[3], x.wwww, fma(four[2], x.zzzz, fma(four[1], x.yyyy, fma(four[0], x.xxxx, sums))));
}
