// The register-tiled product, from one column to any number.
//
// A thread owns four rows by COLUMNS columns, over every SLICES-th chunk of k. It decodes each of its weights once,
// in registers, for all of its columns. A workgroup is TILES tiles of rows by SLICES slices, and adds its slices up
// at the end.

const ROWS = TILES * TILE_ROWS;
const ROUNDS = (CHUNKS + DEPTH * SLICES - 1u) / (DEPTH * SLICES);
const WHOLE_ROUNDS = CHUNKS % (DEPTH * SLICES) == 0u;

const_assert THREADS == TILES * SLICES * LANES;

// For each column, the sums of four rows.
alias Sums = array<vec4<f32>, COLUMNS>;
// For each column, where its activations start.
alias Starts = array<u32, COLUMNS>;

// First the activations, if they are staged, then the slices' sums.
var<workgroup> scratch: array<u32, SCRATCH_WORDS>;

fn multiply(thread: u32, group: vec3<u32>, width: u32) {
    let job = job_at(group.x);
    if !is_in_this_part(job) {
        clear_if_no_expert(job, group.y * ROWS, thread);
        return;
    }
    let lane = thread % LANES;
    let slice = thread / LANES % SLICES;
    // Threads past the last tile repeat it, since all must reach the barriers.
    let tile = first_tile_of(job) + min(group.y * TILES + thread / (LANES * SLICES), product.tiles - 1u);

    var starts: Starts;
    for (var column = 0u; column < COLUMNS; column++) { // unroll
        starts[column] = input_start_of(job, column);
    }
    let activations = load_activations(starts, thread);
    let table_share = load_table(thread);
    // A row that takes one round is short enough for the wait on its first load to show, so that overlaps the staging.
    var words: array<FourRows, DEPTH>;
    if ROUNDS == 1u {
        words[0] = load_four_rows(tile, lane, within_row(slice));
    }
    stage_activations(activations, thread);
    store_table(table_share, thread);
    workgroupBarrier();

    var sums: Sums;
    for (var round = 0u; round < ROUNDS; round++) {
        for (var step = 0u; step < DEPTH; step++) { // unroll
            if ROUNDS > 1u || step > 0u {
                words[step] = load_four_rows(tile, lane, within_row((round * DEPTH + step) * SLICES + slice));
            }
        }
        for (var step = 0u; step < DEPTH; step++) { // unroll
            let chunk = (round * DEPTH + step) * SLICES + slice;
            if WHOLE_ROUNDS || chunk < CHUNKS {
                var rows: array<Chunk, 4>;
                for (var row = 0u; row < 4u; row++) { // unroll
                    rows[row] = decode(one_of_four(words[step], row), chunk);
                }
                add_products(&sums, rows, starts, chunk);
            }
        }
    }
    store_totals(sums, job, group.y * ROWS, thread, width);
}

fn within_row(chunk: u32) -> u32 {
    return select(min(chunk, CHUNKS - 1u), chunk, WHOLE_ROUNDS);
}
