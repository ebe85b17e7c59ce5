// TQ1_0. Each byte of a quad takes its trits from two fractions, whose leading digits in base 3 they are.
// Word 0: fractions of 8 bits, for quads 0 to 4. Word 1, a nibble of each byte: the top 4 bits of fractions of 5, for
// quads 5 to 7. Word 2: the f16 scale, and above it a nibble for each chunk, with those fractions' last bits.

// import lutquant-block/chunk_integers: Chunk, scaled
// import lutquant-block/decoder: Words, bits
// import lutquant-block/half: low_half

// At the top of a byte, a trit plus 1 with its sign bit flipped is the int8 -64, 0 or 64.
const TRIT_BITS = 0xC0C0C0C0u;
const TRIT_ONE = 0x40404040u;
const TRIT_SIGNS = 0x80808080u;

fn decode(words: Words, chunk: u32) -> Chunk {
    // The whole part of a fraction times 3^n is its first n trits. That takes 16 bits, so even and odd bytes go apart.
    var quads: array<u32, 8>;
    var even_and_odd = vec2(words[0], words[0] >> 8u) & vec2(0x00FF00FFu);
    var earlier = 0u;
    for (var quad = 0u; quad < 5u; quad++) { // unroll
        even_and_odd *= 3u;
        let leading = ((even_and_odd.x >> 8u) & 0x00FF00FFu) | (even_and_odd.y & 0xFF00FF00u);
        quads[quad] = (64u * leading + (TRIT_ONE - 192u * earlier)) ^ TRIT_SIGNS;
        earlier = leading;
    }

    // Tripling a short fraction moves its next trit to the top of its byte.
    let last_bits = (bits(words[2], 16u + 4u * (chunk % 4u), 4u) * 0x00408102u) & 0x02020202u;
    var fractions = (((words[1] >> (4u * (chunk % 2u))) & 0x0F0F0F0Fu) << 2u) | last_bits;
    for (var trit = 0u; trit < 3u; trit++) { // unroll
        let tripled = fractions * 3u + TRIT_ONE;
        quads[5u + trit] = (tripled & TRIT_BITS) ^ TRIT_SIGNS;
        fractions = tripled & ~TRIT_BITS;
    }
    return scaled(quads, vec2(low_half(words[2]) * (1.0 / 64.0)));
}
