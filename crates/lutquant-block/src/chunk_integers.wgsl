// A chunk of 32 weights as small integers: weight = (integer * scale + offset) * gain.

const SCALE_PER_HALF = false; // param: if not, both scales are the same, and so are both offsets
const HAS_OFFSETS = false; // param
const HAS_GAIN = false; // param

struct Chunk {
    // A *quad* is four consecutive weights, here as int8.
    quads: array<u32, 8>,
    // For the first and the last 16 weights. A scale is not subnormal, which may be flushed to zero, and is at most
    // 2^100, so that it can multiply a dot product of int8.
    scales: vec2<f32>,
    offsets: vec2<f32>,
    // 1, unless HAS_GAIN. It is the second factor of a scale beyond that range.
    gain: f32,
}

fn scaled(quads: array<u32, 8>, scales: vec2<f32>) -> Chunk {
    return Chunk(quads, scales, vec2(0.0), 1.0);
}

// Four int8 as floats. Setting a byte into the mantissa of 2^23 is faster than an integer conversion.
fn widened(quad: u32) -> vec4<f32> {
    let bytes = (vec4(quad ^ 0x80808080u) >> vec4(0u, 8u, 16u, 24u)) & vec4(0xFFu);
    return bitcast<vec4<f32>>(bytes | vec4(0x4B000000u)) - 8388736.0;
}

// Weights 4 * quad to 4 * quad + 3, exactly as the CPU reference gives them.
fn weights_of(chunk: Chunk, quad: u32) -> vec4<f32> {
    let product = widened(chunk.quads[quad]) * chunk.scales[quad / 4u];
    if HAS_OFFSETS {
        return product + chunk.offsets[quad / 4u];
    }
    return select(product, product * chunk.gain, HAS_GAIN);
}
