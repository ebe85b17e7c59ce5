// What every product kernel is told. One dispatch multiplies a *window* of the call's columns by one *part* of
// the weights, and a workgroup does one *job*: up to COLUMNS columns that share a matrix.

struct Product {
    // The part: `rows` rows, in `tiles` tiles, of each of `matrices` matrices.
    first_matrix: u32,
    matrices: u32,
    rows: u32,
    tiles: u32,
    // The window.
    first_column: u32,
    columns: u32,
    // In vectors of `input_vectors`.
    input_start: u32,
    input_stride: u32,
    // In words of `output`.
    output_start: u32,
    output_stride: u32,
    // For batches: their columns, the matrices along the inner axis, and how often each such run of matrices repeats.
    batch_columns: u32,
    inner_matrices: u32,
    outer_repeat: u32,
    // For experts. Ids are in words of `input_words`.
    experts: u32,
    slots: u32,
    slots_per_input: u32,
    ids_start: u32,
    ids_stride: u32,
    routes_start: u32,
    // Always 1, which compilers cannot know. What is multiplied by it is neither unrolled nor folded.
    one: u32,
}

struct Job {
    matrix: u32,
    first: u32,
    count: u32,
}

@group(0) @binding(0) var<uniform> product: Product;
// The caller's activations and ids, or twice the workspace.
@group(1) @binding(0) var<storage, read> input_vectors: array<vec4<u32>>;
@group(1) @binding(1) var<storage, read> input_words: array<u32>;

fn is_in_this_part(job: Job) -> bool {
    return job.count > 0u && job.matrix - product.first_matrix < product.matrices;
}

fn first_tile_of(job: Job) -> u32 {
    return (job.matrix - product.first_matrix) * product.tiles;
}

// Where a column's activations start. Columns past the job's end repeat its last, and are never stored.
fn input_start_of(job: Job, column: u32) -> u32 {
    return product.input_start + input_column(job, min(column, job.count - 1u)) * product.input_stride;
}
