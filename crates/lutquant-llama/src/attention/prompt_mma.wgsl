// Causal attention for a batch of tokens, on cooperative matrices: f16 queries, keys, weights and values, and f32 sums.
//
// A subgroup takes MMA_DIM rows, and keeps their queries and results in fragments. Each step takes BLOCK_N positions,
// whose scores pass through workgroup memory, where ROW_THREADS threads turn a row of them into weights.
//
// Threads cannot scale the rows of a fragment in place. So a row's weights are relative to a score that is raised only
// when another exceeds it by SLACK, which seldom happens after the first step.

enable subgroups;

// import common/mma: Acc, FragA, FragB, MMA_DIM
// import lutquant-llama/attention/cache_f16: Cached, from_cached, within_f16
// import lutquant-llama/attention/layout: HEAD_SIZE, OCTETS, Octet, VECTORS, key_index, value_index
// import lutquant-llama/attention/rows: Block, block_of, head_of, last_row, load_query, position_in, token_of
// import lutquant-llama/attention/softmax: Partial, store_partial, weigh
// import lutquant-llama/attention/splits: Splits, sees, split_count, split_of
// import lutquant-llama/gpu/common: Batch, MASKED, max_of, sum_of
const WIDTH = 32u; // param: of every subgroup
const BLOCK_M = 64u; // param
const BLOCK_N = 64u; // param
const THREADS = BLOCK_M / MMA_DIM * WIDTH;
const ROW_THREADS = THREADS / BLOCK_M;
// As a power of 2. Weights then stay far below f16's largest.
const SLACK = 8.0;

const FRAGS_D = HEAD_SIZE / MMA_DIM;
const FRAGS_N = BLOCK_N / MMA_DIM;
const FRAG_VECTORS = MMA_DIM / 4u;
// A thread's share of a step: octets of keys or values, and vectors of its row's scores.
const LOADS = (BLOCK_N * OCTETS + THREADS - 1u) / THREADS;
const OWN_VECTORS = BLOCK_N / 4u / ROW_THREADS;
// The results pass through `scores` in this many rounds.
const ROUNDS = (FRAGS_D + FRAGS_N - 1u) / FRAGS_N;

// In vectors, with padding for the memory banks.
const HEAD_LINE = VECTORS + 2u;
const SCORE_LINE = BLOCK_N / 4u + 1u;
const WEIGHT_LINE = BLOCK_N / 4u + 2u;

const_assert HEAD_SIZE % MMA_DIM == 0u && BLOCK_M % BLOCK_N == 0u && OWN_VECTORS * ROW_THREADS * 4u == BLOCK_N;

@group(0) @binding(0) var<uniform> args: Splits;
@group(0) @binding(1) var<uniform> batch: Batch;
@group(0) @binding(2) var<storage, read> constants: array<vec4f>;
@group(0) @binding(3) var<storage, read> qkv: array<vec4f>;
@group(0) @binding(4) var<storage, read> keys: array<Cached>;
@group(0) @binding(5) var<storage, read> values: array<Cached>;
@group(0) @binding(6) var<storage, read_write> partials: array<vec4f>;
@group(0) @binding(7) var<storage, read_write> attended: array<vec4f>;

// BLOCK_N queries, keys or values.
var<workgroup> staged: array<vec4<f16>, BLOCK_N * HEAD_LINE>;
var<workgroup> scores: array<vec4f, BLOCK_M * SCORE_LINE>;
var<workgroup> weights: array<vec4<f16>, BLOCK_M * WEIGHT_LINE>;
// Each thread's highest score of the step, and at the end its sum of weights.
var<workgroup> by_thread: array<f32, THREADS>;
// Where the last step ends in which a row with results raised its score. Steps take turns among four, since a single
// word would misalign the arrays above: see common/mma.
var<workgroup> raised_until: array<atomic<u32>, 4>;

alias Queries = array<FragA, FRAGS_D>;
alias Results = array<Acc, FRAGS_D>;
alias Loaded = array<Cached, LOADS>;

struct Softmax {
    highest: f32,
    // Of the thread's own weights.
    total: f32,
    // What the results of earlier steps must be multiplied by.
    fade: f32,
}

var<private> thread: u32;
// Within the block: the row whose scores the thread takes, the first vector of them, and its subgroup's first row.
var<private> row: u32;
var<private> first_vector: u32;
var<private> fragment_row: u32;

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) workgroup: vec3u,
    @builtin(local_invocation_index) index: u32,
    @builtin(subgroup_id) subgroup: u32,
) {
    let split = split_of(workgroup.z);
    if split >= split_count() {
        return;
    }
    thread = index;
    row = index % BLOCK_M;
    first_vector = index / BLOCK_M * OWN_VECTORS;
    fragment_row = subgroup * MMA_DIM;
    let block = block_of(workgroup);
    if thread < 4u {
        atomicStore(&raised_until[thread], 0u);
    }

    var next_keys = load_keys(block, 0u);
    var queries: Queries;
    load_queries(&queries, block);
    var results: Results;
    var softmax = Softmax(MASKED, 0.0, 1.0);
    for (var done = 0u; done < block.positions.count; done += BLOCK_N) {
        stage_keys(next_keys);
        let next_values = load_values(block, done);
        workgroupBarrier();
        score(&queries);
        workgroupBarrier();

        stage_values(next_values);
        next_keys = load_keys(block, done + BLOCK_N);
        softmax = weigh_scores(softmax, block, done);
        workgroupBarrier();
        if atomicLoad(&raised_until[done / BLOCK_N % 4u]) > done {
            fade_results(&results, softmax.fade);
        }
        add_values(&results);
        workgroupBarrier();
    }
    store_results(&results, softmax, block, split);
}

// Staging

fn stage(line: u32, octet: u32, numbers: Octet) {
    if BLOCK_N * OCTETS % THREADS == 0u || (line < BLOCK_N && octet < OCTETS) {
        staged[line * HEAD_LINE + 2u * octet] = vec4<f16>(numbers[0]);
        staged[line * HEAD_LINE + 2u * octet + 1u] = vec4<f16>(numbers[1]);
    }
}

fn load_queries(queries: ptr<function, Queries>, block: Block) {
    for (var first = 0u; first < BLOCK_M; first += BLOCK_N) {
        for (var load = 0u; load < LOADS; load++) { // unroll
            let at = load * THREADS + thread;
            let query = load_query(block, block.first_row + first + at / OCTETS, at % OCTETS);
            stage(at / OCTETS, at % OCTETS, Octet(within_f16(query[0]), within_f16(query[1])));
        }
        workgroupBarrier();
        if fragment_row - first < BLOCK_N {
            for (var d = 0u; d < FRAGS_D; d++) { // unroll
                (*queries)[d] = coopLoadT<FragA>(&staged[(fragment_row - first) * HEAD_LINE + d * FRAG_VECTORS], HEAD_LINE);
            }
        }
        workgroupBarrier();
    }
}

fn load_keys(block: Block, done: u32) -> Loaded {
    var loaded: Loaded;
    for (var load = 0u; load < LOADS; load++) { // unroll
        let at = load * THREADS + thread;
        let octet = min(at / BLOCK_N, OCTETS - 1u);
        loaded[load] = keys[key_index(block.kv_head, position_in(block, done + at % BLOCK_N), octet)];
    }
    return loaded;
}

fn stage_keys(loaded: Loaded) {
    for (var load = 0u; load < LOADS; load++) { // unroll
        let at = load * THREADS + thread;
        stage(at % BLOCK_N, at / BLOCK_N, from_cached(loaded[load]));
    }
}

fn load_values(block: Block, done: u32) -> Loaded {
    var loaded: Loaded;
    for (var load = 0u; load < LOADS; load++) { // unroll
        let at = load * THREADS + thread;
        loaded[load] = values[value_index(block.kv_head, position_in(block, done + at / OCTETS), at % OCTETS)];
    }
    return loaded;
}

fn stage_values(loaded: Loaded) {
    for (var load = 0u; load < LOADS; load++) { // unroll
        let at = load * THREADS + thread;
        stage(at / OCTETS, at % OCTETS, from_cached(loaded[load]));
    }
}

// A step

fn score(queries: ptr<function, Queries>) {
    for (var n = 0u; n < FRAGS_N; n++) {
        var sum = Acc();
        for (var d = 0u; d < FRAGS_D; d++) { // unroll
            let key = coopLoad<FragB>(&staged[n * MMA_DIM * HEAD_LINE + d * FRAG_VECTORS], HEAD_LINE);
            sum = coopMultiplyAdd((*queries)[d], key, sum);
        }
        coopStoreT(sum, &scores[fragment_row * SCORE_LINE + n * FRAG_VECTORS], SCORE_LINE);
    }
}

// Fills `weights` from `scores`.
fn weigh_scores(before: Softmax, block: Block, done: u32) -> Softmax {
    let now = vec4(batch.position + token_of(block.first_row + row));
    var own: array<vec4f, OWN_VECTORS>;
    var own_highest = vec4(MASKED);
    for (var i = 0u; i < OWN_VECTORS; i++) { // unroll
        let offsets = done + 4u * (first_vector + i) + vec4(0u, 1u, 2u, 3u);
        let is_seen = sees(now, block.positions.first + offsets) & (offsets < vec4(block.positions.count));
        own[i] = select(vec4(MASKED), scores[row * SCORE_LINE + first_vector + i], is_seen);
        own_highest = max(own_highest, own[i]);
    }
    by_thread[thread] = max_of(own_highest);
    workgroupBarrier();

    var highest = MASKED;
    for (var i = 0u; i < ROW_THREADS; i++) { // unroll
        highest = max(highest, by_thread[i * BLOCK_M + row]);
    }
    var softmax = Softmax(before.highest, before.total, 1.0);
    if highest > before.highest + SLACK {
        let fade = weigh(vec4(before.highest), vec4(highest)).x;
        softmax = Softmax(highest, before.total * fade, fade);
        if before.highest > MASKED {
            atomicStore(&raised_until[done / BLOCK_N % 4u], done + BLOCK_N);
        }
    }
    for (var i = 0u; i < OWN_VECTORS; i++) { // unroll
        let four = weigh(own[i], vec4(softmax.highest));
        weights[row * WEIGHT_LINE + first_vector + i] = vec4<f16>(four);
        softmax.total += sum_of(four);
    }
    return softmax;
}

fn add_values(results: ptr<function, Results>) {
    for (var n = 0u; n < FRAGS_N; n++) {
        let weight = coopLoadT<FragA>(&weights[fragment_row * WEIGHT_LINE + n * FRAG_VECTORS], WEIGHT_LINE);
        for (var d = 0u; d < FRAGS_D; d++) { // unroll
            let value = coopLoadT<FragB>(&staged[n * MMA_DIM * HEAD_LINE + d * FRAG_VECTORS], HEAD_LINE);
            (*results)[d] = coopMultiplyAdd(weight, value, (*results)[d]);
        }
    }
}

// The results, through `scores`

// Where a subgroup's `d`-th fragment lies in `scores` during its round.
fn spilled_start(d: u32) -> u32 {
    return fragment_row * SCORE_LINE + d % FRAGS_N * FRAG_VECTORS;
}

fn spill(results: ptr<function, Results>, round: u32) {
    for (var d = 0u; d < FRAGS_D; d++) { // unroll
        if d / FRAGS_N == round {
            coopStoreT((*results)[d], &scores[spilled_start(d)], SCORE_LINE);
        }
    }
    workgroupBarrier();
}

fn fade_results(results: ptr<function, Results>, fade: f32) {
    for (var round = 0u; round < ROUNDS; round++) {
        spill(results, round);
        for (var i = 0u; i < OWN_VECTORS; i++) {
            scores[row * SCORE_LINE + first_vector + i] *= fade;
        }
        workgroupBarrier();
        for (var d = 0u; d < FRAGS_D; d++) { // unroll
            if d / FRAGS_N == round {
                (*results)[d] = coopLoadT<Acc>(&scores[spilled_start(d)], SCORE_LINE);
            }
        }
        workgroupBarrier();
    }
}

fn store_results(results: ptr<function, Results>, softmax: Softmax, block: Block, split: u32) {
    by_thread[thread] = softmax.total;
    workgroupBarrier();
    var total = 0.0;
    for (var i = 0u; i < ROW_THREADS; i++) { // unroll
        total += by_thread[i * BLOCK_M + row];
    }
    let own_row = block.first_row + row;
    for (var round = 0u; round < ROUNDS; round++) {
        spill(results, round);
        for (var i = 0u; i < OWN_VECTORS; i++) {
            let vector = round * BLOCK_N / 4u + first_vector + i;
            if own_row <= last_row() && vector < VECTORS {
                let partial = Partial(scores[row * SCORE_LINE + first_vector + i], softmax.highest, total);
                store_partial(partial, split, token_of(own_row), head_of(block, own_row), vector);
            }
        }
        workgroupBarrier();
    }
}
