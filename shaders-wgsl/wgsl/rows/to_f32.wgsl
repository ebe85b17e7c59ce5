fn output_word(values: vec2<f32>) -> u32 {
    return bitcast<u32>(values.x);
}
