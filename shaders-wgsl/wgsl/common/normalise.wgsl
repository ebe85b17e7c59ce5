// Scaling by powers of two, which brings an operand into f16's range without rounding it.

// 2^exponent, for exponents of normal numbers.
fn power_of_two(exponent: i32) -> f32 {
    return bitcast<f32>(u32(exponent + 127) << 23u);
}

// The exponent to scale by, so that numbers up to the biased exponent `largest` stay below 2^15.
fn normalising_exponent(largest: u32) -> i32 {
    return min(141 - i32(largest), 126);
}

// As above, rounded down to even, so that the factor's square root is a power of two as well.
fn even_normalising_exponent(largest: u32) -> i32 {
    return normalising_exponent(largest) & ~1;
}
