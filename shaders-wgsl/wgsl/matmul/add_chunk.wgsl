// The arithmetic of the int8 matmuls, four products to an instruction.

// import common/weights: CHUNKS
// import lutquant-block/chunk_integers: Chunk, HAS_OFFSETS, SCALE_PER_HALF
// slot kernel: x_vectors
const NEEDS_FUSED_FMA = false; // param: whether to rely on fma rounding only once, which WGSL does not promise

// 1.5 * 2^23, and its bits. A dot that starts from those is a float already, and subtracting is faster than converting.
const BIAS = 12582912.0;
const BIAS_BITS = 0x4B400000i;

// A chunk of one column.
struct QuantizedX {
    low: vec4<u32>,
    high: vec4<u32>,
    scale: f32,
}

// As quantize_x/int8 left it.
fn load_quantized_x(x_start: u32, chunk: u32) -> QuantizedX {
    let scale = x_vectors[x_start + 2u * CHUNKS + chunk / 4u][chunk % 4u];
    return QuantizedX(x_vectors[x_start + chunk], x_vectors[x_start + CHUNKS + chunk], bitcast<f32>(scale));
}

// Adds the products of a chunk of x with four rows.
fn add_chunk(sums: vec4<f32>, rows: array<Chunk, 4>, x: QuantizedX) -> vec4<f32> {
    return vec4(
        add_row(sums.x, rows[0], x), add_row(sums.y, rows[1], x), add_row(sums.z, rows[2], x), add_row(sums.w, rows[3], x),
    );
}

// With one scale for the chunk, the second half's dot starts from the first's, and so holds both.
fn add_row(sum: f32, chunk: Chunk, x: QuantizedX) -> f32 {
    let quads = chunk.quads;
    let low = dot_16(vec4(quads[0], quads[1], quads[2], quads[3]), x.low, BIAS_BITS);
    let high = dot_16(vec4(quads[4], quads[5], quads[6], quads[7]), x.high, select(low, BIAS_BITS, SCALE_PER_HALF));
    var halves = scaled_dots(bitcast<vec2<f32>>(vec2(low, high)), chunk.scales);
    if HAS_OFFSETS {
        const ONES = vec4(0x01010101u);
        let low_sum = dot_16(ONES, x.low, 0);
        let high_sum = dot_16(ONES, x.high, select(low_sum, 0, SCALE_PER_HALF));
        halves = fma(vec2(f32(low_sum), f32(high_sum)), chunk.offsets, halves);
    }
    // The scale of x comes last. It may lie anywhere in f32's range, so any earlier product with it could overflow.
    return fma(select(halves.y, halves.x + halves.y, SCALE_PER_HALF), x.scale * chunk.gain, sum);
}

fn scaled_dots(biased: vec2<f32>, scales: vec2<f32>) -> vec2<f32> {
    if NEEDS_FUSED_FMA {
        // All columns share the last product, which is exact, as no format's scales have more than 22 bits.
        return fma(biased, scales, -BIAS * scales);
    }
    return (biased - BIAS) * scales;
}

// Of the orders tried, NVIDIA's compiler schedules this one best.
fn dot_16(a: vec4<u32>, b: vec4<u32>, sum: i32) -> i32 {
    return dot4I8Packed(a.w, b.w) + (dot4I8Packed(a.z, b.z) + (dot4I8Packed(a.y, b.y) + (sum + dot4I8Packed(a.x, b.x))));
}
