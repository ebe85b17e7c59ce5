// The dot products of matmul/gemv in int8.
//
// Either quantize_x/int8 has quantized the activations, or each workgroup does so *inline*, into its own memory, which
// saves a dispatch. Both lay a column out as the first halves of its chunks, their second halves, then their scales.

// import common/weights: CHUNKS
// import lutquant-block/chunk_integers: Chunk
// import matmul/add_chunk: QuantizedX, add_chunk, load_quantized_x
// import matmul/norm: HAS_NORM, Squares
// import matmul/slots: SUMMED_SLOTS
// import quantize_x/rounding: int8_scale_for, largest_of, quantized
// slot kernel: BLOCK_N, Sums, THREADS, XStarts, args, gains, scratch, x_vectors
// slot subgroups (common/subgroups or common/no_subgroups): shuffle_xor_u32
const QUANTIZE_INLINE = false; // param: needs subgroups
// Inline, the inputs of all slots that the workgroup sums make one column.
const X_CHUNKS = SUMMED_SLOTS * CHUNKS;
const SQUARE_COPIES = 1u;
const COLUMN_WORDS = (9u * X_CHUNKS + 3u) / 4u * 4u;
const X_SCRATCH_WORDS = select(0u, BLOCK_N * COLUMN_WORDS, QUANTIZE_INLINE);
// Four threads quantize a chunk together, since no subgroup is narrower. Each loads a quad of either half.
const COLUMN_LOADS = (4u * X_CHUNKS + THREADS - 1u) / THREADS;
const X_LOADS = select(0u, BLOCK_N * COLUMN_LOADS, QUANTIZE_INLINE);

alias Quads = array<mat2x4<f32>, max(X_LOADS, 1u)>;

struct LoadedX {
    quads: Quads,
    gains: array<mat2x4<f32>, select(1u, COLUMN_LOADS, HAS_NORM)>,
}

// Adds the products of one chunk of four rows with every column.
fn add_dots(
    sums: ptr<function, Sums>, squares: ptr<function, Squares>, rows: array<Chunk, 4>, x_starts: XStarts, chunk: u32,
) {
    for (var column = 0u; column < BLOCK_N; column++) { // unroll
        (*sums)[column] = add_chunk((*sums)[column], rows, read_x(x_starts[column], column, chunk));
    }
}

fn read_x(x_start: u32, column: u32, chunk: u32) -> QuantizedX {
    if QUANTIZE_INLINE {
        let codes = column * COLUMN_WORDS + 4u * chunk;
        let scale = scratch[column * COLUMN_WORDS + 8u * X_CHUNKS + chunk];
        return QuantizedX(scratch_vector(codes), scratch_vector(codes + 4u * X_CHUNKS), bitcast<f32>(scale));
    }
    return load_quantized_x(x_start, chunk);
}

fn scratch_vector(at: u32) -> vec4<u32> {
    return vec4(scratch[at], scratch[at + 1u], scratch[at + 2u], scratch[at + 3u]);
}

fn load_x(x_starts: XStarts, thread: u32) -> LoadedX {
    var loaded: LoadedX;
    for (var load = 0u; load < select(0u, COLUMN_LOADS, HAS_NORM); load++) { // unroll
        loaded.gains[load] = mat2x4(gains[first_quad(load, thread)], gains[first_quad(load, thread) + 4u]);
    }
    for (var load = 0u; load < X_LOADS; load++) { // unroll
        let at = x_starts[load / COLUMN_LOADS] + first_quad(load % COLUMN_LOADS, thread);
        loaded.quads[load] = mat2x4(bitcast<vec4<f32>>(x_vectors[at]), bitcast<vec4<f32>>(x_vectors[at + 4u]));
    }
    return loaded;
}

// A word that depends on the loads, so that whatever uses it waits for them.
fn trace_of_x(loaded: LoadedX) -> u32 {
    var trace = bitcast<u32>(loaded.gains[0][0].x) | bitcast<u32>(loaded.gains[0][1].x);
    for (var load = 0u; load < X_LOADS; load++) { // unroll
        trace |= bitcast<u32>(loaded.quads[load][0].x) | bitcast<u32>(loaded.quads[load][1].x);
    }
    return trace;
}

// Loads past the end of a column repeat its last chunk.
fn first_quad(load: u32, thread: u32) -> u32 {
    let chunk = min((load * THREADS + thread) / 4u, X_CHUNKS - 1u);
    let slot = select(0u, chunk / CHUNKS, SUMMED_SLOTS > 1u);
    return slot * args.x_stride + 8u * (chunk - slot * CHUNKS) + thread % 4u;
}

fn is_within_column(load: u32, thread: u32) -> bool {
    return (load + 1u) * THREADS <= 4u * X_CHUNKS || load * THREADS + thread < 4u * X_CHUNKS;
}

fn stage_x(loaded: LoadedX, thread: u32) -> Squares {
    var squares: Squares;
    var quads = loaded.quads;
    for (var load = 0u; load < select(0u, X_LOADS, HAS_NORM); load++) { // unroll
        let x = quads[load];
        let sum = dot(x[0], x[0]) + dot(x[1], x[1]);
        squares[load / COLUMN_LOADS] += select(0.0, sum, is_within_column(load % COLUMN_LOADS, thread));
        quads[load] = mat2x4(x[0] * loaded.gains[load % COLUMN_LOADS][0], x[1] * loaded.gains[load % COLUMN_LOADS][1]);
    }
    quantize(quads, thread);
    return squares;
}

// Finding every scale before the first store keeps all the loads in flight together.
fn quantize(loaded: Quads, thread: u32) {
    var scales: array<f32, max(X_LOADS, 1u)>;
    for (var load = 0u; load < X_LOADS; load++) { // unroll
        var largest = max(largest_of(loaded[load][0]), largest_of(loaded[load][1]));
        largest = max(largest, shuffle_xor_u32(largest, 1u));
        scales[load] = int8_scale_for(max(largest, shuffle_xor_u32(largest, 2u)));
    }
    for (var load = 0u; load < X_LOADS; load++) { // unroll
        let start = load / COLUMN_LOADS * COLUMN_WORDS;
        // Among the words that hold the first halves of all chunks.
        let word = load % COLUMN_LOADS * THREADS + thread;
        if is_within_column(load % COLUMN_LOADS, thread) {
            scratch[start + word] = quantized(loaded[load][0], scales[load]);
            scratch[start + 4u * X_CHUNKS + word] = quantized(loaded[load][1], scales[load]);
            if thread % 4u == 0u {
                scratch[start + 8u * X_CHUNKS + word / 4u] = bitcast<u32>(scales[load]);
            }
        }
    }
}
