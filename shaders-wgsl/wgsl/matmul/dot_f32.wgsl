// The dot products of matmul/gemv in f32. Activations are read from storage as they are needed, and never staged.

// import matmul/norm: Squares
// import matmul/quad_dots: add_quad_dots
// slot decoder (lutquant-block/chunk_integers or lutquant-block/chunk_floats): Chunk
// slot kernel: IS_LEAN, Sums, TILES, VECTORS, XStarts, args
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
        // This always holds, but a compiler does not move loads up across it.
        if !IS_LEAN || quad < 8u * args.one {
            add_quad_dots(sums, squares, rows, quad, x_starts, 8u * chunk);
        }
    }
}
