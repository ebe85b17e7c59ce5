// As matmul/halves_by_bitcast, for a compiler that lacks that bitcast. The way through f32 changes no normal number.

fn as_halves(words: vec2<u32>) -> vec4<f16> {
    return vec4(vec2<f16>(unpack2x16float(words.x)), vec2<f16>(unpack2x16float(words.y)));
}

fn as_words(halves: vec4<f16>) -> vec2<u32> {
    return vec2(pack2x16float(vec2<f32>(halves.xy)), pack2x16float(vec2<f32>(halves.zw)));
}
