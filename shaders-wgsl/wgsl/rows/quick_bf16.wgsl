// As `bf16_bits` for every number and for the NaNs that arithmetic makes, in two thirds of the instructions.

fn has_quick_word() -> bool {
    return true;
}

fn quick_word(values: vec2<f32>) -> u32 {
    // Rounding a NaN of all ones up would carry into the sign.
    let raw = bitcast<vec2<u32>>(min(bitcast<vec2<i32>>(values), vec2(0x7FFF0000)));
    let rounded = raw + 0x7FFFu + ((raw >> vec2(16u)) & vec2(1u));
    return (rounded.x >> 16u) | (rounded.y & 0xFFFF0000u);
}
