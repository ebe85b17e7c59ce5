// How fast a recurrent layer forgets.

// import common/nan: keeping_nan
const EXACT_DECAY = true; // param: whether `decay_of` is as accurate as f32 near 1

// ln(1 + exp(v)) is max(v, 0) + ln(1 + e) with e = exp(-|v|). WGSL's `log` promises too little near 1, so ln(1 + e) is
// the series of 2 atanh(z), with z = e / (2 + e) <= 1/3.
fn softplus(v: f32) -> f32 {
    let e = exp(-min(abs(v), 110.0));
    let z = e / (2.0 + e);
    let zz = z * z;
    var series = 0.0;
    for (var term = 0u; term < 7u; term++) { // unroll
        series = series * zz + 2.0 / f32(13u - 2u * term);
    }
    return keeping_nan(v, max(v, 0.0)) + z * series;
}

// exp(dA). An error near 1 adds up over all the tokens that the state remembers, so there it is a Taylor series.
fn decay_of(dA: vec4<f32>) -> vec4<f32> {
    let far = exp(clamp(dA, vec4(-110.0), vec4(88.0)));
    if !EXACT_DECAY {
        return far;
    }
    let near = 1.0 + dA * (1.0 + dA * (1.0 / 2.0 + dA * (1.0 / 6.0 + dA * (1.0 / 24.0))));
    // A NaN takes the series, because `clamp` would lose it.
    return select(near, far, abs(dA) >= vec4(1.0 / 16.0));
}
