// The weights of a quantized format as f16, for matmul/gemm and matmul/skinny.

// import lutquant-block/chunk_integers: Chunk, HAS_OFFSETS
// import lutquant-block/decoder: Words
// slot halves (matmul/halves_by_bitcast or matmul/halves_by_packing): as_halves
// slot kernel: args

// Weights 0, 2, 1 and 3 of a quad, times `scale`. That order takes the fewest shifts, and quantize_x/f16 gives
// activations the same.
fn quad_as_f16(words: Words, chunk: Chunk, quad: u32, scale: f32) -> vec4<f16> {
    // An int8 XORed into the f16 1152 gives 1152 plus its value, with no conversion. `args.one` puts that pattern in a
    // register, so that the mask and the XOR fuse into one instruction.
    let both_1152 = 0x64806480u * args.one;
    let pairs = ((vec2(chunk.quads[quad]) >> vec2(0u, 8u)) & vec2(0x00FF00FFu)) ^ vec2(both_1152);
    let integers = as_halves(pairs) - 1152.0h;
    let factor = f16(chunk.scales[quad / 4u] * scale * chunk.gain);
    if HAS_OFFSETS {
        return fma(integers, vec4(factor), vec4(f16(chunk.offsets[quad / 4u] * scale)));
    }
    return integers * factor;
}
