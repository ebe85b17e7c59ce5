// Widens f16 exactly. WGSL lets `unpack2x16float` flush subnormals, and in ordinary IQ4_XS files most scales are.

// The f16 number in the low half of `word`.
fn low_half(word: u32) -> f32 {
    // The mantissa of 0.5 counts in units of f16's smallest subnormal.
    let magnitude = bitcast<f32>(0x3F000000u | (word & 0x3FFu)) - 0.5;
    let subnormal = bitcast<f32>(bitcast<u32>(magnitude) | ((word << 16u) & 0x80000000u));
    return select(unpack2x16float(word).x, subnormal, (word & 0x7C00u) == 0u);
}

fn both_halves(word: u32) -> vec2<f32> {
    return vec2(low_half(word), low_half(word >> 16u));
}
