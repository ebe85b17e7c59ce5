// The weights of a float format as f16, for matmul/gemm.

// import lutquant-block/chunk_floats: Chunk, weights_of
// import lutquant-block/decoder: Words

// Weights 0, 2, 1 and 3 of a quad, times `scale`. quantize_x/f16 gives activations the same order.
fn quad_as_f16(words: Words, chunk: Chunk, quad: u32, scale: f32) -> vec4<f16> {
    return vec4<f16>(weights_of(chunk, quad).xzyw * scale);
}
