// The types of an output's numbers, and rounding to the 16-bit ones: to nearest even. `pack2x16float` may round either
// way, and is undefined beyond f16's range.

const F32 = 0u;
const F16 = 1u;
const BF16 = 2u;

fn f16_bits(value: f32) -> u32 {
    let magnitude = bitcast<u32>(value) & 0x7FFFFFFFu;
    let normal = (magnitude - 0x38000000u + 0xFFFu + ((magnitude >> 13u) & 1u)) >> 13u;
    // Adding 0.5 leaves the mantissa counting in units of f16's smallest subnormal.
    let subnormal = bitcast<u32>(abs(value) + 0.5) - 0x3F000000u;
    let rounded = select(min(normal, 0x7C00u), subnormal, magnitude < 0x38800000u);
    return select(rounded, 0x7E00u, magnitude > 0x7F800000u) | ((bitcast<u32>(value) >> 16u) & 0x8000u);
}

fn bf16_bits(value: f32) -> u32 {
    let raw = bitcast<u32>(value);
    return select((raw + 0x7FFFu + ((raw >> 16u) & 1u)) >> 16u, 0x7FC0u, (raw & 0x7FFFFFFFu) > 0x7F800000u);
}
