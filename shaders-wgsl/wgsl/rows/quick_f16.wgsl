// `pack2x16float` is one instruction where `f16_bits` is a dozen, but WGSL leaves its rounding open.

// Asks the device about ties of normal and of subnormal numbers, what lies just past a tie, and overflow.
fn has_quick_word() -> bool {
    let packed = vec4(
        quick_word(opaque(vec2(0x1.002p0, 0x1.006p0))),
        quick_word(opaque(vec2(0x1.8p-24, 0x1.4p-23))),
        quick_word(opaque(vec2(0x1.002002p0, 0x1.000002p-25))),
        quick_word(opaque(vec2(65520.0, -1e9))),
    );
    return all(packed == vec4(0x3C023C00u, 0x00020002u, 0x00013C01u, 0xFC007C00u));
}

fn quick_word(values: vec2<f32>) -> u32 {
    return pack2x16float(values);
}
