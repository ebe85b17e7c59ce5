// A step of matmul/tiled in f32: how it lies in workgroup memory, and how a thread multiplies it.

// import matmul/add_quad: add_quad
// slot decoder (lutquant-block/chunk_integers or lutquant-block/chunk_floats): Chunk, weights_of
// slot kernel: BLOCK_M, COLUMNS, IS_UNROLLED, ROW_VECTORS, STEP_CHUNKS, Sums, THREADS_M, X_PIECES
// slot kernel: args, line_of, x_vectors
// A piece of x is a quad.
const PIECES = 8u;
alias Piece = vec4<u32>;

// By chunk, quad and line.
var<workgroup> staged_w: array<vec4<f32>, STEP_CHUNKS * 8u * BLOCK_M>;
// By column, chunk and quad.
var<workgroup> staged_x: array<vec4<f32>, X_PIECES>;

fn load_piece(x_start: u32, chunk: u32, quad: u32) -> Piece {
    return x_vectors[x_start + 8u * chunk + quad];
}

fn stage_piece(quad: Piece, at: u32) {
    staged_x[at] = bitcast<vec4<f32>>(quad);
}

fn stage_chunk(decoded: Chunk, chunk: u32, line: u32) {
    for (var quad = 0u; quad < 8u; quad++) { // unroll
        staged_w[(8u * chunk + quad) * BLOCK_M + line] = weights_of(decoded, quad);
    }
}

fn add_products(sums: ptr<function, Sums>, chunk: u32, first_vector: u32, first_column: u32) {
    for (var quad = 0u; quad < select(0u, 8u, IS_UNROLLED); quad++) { // unroll
        add_quads(sums, 8u * chunk + quad, first_vector, first_column);
    }
    if !IS_UNROLLED {
        // With a step that they know, compilers would load several quads ahead, for which few GPUs have registers.
        for (var quad = 8u * chunk; quad < 8u * chunk + 8u; quad += args.one) {
            add_quads(sums, quad, first_vector, first_column);
        }
    }
}

fn add_quads(sums: ptr<function, Sums>, quad: u32, first_vector: u32, first_column: u32) {
    var rows: array<mat4x4<f32>, ROW_VECTORS>;
    for (var vector = 0u; vector < ROW_VECTORS; vector++) { // unroll
        rows[vector] = four_rows(quad, first_vector + THREADS_M * vector);
    }
    for (var column = 0u; column < COLUMNS; column++) { // unroll
        let x = staged_x[(first_column + column) * STEP_CHUNKS * 8u + quad];
        for (var vector = 0u; vector < ROW_VECTORS; vector++) { // unroll
            (*sums)[column * ROW_VECTORS + vector] = add_quad((*sums)[column * ROW_VECTORS + vector], rows[vector], x);
        }
    }
}

fn four_rows(quad: u32, vector: u32) -> mat4x4<f32> {
    let start = quad * BLOCK_M;
    return transpose(mat4x4(
        staged_w[start + line_of(vector, 0u)], staged_w[start + line_of(vector, 1u)],
        staged_w[start + line_of(vector, 2u)], staged_w[start + line_of(vector, 3u)],
    ));
}
