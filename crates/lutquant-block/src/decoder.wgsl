// What a decoder is given, and the bit fields that it reads. bits.rs holds the functions that write those.

const WORDS = 1u; // param: the words of a repacked chunk
alias Words = array<u32, WORDS>;

fn bits(word: u32, start: u32, count: u32) -> u32 {
    return extractBits(word, start, count);
}

// One of four indices that are `width` bits each, and run from `word` on into `spill`.
fn index_of(word: u32, spill: u32, width: u32, which: u32) -> u32 {
    let start = width * which;
    if start >= 32u {
        return bits(spill, start - 32u, width);
    }
    if start + width > 32u {
        return bits((word >> start) | (spill << (32u - start)), 0u, width);
    }
    return bits(word, start, width);
}

// Brings `chunk`'s share of a word that `span` chunks have in common down to bit 0. Later shares stay above it.
fn share_of(word: u32, chunk: u32, span: u32) -> u32 {
    return word >> (32u / span * (chunk % span));
}
