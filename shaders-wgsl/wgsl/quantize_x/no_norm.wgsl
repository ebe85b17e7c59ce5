// Stands in for quantize_x/norm where there is no norm. Code that is merely switched off can still cost time.

// import quantize_x/source: Quads

fn normalised(held: Quads, column: u32, first: u32, thread: u32) -> Quads {
    return held;
}

fn with_gains(quads: Quads, first: u32) -> Quads {
    return quads;
}

fn squares_of(quads: Quads, first: u32) -> f32 {
    return 0.0;
}

fn inverse_rms(squares: f32, thread: u32) -> f32 {
    return 1.0;
}

fn times(values: vec4<f32>, factor: f32) -> vec4<f32> {
    return values;
}
