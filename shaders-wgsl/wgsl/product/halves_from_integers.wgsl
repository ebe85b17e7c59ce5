// A quad of a chunk, times `factor`, as f16. A byte set into the mantissa of 1024 needs no conversion.
fn halves_of(chunk: Chunk, quad: u32, factor: f32) -> vec4<f16> {
    // In a register, unlike a second constant, this fuses with the mask into one instruction.
    let bias = 0x64806480u * product.one;
    // Bytes 0 and 2, then 1 and 3, which takes the fewest shifts. to_halves.wgsl orders activations to match.
    let pairs = ((vec2(chunk.quads[quad]) >> vec2(0u, 8u)) & vec2(0x00FF00FFu)) ^ vec2(bias);
    let integers = bitcast<vec4<f16>>(pairs) - 1152.0h;
    let scale = f16(chunk.scales[quad / 4u] * factor * chunk.gain);
    if HAS_OFFSETS {
        return fma(integers, vec4(scale), vec4(f16(chunk.offsets[quad / 4u] * factor)));
    }
    return integers * scale;
}
