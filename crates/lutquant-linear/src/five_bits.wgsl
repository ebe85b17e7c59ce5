// import lutquant-block/decoder: Words

// Unsigned five-bit codes. Words 0 to 4 hold quads 0 to 4, and pieces of the other three in the 3 bits above each code.
fn five_bit_codes(words: Words) -> array<u32, 8> {
    var quads: array<u32, 8>;
    for (var quad = 0u; quad < 5u; quad++) { // unroll
        quads[quad] = words[quad] & 0x1F1F1F1Fu;
    }
    quads[5] = ((words[0] >> 3u) & 0x1C1C1C1Cu) | ((words[3] >> 5u) & 0x03030303u);
    quads[6] = ((words[1] >> 3u) & 0x1C1C1C1Cu) | ((words[4] >> 5u) & 0x03030303u);
    quads[7] = ((words[2] >> 3u) & 0x1C1C1C1Cu) | ((words[3] >> 6u) & 0x02020202u) | ((words[4] >> 7u) & 0x01010101u);
    return quads;
}
