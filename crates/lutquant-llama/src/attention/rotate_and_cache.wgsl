// Before a prompt's attention: prepares the queries where they are, and caches the keys and values that fall in a page.
// A workgroup takes TEAMS of one token's heads, queries first and then keys.

// import lutquant-llama/attention/heads: prepare_head
// import lutquant-llama/attention/layout: HEADS, KV_HEADS, OCTETS, Octet, key_index, key_start, query_start
// import lutquant-llama/attention/layout: value_index, value_start, vectors_of
// import lutquant-llama/attention/splits: Splits, is_in_page
// import lutquant-llama/gpu/common: Batch
// slot cache (lutquant-llama/attention/cache_f16 or lutquant-llama/attention/cache_f32): Cached, to_cached
const TEAMS = 8u; // param
const THREADS = TEAMS * OCTETS;

@group(0) @binding(0) var<uniform> args: Splits;
@group(0) @binding(1) var<uniform> batch: Batch;
@group(0) @binding(2) var<storage, read> constants: array<vec4f>;
@group(0) @binding(3) var<storage, read_write> qkv: array<vec4f>;
@group(0) @binding(4) var<storage, read> rotations: array<Octet>;
@group(0) @binding(5) var<storage, read_write> keys: array<Cached>;
@group(0) @binding(6) var<storage, read_write> values: array<Cached>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let token = workgroup.y;
    let position = batch.position + token;
    if !is_in_page(position) {
        return;
    }
    let head = workgroup.x * TEAMS + thread / OCTETS;
    let octet = thread % OCTETS;
    let is_query = head < HEADS;
    let kv_head = min(head - HEADS, KV_HEADS - 1u);
    let start = select(key_start(token, kv_head), query_start(token, head), is_query);
    let prepared = prepare_head(start, is_query, position, thread);
    if is_query {
        let vectors = start + vectors_of(octet);
        qkv[vectors.x] = prepared[0];
        qkv[vectors.y] = prepared[1];
    } else if head < HEADS + KV_HEADS {
        let value = value_start(token, kv_head) + 2u * octet;
        keys[key_index(kv_head, position, octet)] = to_cached(prepared);
        values[value_index(kv_head, position, octet)] = to_cached(Octet(qkv[value], qkv[value + 1u]));
    }
}
