// A method for e2m1/convert.wgsl that no device would choose, to compare the library's with: a table in a subgroup's
// registers. Its first four lanes, which every width has, hold two of the 8 magnitudes each.

// import common/floats: F32
// slot kernel: OUTPUT, compute_byte

var<private> magnitudes: u32;

fn set_up_method(thread: u32) {
    magnitudes = compute_byte(0x10u + 0x22u * (thread % 4u));
}

fn decode_byte(byte: u32) -> u32 {
    let low = half_of(byte);
    if OUTPUT == F32 {
        return low;
    }
    return low | (half_of(byte >> 4u) << 16u);
}

fn half_of(code: u32) -> u32 {
    let pair = subgroupShuffle(magnitudes, (code >> 1u) & 3u);
    return ((pair >> (16u * (code & 1u))) & 0xFFFFu) | ((code & 8u) << 12u);
}
