// Adds up FOLD sums over FOLD neighbouring lanes, and gives lane i the i-th total. At each level a lane hands half of
// its sums to its partner, so all of them together take FOLD - 1 shuffles.

const_assert FOLD == 1u << FOLD_LEVELS;

fn fold(sums: array<f32, FOLD>, lane: u32) -> f32 {
    var kept = sums;
    for (var level = 0u; level < FOLD_LEVELS; level++) { // unroll
        const HALF = FOLD >> (level + 1u);
        let is_upper = (lane & HALF) != 0u;
        for (var i = 0u; i < FOLD; i++) { // unroll
            if i < HALF {
                let lower = kept[i];
                let upper = kept[i | HALF];
                kept[i] = select(lower, upper, is_upper) + subgroupShuffleXor(select(upper, lower, is_upper), HALF);
            }
        }
    }
    return kept[0];
}
