// Four f16 numbers, from two words and back.

fn as_halves(words: vec2<u32>) -> vec4<f16> {
    return bitcast<vec4<f16>>(words);
}

fn as_words(halves: vec4<f16>) -> vec2<u32> {
    return bitcast<vec2<u32>>(halves);
}
