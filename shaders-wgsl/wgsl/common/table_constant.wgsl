// The lookup table as a `const` array. Only the benchmark uses it, to show what workgroup memory gains.

fn look_up(index: u32) -> Entry {
    return TABLE[index / PAGE][index % PAGE];
}
