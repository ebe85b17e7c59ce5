// Where `output_word` is as quick as it gets.

fn has_quick_word() -> bool {
    return true;
}

fn quick_word(values: vec2<f32>) -> u32 {
    return output_word(values);
}
