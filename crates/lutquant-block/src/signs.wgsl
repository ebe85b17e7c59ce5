// Signs for codebooks that hold magnitudes. signs.rs describes the sign word.

// Quad number `quad` of a chunk, from its magnitudes. No magnitude is 0, so negating never carries between bytes.
fn with_signs(magnitudes: u32, signs: u32, quad: u32) -> u32 {
    let negative = (signs >> (quad / 2u + 4u * (quad % 2u))) & 0x01010101u;
    return (magnitudes ^ (negative * 0xFFu)) + negative;
}

struct ParitySigns {
    signs: u32,
    extra: u32,
}

// The nibbles of the true signs XOR to zero, so whatever remains is the extra bits.
fn split_extra(word: u32) -> ParitySigns {
    var folded = word ^ (word << 16u);
    folded ^= folded << 8u;
    folded ^= folded << 4u;
    return ParitySigns(word ^ (folded & 0xF0000000u), folded >> 28u);
}
