// Causal attention for a batch of tokens, a tile of positions at a time, with a running softmax.
//
// A row is one query head of one token. A workgroup's rows share one head of keys and values, which are therefore read
// once for all heads of their group. A thread takes four rows, the components of its vectors: first for their scores
// with four keys of the tile, and then for one octet of their results.

// import lutquant-llama/wgsl/attention: CAPACITY, GROUP, HEADS, OCTETS, Octet, Packed, QKV_OCTETS, add_product
// import lutquant-llama/wgsl/attention: key_index, unpack, value_index, weigh
// import lutquant-llama/wgsl/common: Batch, MASKED
const ROW_GROUPS = 8u; // param: the groups of four rows in a workgroup
const STAGED_OCTETS = 1u; // param: a divisor of OCTETS

@group(0) @binding(0) var<uniform> batch: Batch;
@group(0) @binding(1) var<storage, read> qkv: array<Octet>;
@group(0) @binding(2) var<storage, read> keys: array<Packed>;
@group(0) @binding(3) var<storage, read> values: array<Packed>;
@group(0) @binding(4) var<storage, read_write> attended: array<Octet>;

const THREADS = ROW_GROUPS * OCTETS;
const BLOCK_M = 4u * ROW_GROUPS;
const TILE = 4u * OCTETS;
// A tile may not fit workgroup memory, so it is staged in pieces: STAGED_OCTETS octets of all its keys at a time, and
// then the whole values of 4 * STAGED_OCTETS positions at a time.
const STAGED = STAGED_OCTETS * TILE;
const_assert CAPACITY % TILE == 0u && OCTETS % STAGED_OCTETS == 0u;

var<workgroup> staged: array<Packed, STAGED>;
// A piece of each row group's queries, and later its weights. The padding puts row groups in different banks.
var<workgroup> by_row: array<array<vec4f, max(8u * STAGED_OCTETS, TILE) + 1u>, ROW_GROUPS>;
// Each thread's highest scores, and at the end its sums of weights.
var<workgroup> partials: array<vec4f, THREADS>;

var<private> thread: u32;
var<private> row_group: u32;
var<private> octet: u32;
// The two halves of the thread's octet of the results.
var<private> low: mat4x4f;
var<private> high: mat4x4f;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) index: u32) {
    thread = index;
    row_group = index / OCTETS;
    octet = index % OCTETS;
    let kv_head = workgroup.x;
    let last_row = batch.count * GROUP - 1u;
    // The last rows have the most to look at, so they start first.
    let first_row = (last_row / BLOCK_M - workgroup.y) * BLOCK_M;
    let rows = first_row + 4u * row_group + vec4(0u, 1u, 2u, 3u);
    let tokens = min(rows, vec4(last_row)) / GROUP;
    let heads = kv_head * GROUP + rows % GROUP;
    let last_position = batch.position + min(first_row + BLOCK_M - 1u, last_row) / GROUP;

    var highest = vec4(MASKED);
    var totals = vec4(0.0);
    for (var start = 0u; start <= last_position; start += TILE) {
        var scores = score(tokens * QKV_OCTETS + heads * OCTETS + octet, key_index(kv_head, start, 0u));
        for (var i = 0u; i < 4u; i++) {
            scores[i] = select(vec4(MASKED), scores[i], vec4(start + i * OCTETS + octet) <= batch.position + tokens);
        }
        partials[thread] = max(max(scores[0], scores[1]), max(scores[2], scores[3]));
        workgroupBarrier();

        var raised = highest;
        for (var i = 0u; i < OCTETS; i++) {
            raised = max(raised, partials[row_group * OCTETS + i]);
        }
        let fade = weigh(highest, raised);
        highest = raised;
        totals *= fade;
        low = scale_rows(low, fade);
        high = scale_rows(high, fade);
        for (var i = 0u; i < 4u; i++) {
            let weight = weigh(scores[i], raised);
            totals += weight;
            by_row[row_group][i * OCTETS + octet] = weight;
        }
        add_values(value_index(kv_head, start, 0u));
    }

    partials[thread] = totals;
    workgroupBarrier();
    var total = vec4(0.0);
    for (var i = 0u; i < OCTETS; i++) {
        total += partials[row_group * OCTETS + i];
    }
    let results = array(transpose(scale_rows(low, 1.0 / total)), transpose(scale_rows(high, 1.0 / total)));
    for (var i = 0u; i < 4u; i++) {
        if rows[i] <= last_row {
            attended[(tokens[i] * HEADS + heads[i]) * OCTETS + octet] = Octet(results[0][i], results[1][i]);
        }
    }
}

// The scores of the thread's rows with four keys that lie OCTETS positions apart. It stages the octets at `queries`.
fn score(queries: vec4u, first_key: u32) -> mat4x4f {
    var scores = mat4x4f();
    for (var first = 0u; first < OCTETS; first += STAGED_OCTETS) {
        for (var i = 0u; i < STAGED; i += THREADS) {
            let at = i + thread;
            if STAGED % THREADS == 0u || at < STAGED {
                staged[at] = keys[first_key + key_index(0u, at % TILE, first + at / TILE)];
            }
        }
        if octet / STAGED_OCTETS == first / STAGED_OCTETS {
            let rows = array(qkv[queries.x], qkv[queries.y], qkv[queries.z], qkv[queries.w]);
            for (var i = 0u; i < 8u; i++) {
                let four = i / 4u;
                let columns = transpose(mat4x4(rows[0][four], rows[1][four], rows[2][four], rows[3][four]));
                by_row[row_group][i * STAGED_OCTETS + octet % STAGED_OCTETS] = columns[i % 4u];
            }
        }
        workgroupBarrier();

        for (var at = 0u; at < STAGED_OCTETS; at++) {
            let query = array(four_by_row(at, STAGED_OCTETS), four_by_row(4u * STAGED_OCTETS + at, STAGED_OCTETS));
            for (var i = 0u; i < 4u; i++) {
                let key = unpack(staged[at * TILE + i * OCTETS + octet]);
                scores[i] = add_product(add_product(scores[i], query[0], key[0]), query[1], key[1]);
            }
        }
        workgroupBarrier();
    }
    return scores;
}

// Adds the tile's values to the results, by the weights in `by_row`.
fn add_values(first_value: u32) {
    for (var first = 0u; first < TILE; first += 4u * STAGED_OCTETS) {
        for (var i = 0u; i < STAGED; i += THREADS) {
            if STAGED % THREADS == 0u || i + thread < STAGED {
                staged[i + thread] = values[first_value + first * OCTETS + i + thread];
            }
        }
        workgroupBarrier();

        for (var key = 0u; key < 4u * STAGED_OCTETS; key += 4u) {
            let weights = four_by_row(first + key, 1u);
            let at = key * OCTETS + octet + OCTETS * vec4(0u, 1u, 2u, 3u);
            let four = array(unpack(staged[at.x]), unpack(staged[at.y]), unpack(staged[at.z]), unpack(staged[at.w]));
            low = add_products(low, weights, transpose(mat4x4(four[0][0], four[1][0], four[2][0], four[3][0])));
            high = add_products(high, weights, transpose(mat4x4(four[0][1], four[1][1], four[2][1], four[3][1])));
        }
        workgroupBarrier();
    }
}

fn four_by_row(first: u32, stride: u32) -> mat4x4f {
    let own = &by_row[row_group];
    return mat4x4((*own)[first], (*own)[first + stride], (*own)[first + 2u * stride], (*own)[first + 3u * stride]);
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
