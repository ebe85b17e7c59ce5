// import common/nan: keeping_nan

// `exp` sees no positive number, so it cannot overflow.
fn sigmoid(value: f32) -> f32 {
    let decay = exp(keeping_nan(value, -min(abs(value), 110.0)));
    return select(decay, 1.0, value >= 0.0) / (1.0 + decay);
}

fn silu(value: f32) -> f32 {
    return value * sigmoid(value);
}
