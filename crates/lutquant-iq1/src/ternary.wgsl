// A table entry holds 8 + 4 * value for eight ternary values: the first four in its high nibbles, the rest in its low.

// slot table (common/table): look_up

// What a decoded integer is worth.
const TERNARY_UNIT = 1.0 / 64.0;

// Two quads of 64 * (value ± 1/8). The low nibble of each byte becomes 8, which is the +1/8;
// taking 1 from the high nibble first makes it −1/8.
fn shifted_group(index: u32, shift_down: u32) -> vec2<u32> {
    let nibbles = look_up(index) - shift_down * 0x11111111u;
    return (vec2(nibbles, nibbles << 4u) & vec2(0xF0F0F0F0u)) ^ vec2(0x88888888u);
}
