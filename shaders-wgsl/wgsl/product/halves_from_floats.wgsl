// A quad of a chunk, times `factor`, as f16, in the order of to_halves.wgsl.
fn halves_of(chunk: Chunk, quad: u32, factor: f32) -> vec4<f16> {
    return vec4<f16>(weights_of(chunk, quad).xzyw * factor);
}
