// Rounds activations to int8, with one scale for each chunk of 32.

// The largest magnitude, as bits. These order as the numbers do, and a NaN wins, so it reaches the output.
fn largest_of(values: vec4<f32>) -> u32 {
    let magnitudes = bitcast<vec4<u32>>(values) & vec4(0x7FFFFFFFu);
    return max(max(magnitudes.x, magnitudes.y), max(magnitudes.z, magnitudes.w));
}

// The floor keeps the scale and its inverse normal numbers.
fn int8_scale_for(largest: u32) -> f32 {
    return bitcast<f32>(max(largest, 0x04000000u)) * (1.0 / 127.0);
}

// Adding 1.5 * 2^23 rounds to nearest and leaves the code in the low byte, faster than a conversion.
fn quantized(values: vec4<f32>, scale: f32) -> u32 {
    let codes = bitcast<vec4<u32>>(fma(values, vec4(1.0 / scale), vec4(12582912.0))) & vec4(0xFFu);
    return codes.x | (codes.y << 8u) | (codes.z << 16u) | (codes.w << 24u);
}
