// Decodes rows of weights to floats: dequantize and get_rows.
//
// A workgroup writes TILE_ROWS rows of the output, in steps of STEP_CHUNKS chunks. In a step, each thread decodes one
// chunk of one row. Neighbouring threads take neighbouring rows, as the weights lie in memory. The results pass through
// workgroup memory, so that neighbouring threads then store neighbouring words.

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
    // The chunk that an output row starts with, and the steps that each workgroup takes.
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

const_assert TILE_ROWS == 16u && STEP_WORDS % 32u == 0u && STEP_WORDS == STORES_PER_ROW * THREADS;

var<workgroup> staged: array<u32, TILE_ROWS * STEP_WORDS>;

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
    stage_table(thread);
    let written_rows = mask_of_rows(thread, source.is_here || source.is_zeros);

    let row_steps = (rows.arena.output_halves + 2u * STEP_WORDS - 1u) / (2u * STEP_WORDS);
    let end = min((group.x + 1u) * rows.steps, row_steps);
    for (var step = group.x * rows.steps; step < end; step++) {
        let chunk = min(rows.first_chunk + step * STEP_CHUNKS + slot, CHUNKS - 1u);
        if source.is_here {
            stage_chunk(values_of(source.row, chunk), row, slot);
        } else if source.is_zeros {
            for (var word = 0u; word < CHUNK_WORDS; word++) {
                stage_word(0u, row, slot, word);
            }
        }
        workgroupBarrier();
        for (var store = 0u; store < STORES_PER_ROW; store++) { // unroll
            store_rows(first_row, written_rows, step, store * THREADS + thread);
        }
        workgroupBarrier();
    }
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

// A bit for each of the workgroup's rows, from the threads that have that row.
fn mask_of_rows(thread: u32, is_set: bool) -> u32 {
    staged[thread] = u32(is_set);
    workgroupBarrier();
    var mask = 0u;
    for (var row = 0u; row < TILE_ROWS; row++) { // unroll
        mask |= staged[row] << row;
    }
    workgroupBarrier();
    return mask;
}

alias Values = array<vec4<f32>, 8>;

fn values_of(row: u32, chunk: u32) -> Values {
    let decoded = decode(load_row(row, chunk), chunk);
    var values: Values;
    for (var quad = 0u; quad < 8u; quad++) { // unroll
        values[quad] = weights_of(decoded, quad);
        if HAS_SCALES {
            values[quad] = opaque(opaque(values[quad]) * row_terms[row].x);
        }
    }
    return values;
}

// Compilers may regroup products and fuse them with what follows, which would round differently. They cannot see
// through this.
fn opaque(values: vec4<f32>) -> vec4<f32> {
    return bitcast<vec4<f32>>(bitcast<vec4<u32>>(values) ^ vec4(rows.zero));
}

// 32 neighbouring threads reach 32 different memory banks, whether they have 16 rows of 2 chunks or 32 words of a row.
fn place_of(row: u32, word: u32) -> u32 {
    return row * STEP_WORDS + (word ^ ((word >> 1u) & 16u) ^ row);
}

fn stage_word(value: u32, row: u32, slot: u32, word: u32) {
    staged[place_of(row, slot * CHUNK_WORDS) ^ word] = value;
}

// Stores one word of the step in each of `written_rows`.
fn store_rows(first_row: u32, written_rows: u32, step: u32, word: u32) {
    let start = rows.arena.output_start + first_row * rows.output_stride + step * STEP_WORDS + word;
    let mask = bits_within_row(rows.arena, step * STEP_WORDS + word);
    if (written_rows == 0xFFFFu) & (mask == 0xFFFFFFFFu) {
        for (var row = 0u; row < TILE_ROWS; row++) { // unroll
            output[start + row * rows.output_stride] = staged[place_of(row, word)];
        }
        return;
    }
    for (var left = select(written_rows, 0u, mask == 0u); left != 0u; left &= left - 1u) {
        let row = firstTrailingBit(left);
        write_output_bits(start + row * rows.output_stride, staged[place_of(row, word)], mask);
    }
}
