// The first or the second two of four values, which make one word of 16-bit floats.
fn pair_of(quad: vec4<f32>, pair: u32) -> vec2<f32> {
    return select(quad.xy, quad.zw, pair == 1u);
}
