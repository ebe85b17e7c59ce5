// Products of int8 weights and int8 activations, four to an instruction.

// A chunk of one column.
struct Rounded {
    low: vec4<u32>,
    high: vec4<u32>,
    step: f32,
}

fn add_products(sums: ptr<function, Sums>, rows: array<Chunk, 4>, starts: Starts, chunk: u32) {
    for (var column = 0u; column < COLUMNS; column++) { // unroll
        let x = load_rounded(starts[column], column, chunk);
        let before = (*sums)[column];
        (*sums)[column] = vec4(
            add_chunk(before.x, rows[0], x), add_chunk(before.y, rows[1], x),
            add_chunk(before.z, rows[2], x), add_chunk(before.w, rows[3], x),
        );
    }
}

fn add_chunk(sum: f32, chunk: Chunk, x: Rounded) -> f32 {
    let low = dot_16(vec4(chunk.quads[0], chunk.quads[1], chunk.quads[2], chunk.quads[3]), x.low, 0);
    let high = dot_16(vec4(chunk.quads[4], chunk.quads[5], chunk.quads[6], chunk.quads[7]), x.high, select(low, 0, SCALE_PER_HALF));
    var total = sum;
    if HAS_OFFSETS {
        const ONES = vec4(0x01010101u);
        let low_sum = dot_16(ONES, x.low, 0);
        let high_sum = dot_16(ONES, x.high, select(low_sum, 0, SCALE_PER_HALF));
        total = add_halves(total, vec2(f32(low_sum), f32(high_sum)) * x.step, chunk.offsets);
    }
    return add_halves(total, vec2(f32(low), f32(high)) * x.step * chunk.gain, chunk.scales);
}

// With one scale, the second of `halves` already holds both.
fn add_halves(sum: f32, halves: vec2<f32>, factors: vec2<f32>) -> f32 {
    let with_high = fma(halves.y, factors.y, sum);
    return select(with_high, fma(halves.x, factors.x, with_high), SCALE_PER_HALF);
}

fn dot_16(a: vec4<u32>, b: vec4<u32>, sum: i32) -> i32 {
    return sum + dot4I8Packed(a.x, b.x) + dot4I8Packed(a.y, b.y) + dot4I8Packed(a.z, b.z) + dot4I8Packed(a.w, b.w);
}
