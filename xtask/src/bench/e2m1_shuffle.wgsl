// A method for e2m1/convert.wgsl that no device would choose, to compare the library's with: a table in a subgroup's
// registers. Its first four lanes, which every width has, hold two of the 8 magnitudes each.

var<private> magnitudes: u32;

@compute @workgroup_size(THREADS)
fn main(
    @builtin(local_invocation_index) thread: u32,
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(subgroup_invocation_id) lane: u32,
) {
    magnitudes = computed_halves(0x10u + 0x22u * (lane % 4u));
    convert(thread, group.x);
}

fn halves_of(byte: u32) -> u32 {
    let low = half_of(byte);
    if IS_F32 {
        return low;
    }
    return low | (half_of(byte >> 4u) << 16u);
}

fn half_of(code: u32) -> u32 {
    let pair = subgroupShuffle(magnitudes, (code >> 1u) & 3u);
    return ((pair >> (16u * (code & 1u))) & 0xFFFFu) | ((code & 8u) << 12u);
}
