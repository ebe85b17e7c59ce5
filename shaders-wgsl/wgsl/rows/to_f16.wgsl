fn stage_chunk(values: Values, row: u32, slot: u32) {
    if MAY_PACK && packs_exactly() {
        for (var word = 0u; word < CHUNK_WORDS; word++) { // unroll
            stage_word(pack2x16float(pair_of(values[word / 2u], word % 2u)), row, slot, word);
        }
        return;
    }
    for (var word = 0u; word < CHUNK_WORDS; word++) { // unroll
        let pair = pair_of(values[word / 2u], word % 2u);
        stage_word(f16_bits(pair.x) | (f16_bits(pair.y) << 16u), row, slot, word);
    }
}

// WGSL leaves the rounding of `pack2x16float` open, but it is one instruction where `f16_bits` is a dozen. So ask the
// device: about ties of normal and of subnormal numbers, what lies just past a tie, and overflow.
fn packs_exactly() -> bool {
    let ties = opaque(vec4(0x1.002p0, 0x1.006p0, 0x1.8p-24, 0x1.4p-23));
    let others = opaque(vec4(0x1.002002p0, 0x1.000002p-25, 65520.0, -1e9));
    let packed = vec4(pack2x16float(ties.xy), pack2x16float(ties.zw), pack2x16float(others.xy), pack2x16float(others.zw));
    return all(packed == vec4(0x3C023C00u, 0x00020002u, 0x00013C01u, 0xFC007C00u));
}
