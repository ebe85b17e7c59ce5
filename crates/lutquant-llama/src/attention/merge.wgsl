// Joins the splits of the context. A workgroup takes one head of one token, and each team every TEAMS-th split.

// import lutquant-llama/attention/layout: VECTORS
// import lutquant-llama/attention/softmax: NO_POSITIONS, Partial, join, partial_start, store_result
// import lutquant-llama/attention/splits: Splits, split_count
// import lutquant-llama/gpu/common: Batch
const TEAMS = min(256u / VECTORS, 8u);
const THREADS = TEAMS * VECTORS;

@group(0) @binding(0) var<uniform> args: Splits;
@group(0) @binding(1) var<uniform> batch: Batch;
@group(0) @binding(2) var<storage, read> constants: array<vec4f>;
@group(0) @binding(3) var<storage, read> qkv: array<vec4f>;
@group(0) @binding(4) var<storage, read_write> partials: array<vec4f>;
@group(0) @binding(5) var<storage, read_write> attended: array<vec4f>;

var<workgroup> by_thread: array<Partial, THREADS>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let splits = min(split_count(), arrayLength(&partials));
    if splits == 1u {
        return;
    }
    let head = workgroup.x;
    let token = workgroup.y;
    let vector = thread % VECTORS;
    var sum = NO_POSITIONS;
    for (var split = thread / VECTORS; split < splits; split += TEAMS) {
        let start = partial_start(split, token, head);
        let softmax = partials[start + VECTORS];
        sum = join(sum, Partial(partials[start + vector], softmax.x, softmax.y));
    }
    by_thread[thread] = sum;
    workgroupBarrier();

    if thread < VECTORS {
        for (var team = 1u; team < TEAMS; team++) {
            sum = join(sum, by_thread[team * VECTORS + vector]);
        }
        store_result(sum, token, head, vector);
    }
}
