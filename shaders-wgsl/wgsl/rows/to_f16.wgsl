fn output_word(values: vec2<f32>) -> u32 {
    return f16_bits(values.x) | (f16_bits(values.y) << 16u);
}
