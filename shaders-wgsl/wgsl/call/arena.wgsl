// An input and an output that may be ranges of one buffer, used where they lie.
//
// No dispatch may bind a buffer both read-only and writable, so the kernel binds both operands as writable. Browsers
// refuse writable bindings that overlap. Where these two would, `output` covers both ranges.

// slot kernel: input, output

struct Arena {
    // In words.
    input_start: u32,
    output_start: u32,
    input_is_in_output: u32,
    // The length of an output row in 16-bit halves, because a row of f16 or bf16 may end in the middle of a word.
    output_halves: u32,
}

fn read_input(arena: Arena, word: u32) -> u32 {
    if arena.input_is_in_output != 0u {
        return output[arena.input_start + word];
    }
    return input[arena.input_start + word];
}

// A mask of the bits of an output row's `word`-th word that lie within the row.
fn bits_within_row(arena: Arena, word: u32) -> u32 {
    return select(select(0u, 0xFFFFu, 2u * word < arena.output_halves), 0xFFFFFFFFu, word < arena.output_halves / 2u);
}

fn write_output_bits(at: u32, value: u32, mask: u32) {
    if mask == 0xFFFFFFFFu {
        output[at] = value;
    } else if mask != 0u {
        output[at] = (value & mask) | (output[at] & ~mask);
    }
}
