// Powers of two that bring a row or a column into f16's range, and its sums back.

// 2^exponent, for exponents of normal numbers.
fn power_of_two(exponent: i32) -> f32 {
    return bitcast<f32>(u32(exponent + 127) << 23u);
}

// The exponent to scale by, so that numbers up to the biased exponent `largest` stay below 2^15.
fn normalising_exponent(largest: u32) -> i32 {
    return min(141 - i32(largest), 126);
}

// Two steps, because the exponent may lie beyond f32's range while the result does not.
fn times_power_of_two(value: f32, exponent: i32) -> f32 {
    let first = exponent >> 1u;
    return value * power_of_two(first) * power_of_two(exponent - first);
}
