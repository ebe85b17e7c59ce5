// A chunk of 32 weights as plain floats.

struct Chunk {
    quads: array<vec4<f32>, 8>,
}

// Weights 4 * quad to 4 * quad + 3.
fn weights_of(chunk: Chunk, quad: u32) -> vec4<f32> {
    return chunk.quads[quad];
}
