// Decodes rows of weights to floats: dequantize and get_rows.
//
// A workgroup writes TILE_ROWS rows of the output, in steps of STEP_CHUNKS chunks. In a step, each thread decodes one
// chunk of one row. Neighbouring threads take neighbouring rows, as the weights lie in memory. The chunks pass through
// workgroup memory, so that neighbouring threads then make and store neighbouring words.

struct Rows {
    arena: Arena,
    // In words.
    ids_stride: u32,
    output_stride: u32,
    // The dispatch writes `count` rows. Counting through the part's matrices at `per_matrix` each, they start at `first`.
    first: u32,
    count: u32,
    per_matrix: u32,
    // Without ids, the rows are read in order.
    has_ids: u32,
    // The part holds `part_rows` of each matrix's `matrix_rows`.
    part_first_row: u32,
    part_rows: u32,
    matrix_rows: u32,
    // The chunk that an output row starts with, and the steps that each workgroup takes: at most MOST_STEPS.
    first_chunk: u32,
    steps: u32,
    // Always zero, which the compiler cannot know.
    zero: u32,
}

@group(0) @binding(0) var<uniform> rows: Rows;
// Each row's scale, and a bias that plays no part here.
@group(0) @binding(3) var<storage, read> row_terms: array<vec2<f32>>;

const STEP_CHUNKS = THREADS / TILE_ROWS;
const STEP_WORDS = STEP_CHUNKS * CHUNK_WORDS;

const_assert STEP_WORDS == STORES_PER_ROW * THREADS;

// The last two words also shift each row to other memory banks.
struct StagedRow {
    chunks: array<StagedChunk, STEP_CHUNKS>,
    scale: f32,
    is_written: u32,
}

var<workgroup> staged: array<StagedRow, TILE_ROWS>;

// Where an output row comes from.
struct Source {
    // Through all tiles of the part.
    row: u32,
    is_here: bool,
    // An id out of range. The part with a matrix's first rows writes its zeros.
    is_zeros: bool,
}

@compute @workgroup_size(THREADS)
fn main(@builtin(local_invocation_index) thread: u32, @builtin(workgroup_id) group: vec3<u32>) {
    let row = thread % TILE_ROWS;
    let slot = thread / TILE_ROWS;
    let first_row = group.y * TILE_ROWS;
    let source = source_of(first_row + row);
    let first_step = group.x * rows.steps;
    if is_interior(first_row, first_step) {
        decode_interior(source.row, first_row, first_step, thread);
        return;
    }

    // While memory is busy with stores a load takes microseconds, so all start at once. That is worth up to 1.2 times
    // the speed on an H100.
    let table_share = load_table(thread);
    var waiting: array<Words, MOST_STEPS>;
    for (var step = 0u; step < MOST_STEPS; step++) { // unroll
        if source.is_here && step < rows.steps {
            waiting[step] = load_row(source.row, chunk_of(first_step + step, slot));
        }
    }
    store_table(table_share, thread);
    if slot == 0u {
        staged[row].is_written = u32(source.is_here || source.is_zeros);
        staged[row].scale = 1.0;
        if HAS_SCALES && source.is_here {
            staged[row].scale = row_terms[source.row].x;
        }
    }

    let row_steps = (rows.arena.output_halves + 2u * STEP_WORDS - 1u) / (2u * STEP_WORDS);
    for (var step = first_step; step < min(first_step + rows.steps, row_steps); step++) {
        workgroupBarrier();
        if source.is_here {
            stage_chunk(decode(waiting[0], chunk_of(step, slot)), row, slot);
        } else {
            stage_chunk(Chunk(), row, slot);
        }
        // Moving the queue up keeps it in registers, which indexing it by the step would not.
        for (var place = 0u; place < MOST_STEPS; place++) { // unroll
            waiting[place] = waiting[min(place + 1u, MOST_STEPS - 1u)];
        }
        workgroupBarrier();
        for (var store = 0u; store < STORES_PER_ROW; store++) { // unroll
            store_rows(first_row, step, store * THREADS + thread);
        }
    }
}

// Past the end of a row, its last chunk is decoded again and never stored.
fn chunk_of(step: u32, slot: u32) -> u32 {
    return min(rows.first_chunk + step * STEP_CHUNKS + slot, CHUNKS - 1u);
}

fn source_of(output_row: u32) -> Source {
    if output_row >= rows.count {
        return Source(0u, false, false);
    }
    var id = rows.part_first_row + (rows.first + output_row) % rows.per_matrix;
    if rows.has_ids != 0u {
        id = read_input(rows.arena, output_row / rows.per_matrix * rows.ids_stride + output_row % rows.per_matrix);
    }
    let matrix = (rows.first + output_row) / rows.per_matrix;
    let padded_rows = (rows.part_rows + TILE_ROWS - 1u) / TILE_ROWS * TILE_ROWS;
    let row = id - rows.part_first_row;
    let is_zeros = id >= rows.matrix_rows && rows.part_first_row == 0u;
    return Source(matrix * padded_rows + row, row < rows.part_rows, is_zeros);
}

// Stores one word of the step in each of the workgroup's rows.
fn store_rows(first_row: u32, step: u32, word: u32) {
    let start = rows.arena.output_start + first_row * rows.output_stride + step * STEP_WORDS + word;
    let mask = bits_within_row(rows.arena, step * STEP_WORDS + word);
    let count = min(rows.count - first_row, TILE_ROWS);
    let none_is_elsewhere = rows.has_ids == 0u || rows.part_rows == rows.matrix_rows;
    if count == TILE_ROWS && none_is_elsewhere && mask == 0xFFFFFFFFu && has_quick_word() {
        store_whole_words(start, word);
        return;
    }
    for (var row = 0u; row < count; row++) {
        if staged[row].is_written != 0u {
            write_output_bits(start + row * rows.output_stride, output_word(values_of(row, word)), mask);
        }
    }
}

fn store_whole_words(start: u32, word: u32) {
    for (var row = 0u; row < TILE_ROWS; row++) { // unroll
        output[start + row * rows.output_stride] = quick_word(values_of(row, word));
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

// Compilers may regroup products and fuse them with what follows, which would round differently. They cannot see
// through this.
fn opaque(values: vec2<f32>) -> vec2<f32> {
    return bitcast<vec2<f32>>(bitcast<vec2<u32>>(values) ^ vec2(rows.zero));
}
