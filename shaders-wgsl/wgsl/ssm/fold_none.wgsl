// Without subgroups, every lane's sum goes through workgroup memory.

const_assert FOLD == 1u;

fn fold(sums: array<f32, FOLD>, lane: u32) -> f32 {
    return sums[0];
}
