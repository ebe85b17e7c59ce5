// E2M1 codes as f16, for the kernels on cooperative matrices. Their operands keep workgroup memory busy, so this takes
// arithmetic in place of the table, which saves about 8% on an H100.

// import common/opaque: opaque
// import lutquant-block/chunk_integers: Chunk
// import lutquant-block/decoder: Words
// slot halves (matmul/halves_by_bitcast or matmul/halves_by_packing): as_halves, as_words
// slot kernel: args

// Weights 0, 2, 1 and 3 of a quad, times `scale`, as in matmul/integers_to_f16.
fn quad_as_f16(words: Words, chunk: Chunk, quad: u32, scale: f32) -> vec4<f16> {
    let codes = words[quad / 2u] >> (16u * (quad % 2u));
    let byte_in_each_half = vec2((codes & 0xFFu) | ((codes & 0xFF00u) << 8u));
    // A code's three low bits, set into the f16 2, give four times its magnitude. The exceptions are E2M1's subnormals,
    // which give 2 and 3 for 0 and 2. `args.one` lets the mask and the XOR fuse into one instruction.
    let as_normal = as_halves(((byte_in_each_half << vec2(9u, 5u)) & vec2(0x0E000E00u)) ^ vec2(0x40004000u * args.one));
    let magnitudes = as_words(min(as_normal, fma(as_normal, vec4(2.0h), vec4(-4.0h))));
    let signs = (byte_in_each_half << vec2(12u, 8u)) & vec2(0x80008000u);
    // Applying the later factors first would flush MXFP4's least scales.
    let normalised = opaque(chunk.scales[quad / 4u] * scale);
    // The chunk's scales are for the table's levels, which are twice the values.
    return as_halves(magnitudes ^ signs) * f16(normalised * chunk.gain * 0.5);
}
