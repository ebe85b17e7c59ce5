// Converts packed E2M1 to floats. A thread makes WORDS words of output, and neighbouring threads make neighbouring
// words. The method's file holds the entry point and `halves_of`.

@group(0) @binding(0) var<uniform> arena: Arena;

const CODES_PER_WORD = select(2u, 1u, IS_F32);
const OUTPUTS_PER_INPUT = 8u / CODES_PER_WORD;

const_assert THREADS % OUTPUTS_PER_INPUT == 0u;

// Every thread calls `halves_of` equally often, also past the end.
fn convert(thread: u32, group: u32) {
    let first = group * THREADS * WORDS + thread;
    let last_input = (arena.output_halves - 1u) / (2u * OUTPUTS_PER_INPUT);
    var words: array<u32, WORDS>;
    for (var word = 0u; word < WORDS; word++) { // unroll
        words[word] = read_input(arena, min(first / OUTPUTS_PER_INPUT + word * THREADS / OUTPUTS_PER_INPUT, last_input));
    }
    for (var word = 0u; word < WORDS; word++) { // unroll
        words[word] = word_of(words[word] >> (4u * CODES_PER_WORD * (thread % OUTPUTS_PER_INPUT)));
    }
    if first + (WORDS - 1u) * THREADS < arena.output_halves / 2u {
        for (var word = 0u; word < WORDS; word++) { // unroll
            output[arena.output_start + first + word * THREADS] = words[word];
        }
        return;
    }
    for (var word = 0u; word < WORDS; word++) { // unroll
        let at = first + word * THREADS;
        write_output_bits(arena.output_start + at, words[word], bits_within_row(arena, at));
    }
}

// The output word for the lowest code, or two codes, of `codes`.
fn word_of(codes: u32) -> u32 {
    let halves = halves_of(codes & 0xFFu);
    // An E2M1 value as f32 is its bf16, followed by zeros.
    return select(halves, halves << 16u, IS_F32);
}

// The two codes of a byte as two 16-bit floats, by arithmetic on both halves of a word at once.
fn computed_halves(byte: u32) -> u32 {
    const EACH = 0x00010001u;
    let codes = byte | (byte << 12u);
    let is_normal = ((codes >> 1u) | (codes >> 2u)) & EACH;
    // A normal code's exponent and mantissa count up from the bits of 0.5, which is also the one subnormal.
    let magnitudes = ((is_normal | codes) & EACH) * ONE_HALF + ((codes & (7u * is_normal)) << (MANTISSA_BITS - 1u));
    return magnitudes | ((codes & (8u * EACH)) << 12u);
}
