// import lutquant-block/decoder: Words

// Unsigned four-bit codes. Words 0 to 3 hold quads 0 to 3 in their low nibbles, and quads 4 to 7 in their high ones.
fn four_bit_codes(words: Words) -> array<u32, 8> {
    var quads: array<u32, 8>;
    for (var word = 0u; word < 4u; word++) { // unroll
        quads[word] = words[word] & 0x0F0F0F0Fu;
        quads[word + 4u] = (words[word] >> 4u) & 0x0F0F0F0Fu;
    }
    return quads;
}
