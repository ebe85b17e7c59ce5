// Each workgroup rounds the f32 activations into its own memory, which saves a dispatch.
// A column there is the first halves of its chunks, their second halves, then their steps.

const COLUMN_WORDS = (9u * CHUNKS + 3u) / 4u * 4u;

const_assert SCRATCH_WORDS >= COLUMNS * COLUMN_WORDS;

// Four threads share a chunk, a quad of each half for each, and no subgroup is narrower.
alias Loaded = array<mat2x4<f32>, COLUMNS * ROUNDINGS>;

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

fn stage_activations(loaded: Loaded, thread: u32) {
    for (var column = 0u; column < COLUMNS; column++) { // unroll
        for (var rounding = 0u; rounding < ROUNDINGS; rounding++) { // unroll
            stage_quads(loaded[column * ROUNDINGS + rounding], column * COLUMN_WORDS, rounding * THREADS + thread);
        }
    }
}

// `place` is four times the chunk, plus the quad.
fn stage_quads(halves: mat2x4<f32>, start: u32, place: u32) {
    var largest = max(largest_of(halves[0]), largest_of(halves[1]));
    largest = max(largest, subgroupShuffleXor(largest, 1u));
    largest = max(largest, subgroupShuffleXor(largest, 2u));
    let step = step_for(largest);
    if place < 4u * CHUNKS {
        scratch[start + place] = rounded(halves[0], step);
        scratch[start + 4u * CHUNKS + place] = rounded(halves[1], step);
        if place % 4u == 0u {
            scratch[start + 8u * CHUNKS + place / 4u] = bitcast<u32>(step);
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
