// Decodes rows of weights to floats: dequantize and get_rows.
//
// A workgroup writes TILE_ROWS rows of the output, in steps of STEP_CHUNKS chunks. In a step, each thread decodes one
// chunk of one row. Neighbouring threads take neighbouring rows, as the weights lie in memory. The chunks pass through
// workgroup memory, so that neighbouring threads then make and store neighbouring words.

// import call/arena: Arena, bits_within_row, read_input, write_output_bits
// import common/floats: BF16, F16, F32, bf16_bits, f16_bits
// import common/tile: TILE_ROWS
// import common/weights: CHUNKS, load_row
// import lutquant-block/decoder: Words
// slot decoder (a format's file, such as lutquant-iq4/iq4_nl): decode
// slot decoder (lutquant-block/chunk_integers or lutquant-block/chunk_floats): Chunk
// slot staging (rows/staged_integers or rows/staged_floats): IS_QUANTIZED, StagedChunk, stage_chunk, staged_weights
// slot table (common/table or common/no_table): TableEntry, load_table, store_table
const THREADS = 128u; // param: a power of two, and at least 32
const MAX_STEPS = 4u; // param: the most steps of a workgroup, whose words all wait in registers
const OUTPUT = F32; // param: F32, F16 or BF16
const HAS_SCALES = false; // param
const PACKS_F16 = false; // param: whether F16 may come from `pack2x16float`
// In words of output.
const CHUNK_WORDS = select(16u, 32u, OUTPUT == F32);
const STEP_CHUNKS = THREADS / TILE_ROWS;
const STEP_WORDS = STEP_CHUNKS * CHUNK_WORDS;
// A 16-bit output has too few stores to hide the branches at its edges, which cost up to 1.4 times the time on an
// H100. So workgroups that meet no edge take a path without them.
const HAS_INTERIOR = OUTPUT != F32 && IS_QUANTIZED && CHUNKS >= MAX_STEPS * STEP_CHUNKS;
const INTERIOR_STEPS = select(0u, MAX_STEPS, HAS_INTERIOR);

const_assert STEP_WORDS % THREADS == 0u && (!HAS_INTERIOR || STEP_WORDS == THREADS);

struct RowsArgs {
    arena: Arena,
    // In words.
    ids_stride: u32,
    output_stride: u32,
    // The dispatch writes `count` rows. Each matrix of the segment gives `per_matrix`, and `first` are skipped.
    first: u32,
    count: u32,
    per_matrix: u32,
    // Without ids, the rows are read in order.
    has_ids: u32,
    // The segment holds `segment_rows` of each matrix's `matrix_rows`.
    segment_first_row: u32,
    segment_rows: u32,
    matrix_rows: u32,
    // The chunk that an output row starts with, and the steps that each workgroup takes.
    first_chunk: u32,
    steps: u32,
    // Always 0, which the compiler cannot know: see `opaque`.
    zero: u32,
}

@group(0) @binding(0) var<uniform> args: RowsArgs;
@group(0) @binding(1) var<storage, read_write> weights: array<vec4<u32>>;
@group(0) @binding(2) var<storage, read> table_source: array<TableEntry>;
// Only the scales are used.
@group(0) @binding(3) var<storage, read> scale_and_bias: array<vec2<f32>>;
// The ids.
@group(0) @binding(4) var<storage, read_write> input: array<u32>;
@group(0) @binding(5) var<storage, read_write> output: array<u32>;

// Its last two words also shift each row to other memory banks.
struct StagedRow {
    chunks: array<StagedChunk, STEP_CHUNKS>,
    scale: f32,
    is_written: u32,
}

var<workgroup> staged: array<StagedRow, TILE_ROWS>;

// Where an output row comes from.
struct Source {
    // Counted through all tiles of the segment.
    row: u32,
    is_in_segment: bool,
    // An id out of range. The segment with a matrix's first rows writes its zeros.
    is_zeros: bool,
}

@compute @workgroup_size(THREADS)
fn main(@builtin(local_invocation_index) thread: u32, @builtin(workgroup_id) group: vec3<u32>) {
    let row = thread % TILE_ROWS;
    let own_chunk = thread / TILE_ROWS;
    let first_row = group.y * TILE_ROWS;
    let source = source_of(first_row + row);
    let first_step = group.x * args.steps;
    if HAS_INTERIOR && is_interior(first_row, first_step) {
        decode_interior(source.row, first_row, first_step, thread);
        return;
    }

    // While memory is busy with stores a load takes microseconds, so all start at once. That is worth up to 1.2 times
    // the speed on an H100.
    let table_share = load_table(thread);
    var waiting: array<Words, MAX_STEPS>;
    for (var step = 0u; step < MAX_STEPS; step++) { // unroll
        if source.is_in_segment && step < args.steps {
            waiting[step] = load_row(source.row, chunk_of(first_step + step, own_chunk));
        }
    }
    store_table(table_share, thread);
    if own_chunk == 0u {
        staged[row].is_written = u32(source.is_in_segment || source.is_zeros);
        staged[row].scale = 1.0;
        if HAS_SCALES && source.is_in_segment {
            staged[row].scale = scale_and_bias[source.row].x;
        }
    }

    let row_steps = (args.arena.output_halves + 2u * STEP_WORDS - 1u) / (2u * STEP_WORDS);
    for (var step = first_step; step < min(first_step + args.steps, row_steps); step++) {
        workgroupBarrier();
        if source.is_in_segment {
            stage_chunk(decode(waiting[0], chunk_of(step, own_chunk)), row, own_chunk);
        } else {
            stage_chunk(Chunk(), row, own_chunk);
        }
        // The next step's words move to the front. Indexing by the step would take them out of registers.
        for (var i = 0u; i < MAX_STEPS; i++) { // unroll
            waiting[i] = waiting[min(i + 1u, MAX_STEPS - 1u)];
        }
        workgroupBarrier();
        for (var i = 0u; i < STEP_WORDS / THREADS; i++) { // unroll
            store_rows(first_row, step, i * THREADS + thread);
        }
    }
}

fn is_interior(first_row: u32, first_step: u32) -> bool {
    let ends_within_row = 2u * (first_step + MAX_STEPS) * STEP_WORDS <= args.arena.output_halves;
    let has_all_rows = args.has_ids == 0u && first_row + TILE_ROWS <= args.count;
    return has_all_rows && args.steps == MAX_STEPS && ends_within_row && is_fast_word_right();
}

fn decode_interior(source_row: u32, first_row: u32, first_step: u32, thread: u32) {
    let row = thread % TILE_ROWS;
    let own_chunk = thread / TILE_ROWS;
    let table_share = load_table(thread);
    var words: array<Words, MAX_STEPS>;
    for (var step = 0u; step < INTERIOR_STEPS; step++) { // unroll
        words[step] = load_row(source_row, chunk_of(first_step + step, own_chunk));
    }
    store_table(table_share, thread);
    if HAS_SCALES && own_chunk == 0u {
        staged[row].scale = scale_and_bias[source_row].x;
    }
    let start = args.arena.output_start + first_row * args.output_stride + first_step * STEP_WORDS + thread;
    for (var step = 0u; step < INTERIOR_STEPS; step++) { // unroll
        workgroupBarrier();
        stage_chunk(decode(words[step], chunk_of(first_step + step, own_chunk)), row, own_chunk);
        workgroupBarrier();
        store_whole_words(start + step * STEP_WORDS, thread);
    }
}

// Past the end of a row, its last chunk is decoded again and never stored.
fn chunk_of(step: u32, own_chunk: u32) -> u32 {
    return min(args.first_chunk + step * STEP_CHUNKS + own_chunk, CHUNKS - 1u);
}

fn source_of(output_row: u32) -> Source {
    if output_row >= args.count {
        return Source(0u, false, false);
    }
    var id = args.segment_first_row + (args.first + output_row) % args.per_matrix;
    if args.has_ids != 0u {
        id = read_input(args.arena, output_row / args.per_matrix * args.ids_stride + output_row % args.per_matrix);
    }
    let matrix = (args.first + output_row) / args.per_matrix;
    let padded_rows = (args.segment_rows + TILE_ROWS - 1u) / TILE_ROWS * TILE_ROWS;
    let row = id - args.segment_first_row;
    let is_zeros = id >= args.matrix_rows && args.segment_first_row == 0u;
    return Source(matrix * padded_rows + row, row < args.segment_rows, is_zeros);
}

// Stores one word of the step in each of the workgroup's rows.
fn store_rows(first_row: u32, step: u32, word: u32) {
    let start = args.arena.output_start + first_row * args.output_stride + step * STEP_WORDS + word;
    let mask = bits_within_row(args.arena, step * STEP_WORDS + word);
    let count = min(args.count - first_row, TILE_ROWS);
    let writes_every_row = args.has_ids == 0u || args.segment_rows == args.matrix_rows;
    if count == TILE_ROWS && writes_every_row && mask == 0xFFFFFFFFu && is_fast_word_right() {
        store_whole_words(start, word);
        return;
    }
    for (var row = 0u; row < count; row++) {
        if staged[row].is_written != 0u {
            write_output_bits(start + row * args.output_stride, output_word(values_of(row, word)), mask);
        }
    }
}

fn store_whole_words(start: u32, word: u32) {
    for (var row = 0u; row < TILE_ROWS; row++) { // unroll
        output[start + row * args.output_stride] = fast_word(values_of(row, word));
    }
}

// The numbers that make a word of the step. An f32 is made of the first alone.
fn values_of(row: u32, word: u32) -> vec2<f32> {
    let values = staged_weights(row, word / CHUNK_WORDS, word % CHUNK_WORDS * (32u / CHUNK_WORDS));
    if HAS_SCALES {
        return opaque(opaque(values) * staged[row].scale);
    }
    return values;
}

// Returns `values`, in a way that the compiler cannot see through. It would otherwise regroup multiplications and fuse
// them with what follows, which rounds differently from the CPU reference.
fn opaque(values: vec2<f32>) -> vec2<f32> {
    return bitcast<vec2<f32>>(bitcast<vec2<u32>>(values) ^ vec2(args.zero));
}

fn output_word(values: vec2<f32>) -> u32 {
    if OUTPUT == F16 {
        return f16_bits(values.x) | (f16_bits(values.y) << 16u);
    }
    if OUTPUT == BF16 {
        return bf16_bits(values.x) | (bf16_bits(values.y) << 16u);
    }
    return bitcast<u32>(values.x);
}

// `output_word` in fewer instructions, if `is_fast_word_right`.
fn fast_word(values: vec2<f32>) -> u32 {
    if PACKS_F16 {
        return pack2x16float(values);
    }
    // This keeps only the NaNs that arithmetic makes, and a float format may hold any.
    if OUTPUT == BF16 && IS_QUANTIZED {
        // Rounding a NaN of all ones up would carry into the sign.
        let raw = bitcast<vec2<u32>>(min(bitcast<vec2<i32>>(values), vec2(0x7FFF0000)));
        let rounded = raw + 0x7FFFu + ((raw >> vec2(16u)) & vec2(1u));
        return (rounded.x >> 16u) | (rounded.y & 0xFFFF0000u);
    }
    return output_word(values);
}

// WGSL leaves the rounding of `pack2x16float` open. So this tries it on ties of normal and of subnormal numbers, on
// what lies just past a tie, and on overflow.
fn is_fast_word_right() -> bool {
    if !PACKS_F16 {
        return true;
    }
    let packed = vec4(
        fast_word(opaque(vec2(0x1.002p0, 0x1.006p0))),
        fast_word(opaque(vec2(0x1.8p-24, 0x1.4p-23))),
        fast_word(opaque(vec2(0x1.002002p0, 0x1.000002p-25))),
        fast_word(opaque(vec2(65520.0, -1e9))),
    );
    return all(packed == vec4(0x3C023C00u, 0x00020002u, 0x00013C01u, 0xFC007C00u));
}
