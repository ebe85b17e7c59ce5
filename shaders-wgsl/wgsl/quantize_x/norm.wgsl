// The RMS norm of a column, for the passes that convert activations: x * gains / sqrt(mean(x²) + epsilon).

// import common/opaque: opaque
// import common/team_sum: team_sum
// import quantize_x/source: HELD_QUADS, Quads, load_quads
// slot kernel: QUADS, THREADS, args, gains

// Normalises the quads that a thread has loaded from `first` on. The workgroup reads the rest of the column too.
fn normalised(held: Quads, column: u32, first: u32, thread: u32) -> Quads {
    var quads = with_gains(held, first);
    var squares = squares_of(held, first);
    for (var other = thread; other < 8u * args.chunks; other += HELD_QUADS) {
        if other != first {
            squares += squares_of(load_quads(column, other), other);
        }
    }
    let factor = inverse_rms(squares, thread);
    for (var i = 0u; i < QUADS; i++) { // unroll
        quads[i] = times(quads[i], factor);
    }
    return quads;
}

fn with_gains(quads: Quads, first: u32) -> Quads {
    var gained: Quads;
    for (var i = 0u; i < QUADS; i++) { // unroll
        gained[i] = quads[i] * gains[min(first + i * THREADS, 8u * args.chunks - 1u)];
    }
    return gained;
}

fn squares_of(quads: Quads, first: u32) -> f32 {
    var squares = 0.0;
    for (var i = 0u; i < QUADS; i++) { // unroll
        squares += select(0.0, dot(quads[i], quads[i]), first + i * THREADS < 8u * args.chunks);
    }
    return squares;
}

// From each thread's share of the squares.
fn inverse_rms(squares: f32, thread: u32) -> f32 {
    return inverseSqrt(team_sum(squares, thread) / f32(max(args.source_length, 1u)) + args.epsilon);
}

// Joining this factor to the next could leave f32's range.
fn times(values: vec4<f32>, factor: f32) -> vec4<f32> {
    let products = values * factor;
    return vec4(opaque(products.x), opaque(products.y), opaque(products.z), opaque(products.w));
}
