// An input and an output that may be ranges of one buffer. wgpu lets no dispatch bind a buffer both ways, so both
// bindings are writable. Where they would overlap, which browsers refuse, the output's covers both ranges.
// `INPUT_BINDING` says where the two start.

@group(0) @binding(INPUT_BINDING) var<storage, read_write> input: array<u32>;
@group(0) @binding(INPUT_BINDING + 1u) var<storage, read_write> output: array<u32>;

// Starts are in words.
struct Arena {
    input_start: u32,
    input_is_in_output: u32,
    output_start: u32,
    // In 16-bit halves, because a row of f16 or bf16 may end in the middle of a word.
    output_halves: u32,
}

fn read_input(arena: Arena, word: u32) -> u32 {
    if arena.input_is_in_output != 0u {
        return output[arena.input_start + word];
    }
    return input[arena.input_start + word];
}

// The bits of word `word` of an output row that belong to the row.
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
