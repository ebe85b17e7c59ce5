// Causal attention for a batch of tokens, a tile of positions at a time, with a running softmax.
//
// A row is one query head of one token. A workgroup's rows share one head of keys and values, which are therefore read
// once for all heads of their group. A thread takes four rows, the components of its vectors: first for their scores
// with four keys of the tile, and then for one octet of their results.

@group(0) @binding(0) var<uniform> batch: Batch;
@group(0) @binding(1) var<storage> qkv: array<Octet>;
@group(0) @binding(2) var<storage> keys: array<Packed>;
@group(0) @binding(3) var<storage> values: array<Packed>;
@group(0) @binding(4) var<storage, read_write> attended: array<Octet>;

const THREADS = ROW_GROUPS * OCTETS;
const ROWS = 4u * ROW_GROUPS;
const TILE = 4u * OCTETS;
const_assert CAPACITY % TILE == 0u;

// Each thread's highest scores, and at the end its sums of weights.
var<workgroup> partials: array<vec4f, THREADS>;
// The extra one puts row groups in different banks.
var<workgroup> weights: array<array<vec4f, TILE + 1u>, ROW_GROUPS>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let kv_head = workgroup.x;
    let row_group = thread / OCTETS;
    let octet = thread % OCTETS;
    let last_row = batch.count * GROUP - 1u;
    // The last rows have the most to look at, so they start first.
    let first_row = (last_row / ROWS - workgroup.y) * ROWS;
    let rows = first_row + 4u * row_group + vec4(0u, 1u, 2u, 3u);
    let tokens = min(rows, vec4(last_row)) / GROUP;
    let heads = kv_head * GROUP + rows % GROUP;
    let last_position = batch.position + min(first_row + ROWS - 1u, last_row) / GROUP;

    var highest = vec4(MASKED);
    var totals = vec4(0.0);
    var result: array<vec4f, 8>;
    for (var start = 0u; start <= last_position; start += TILE) {
        var scores = score(tokens * QKV_OCTETS + heads * OCTETS, key_index(kv_head, start + octet, 0u));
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
        for (var i = 0u; i < 4u; i++) {
            let weight = weigh(scores[i], raised);
            totals += weight;
            weights[row_group][i * OCTETS + octet] = weight;
        }
        for (var i = 0u; i < 8u; i++) {
            result[i] *= fade;
        }
        workgroupBarrier();

        for (var key = 0u; key < TILE; key++) {
            let weight = weights[row_group][key];
            let value = unpack(values[value_index(kv_head, start + key, octet)]);
            for (var i = 0u; i < 8u; i++) {
                result[i] = fma(weight, vec4(value[i / 4u][i % 4u]), result[i]);
            }
        }
    }

    partials[thread] = totals;
    workgroupBarrier();
    var total = vec4(0.0);
    for (var i = 0u; i < OCTETS; i++) {
        total += partials[row_group * OCTETS + i];
    }
    let low = transpose(mat4x4(result[0], result[1], result[2], result[3]));
    let high = transpose(mat4x4(result[4], result[5], result[6], result[7]));
    for (var i = 0u; i < 4u; i++) {
        if rows[i] <= last_row {
            attended[(tokens[i] * HEADS + heads[i]) * OCTETS + octet] = Octet(low[i], high[i]) * (1.0 / total[i]);
        }
    }
}

// The scores of the four rows whose queries start at `queries`, with four keys that lie OCTETS positions apart.
fn score(queries: vec4u, first_key: u32) -> array<vec4f, 4> {
    var scores: array<vec4f, 4>;
    for (var octet = 0u; octet < OCTETS; octet++) {
        let at = queries + octet;
        let rows = array(qkv[at.x], qkv[at.y], qkv[at.z], qkv[at.w]);
        let low = transpose(mat4x4(rows[0][0], rows[1][0], rows[2][0], rows[3][0]));
        let high = transpose(mat4x4(rows[0][1], rows[1][1], rows[2][1], rows[3][1]));
        for (var i = 0u; i < 4u; i++) {
            let key = unpack(keys[first_key + key_index(0u, i * OCTETS, octet)]);
            scores[i] = add_product(add_product(scores[i], low, key[0]), high, key[1]);
        }
    }
    return scores;
}
