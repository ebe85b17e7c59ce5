// Each workgroup rounds the f32 activations into its own memory, which saves a dispatch.
// A column there is the first halves of its chunks, their second halves, then their steps.

const COLUMN_WORDS = (9u * CHUNKS + 3u) / 4u * 4u;

const_assert SCRATCH_WORDS >= COLUMNS * COLUMN_WORDS;

// Four threads share a chunk, and no subgroup is narrower.
fn stage_activations(starts: Starts, thread: u32) {
    for (var column = 0u; column < COLUMNS; column++) { // unroll
        for (var first = 0u; first < CHUNKS; first += THREADS / 4u) {
            let chunk = first + thread / 4u;
            let at = starts[column] + 8u * min(chunk, CHUNKS - 1u) + thread % 4u;
            let low = bitcast<vec4<f32>>(input_vectors[at]);
            let high = bitcast<vec4<f32>>(input_vectors[at + 4u]);
            var largest = max(largest_of(low), largest_of(high));
            largest = max(largest, subgroupShuffleXor(largest, 1u));
            largest = max(largest, subgroupShuffleXor(largest, 2u));
            let step = step_for(largest);
            if chunk < CHUNKS {
                let codes = column * COLUMN_WORDS + 4u * chunk + thread % 4u;
                scratch[codes] = rounded(low, step);
                scratch[codes + 4u * CHUNKS] = rounded(high, step);
                if thread % 4u == 0u {
                    scratch[column * COLUMN_WORDS + 8u * CHUNKS + chunk] = bitcast<u32>(step);
                }
            }
        }
    }
}

fn load_rounded(start: u32, column: u32, chunk: u32) -> Rounded {
    let codes = column * COLUMN_WORDS + 4u * chunk;
    let step = scratch[column * COLUMN_WORDS + 8u * CHUNKS + chunk];
    return Rounded(four_words(codes), four_words(codes + 4u * CHUNKS), bitcast<f32>(step));
}

fn four_words(at: u32) -> vec4<u32> {
    return vec4(scratch[at], scratch[at + 1u], scratch[at + 2u], scratch[at + 3u]);
}
