// Causal attention for a batch of tokens, a tile of positions at a time, with a running softmax. It needs no feature.
//
// A thread takes four rows, the components of its vectors: first for their scores with four keys of the tile, and then
// for one octet of their results.

// import lutquant-llama/attention/layout: OCTETS, key_index, value_index
// import lutquant-llama/attention/rows: Block, block_of, head_of, last_row, load_query, position_in, token_of
// import lutquant-llama/attention/softmax: Partial, store_partial, weigh
// import lutquant-llama/attention/splits: Splits, sees, split_count, split_of
// import lutquant-llama/gpu/common: Batch, MASKED
// slot cache (lutquant-llama/attention/cache_f16 or lutquant-llama/attention/cache_f32): Cached, from_cached
const ROW_GROUPS = 8u; // param: the groups of four rows in a workgroup
const STAGED_OCTETS = 1u; // param: a divisor of OCTETS
const THREADS = ROW_GROUPS * OCTETS;
const BLOCK_M = 4u * ROW_GROUPS;
const TILE = 4u * OCTETS;
// A tile may not fit workgroup memory, so it is staged in pieces: STAGED_OCTETS octets of all its keys at a time, and
// then the whole values of 4 * STAGED_OCTETS positions at a time.
const STAGED = STAGED_OCTETS * TILE;

const_assert OCTETS % STAGED_OCTETS == 0u;

@group(0) @binding(0) var<uniform> args: Splits;
@group(0) @binding(1) var<uniform> batch: Batch;
@group(0) @binding(2) var<storage, read> constants: array<vec4f>;
@group(0) @binding(3) var<storage, read> qkv: array<vec4f>;
@group(0) @binding(4) var<storage, read> keys: array<Cached>;
@group(0) @binding(5) var<storage, read> values: array<Cached>;
@group(0) @binding(6) var<storage, read_write> partials: array<vec4f>;
@group(0) @binding(7) var<storage, read_write> attended: array<vec4f>;

var<workgroup> staged: array<Cached, STAGED>;
// A piece of each row group's queries, and later its weights. The padding puts row groups in different banks.
var<workgroup> by_row: array<array<vec4f, max(8u * STAGED_OCTETS, TILE) + 1u>, ROW_GROUPS>;
// Each thread's highest scores, and at the end its sums of weights.
var<workgroup> by_thread: array<vec4f, THREADS>;

var<private> thread: u32;
var<private> row_group: u32;
var<private> octet: u32;
// The two halves of the thread's octet of the results.
var<private> low: mat4x4f;
var<private> high: mat4x4f;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) index: u32) {
    let split = split_of(workgroup.z);
    if split >= split_count() {
        return;
    }
    thread = index;
    row_group = index / OCTETS;
    octet = index % OCTETS;
    let block = block_of(workgroup);
    let rows = block.first_row + 4u * row_group + vec4(0u, 1u, 2u, 3u);
    let tokens = vec4(token_of(rows.x), token_of(rows.y), token_of(rows.z), token_of(rows.w));

    var highest = vec4(MASKED);
    var totals = vec4(0.0);
    for (var done = 0u; done < block.positions.count; done += TILE) {
        var scores = score(block, rows, done);
        for (var i = 0u; i < 4u; i++) { // unroll
            let offset = done + i * OCTETS + octet;
            let is_seen = sees(batch.position + tokens, vec4(block.positions.first + offset));
            scores[i] = select(vec4(MASKED), scores[i], is_seen & vec4(offset < block.positions.count));
        }
        by_thread[thread] = max(max(scores[0], scores[1]), max(scores[2], scores[3]));
        workgroupBarrier();

        var raised = highest;
        for (var i = 0u; i < OCTETS; i++) {
            raised = max(raised, by_thread[row_group * OCTETS + i]);
        }
        let fade = weigh(highest, raised);
        highest = raised;
        totals *= fade;
        low = scale_rows(low, fade);
        high = scale_rows(high, fade);
        for (var i = 0u; i < 4u; i++) { // unroll
            let weight = weigh(scores[i], raised);
            totals += weight;
            by_row[row_group][i * OCTETS + octet] = weight;
        }
        add_values(block, done);
    }

    by_thread[thread] = totals;
    workgroupBarrier();
    var total = vec4(0.0);
    for (var i = 0u; i < OCTETS; i++) {
        total += by_thread[row_group * OCTETS + i];
    }
    var results = array(transpose(low), transpose(high));
    for (var i = 0u; i < 8u; i++) {
        let row = i / 2u;
        if rows[row] <= last_row() {
            let partial = Partial(results[i % 2u][row], highest[row], total[row]);
            store_partial(partial, split, tokens[row], head_of(block, rows[row]), 2u * octet + i % 2u);
        }
    }
}

// The scores of the thread's rows with four keys that lie OCTETS positions apart.
fn score(block: Block, rows: vec4u, done: u32) -> mat4x4f {
    var scores = mat4x4f();
    for (var first = 0u; first < OCTETS; first += STAGED_OCTETS) {
        for (var i = 0u; i < STAGED; i += THREADS) {
            let at = i + thread;
            if STAGED % THREADS == 0u || at < STAGED {
                staged[at] = keys[key_index(block.kv_head, position_in(block, done + at % TILE), first + at / TILE)];
            }
        }
        if octet / STAGED_OCTETS == first / STAGED_OCTETS {
            stage_queries(block, rows);
        }
        workgroupBarrier();

        // Unrolled, this would have compilers load several octets ahead, for which there are no registers.
        for (var at = 0u; at < STAGED_OCTETS; at += args.one) {
            let query = array(four_by_row(at, STAGED_OCTETS), four_by_row(4u * STAGED_OCTETS + at, STAGED_OCTETS));
            for (var i = 0u; i < 4u; i++) { // unroll
                let key = from_cached(staged[at * TILE + i * OCTETS + octet]);
                scores[i] = add_product(add_product(scores[i], query[0], key[0]), query[1], key[1]);
            }
        }
        workgroupBarrier();
    }
    return scores;
}

// The thread's octet of its four rows, as eight vectors with a number of each row.
fn stage_queries(block: Block, rows: vec4u) {
    let a = load_query(block, rows.x, octet);
    let b = load_query(block, rows.y, octet);
    let c = load_query(block, rows.z, octet);
    let d = load_query(block, rows.w, octet);
    let columns = array(transpose(mat4x4(a[0], b[0], c[0], d[0])), transpose(mat4x4(a[1], b[1], c[1], d[1])));
    for (var i = 0u; i < 8u; i++) { // unroll
        by_row[row_group][i * STAGED_OCTETS + octet % STAGED_OCTETS] = columns[i / 4u][i % 4u];
    }
}

// Adds the tile's values to the results, by the weights in `by_row`.
fn add_values(block: Block, done: u32) {
    for (var first = 0u; first < TILE; first += 4u * STAGED_OCTETS) {
        for (var i = 0u; i < STAGED; i += THREADS) {
            let at = i + thread;
            if STAGED % THREADS == 0u || at < STAGED {
                staged[at] = values[value_index(block.kv_head, position_in(block, done + first + at / OCTETS), octet)];
            }
        }
        workgroupBarrier();

        for (var key = 0u; key < 4u * STAGED_OCTETS; key += 4u * args.one) {
            let weights = four_by_row(first + key, 1u);
            let a = from_cached(staged[key * OCTETS + octet]);
            let b = from_cached(staged[(key + 1u) * OCTETS + octet]);
            let c = from_cached(staged[(key + 2u) * OCTETS + octet]);
            let d = from_cached(staged[(key + 3u) * OCTETS + octet]);
            low = add_products(low, weights, transpose(mat4x4(a[0], b[0], c[0], d[0])));
            high = add_products(high, weights, transpose(mat4x4(a[1], b[1], c[1], d[1])));
        }
        workgroupBarrier();
    }
}

fn four_by_row(first: u32, stride: u32) -> mat4x4f {
    let own = &by_row[row_group];
    return mat4x4((*own)[first], (*own)[first + stride], (*own)[first + 2u * stride], (*own)[first + 3u * stride]);
}

// `sum + matrix * vector`, as one chain of multiply-adds.
fn add_product(sum: vec4f, matrix: mat4x4f, vector: vec4f) -> vec4f {
    let first = fma(matrix[1], vector.yyyy, fma(matrix[0], vector.xxxx, sum));
    return fma(matrix[3], vector.wwww, fma(matrix[2], vector.zzzz, first));
}

// `sum + a * b`.
fn add_products(sum: mat4x4f, a: mat4x4f, b: mat4x4f) -> mat4x4f {
    return mat4x4(
        add_product(sum[0], a, b[0]),
        add_product(sum[1], a, b[1]),
        add_product(sum[2], a, b[2]),
        add_product(sum[3], a, b[3]),
    );
}

fn scale_rows(matrix: mat4x4f, factors: vec4f) -> mat4x4f {
    return mat4x4(matrix[0] * factors, matrix[1] * factors, matrix[2] * factors, matrix[3] * factors);
}
