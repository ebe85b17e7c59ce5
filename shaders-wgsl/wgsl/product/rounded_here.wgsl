// Each workgroup rounds the f32 activations into its own memory, which saves a dispatch.
// A column there is the first halves of its chunks, their second halves, then their steps.

const COLUMN_WORDS = (9u * CHUNKS + 3u) / 4u * 4u;

const_assert SCRATCH_WORDS >= COLUMNS * COLUMN_WORDS;

// Four threads share a chunk, a quad of each half for each, and no subgroup is narrower.
alias Loaded = array<mat2x4<f32>, LOADS>;

fn load_activations(starts: Starts, thread: u32) -> Loaded {
    var loaded: Loaded;
    for (var column = 0u; column < COLUMNS; column++) { // unroll
        for (var rounding = 0u; rounding < ROUNDINGS; rounding++) { // unroll
            let at = starts[column] + 8u * min((rounding * THREADS + thread) / 4u, CHUNKS - 1u) + thread % 4u;
            let halves = mat2x4(bitcast<vec4<f32>>(input_vectors[at]), bitcast<vec4<f32>>(input_vectors[at + 4u]));
            loaded[column * ROUNDINGS + rounding] = halves;
        }
    }
    return loaded;
}

// Finding every step before the first store keeps all the loads in flight together.
fn stage_activations(loaded: Loaded, thread: u32) {
    var steps: array<f32, LOADS>;
    for (var load = 0u; load < LOADS; load++) { // unroll
        var largest = max(largest_of(loaded[load][0]), largest_of(loaded[load][1]));
        largest = max(largest, subgroupShuffleXor(largest, 1u));
        steps[load] = step_for(max(largest, subgroupShuffleXor(largest, 2u)));
    }
    for (var load = 0u; load < LOADS; load++) { // unroll
        let start = load / ROUNDINGS * COLUMN_WORDS;
        // Four times the chunk, plus the quad.
        let place = load % ROUNDINGS * THREADS + thread;
        if (load % ROUNDINGS + 1u) * THREADS <= 4u * CHUNKS || place < 4u * CHUNKS {
            scratch[start + place] = rounded(loaded[load][0], steps[load]);
            scratch[start + 4u * CHUNKS + place] = rounded(loaded[load][1], steps[load]);
            if thread % 4u == 0u {
                scratch[start + 8u * CHUNKS + place / 4u] = bitcast<u32>(steps[load]);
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
