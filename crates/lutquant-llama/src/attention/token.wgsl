// All of attention for one token: the norms, the rotary embedding, the cache write, and the softmax over what is cached.
//
// A workgroup takes one split for QUERIES heads that share their keys and values. In it, each *team* of OCTETS threads
// takes every TEAMS-th position, four at a step, and keeps a softmax of its own. Those are joined at the end.

// import lutquant-llama/attention/heads: prepare_head
// import lutquant-llama/attention/layout: GROUP, OCTETS, Octet, VECTORS, key_index, key_start, query_start
// import lutquant-llama/attention/layout: value_index, value_start
// import lutquant-llama/attention/softmax: Partial, store_partial, weigh
// import lutquant-llama/attention/splits: Splits, positions_of, split_count, split_of
// import lutquant-llama/gpu/common: Batch, MASKED, max_of, sum_of
// slot cache (lutquant-llama/attention/cache_f16 or lutquant-llama/attention/cache_f32): Cached, from_cached, to_cached
const QUERIES = 1u; // param
const TEAMS = min(256u / OCTETS, 64u);
const THREADS = TEAMS * OCTETS;
const STEP = 4u * TEAMS;
const WORKGROUPS_PER_KV_HEAD = (GROUP + QUERIES - 1u) / QUERIES;

const_assert QUERIES < TEAMS;

@group(0) @binding(0) var<uniform> args: Splits;
@group(0) @binding(1) var<uniform> batch: Batch;
@group(0) @binding(2) var<storage, read> constants: array<vec4f>;
@group(0) @binding(3) var<storage, read> qkv: array<vec4f>;
@group(0) @binding(4) var<storage, read> rotations: array<Octet>;
@group(0) @binding(5) var<storage, read_write> keys: array<Cached>;
@group(0) @binding(6) var<storage, read_write> values: array<Cached>;
@group(0) @binding(7) var<storage, read_write> partials: array<vec4f>;
@group(0) @binding(8) var<storage, read_write> attended: array<vec4f>;

var<workgroup> queries: array<Octet, QUERIES * OCTETS>;
// Another workgroup may be writing the token's own key and value to the cache, so they are never read from there.
var<workgroup> new_key: array<Cached, OCTETS>;
var<workgroup> new_value: array<Cached, OCTETS>;
// Each thread's share of four scores for each query, and at the end the two halves of its share of a result.
var<workgroup> shares: array<array<vec4f, THREADS>, max(QUERIES, 2u)>;
// By query, team and position.
var<workgroup> scores: array<f32, QUERIES * STEP>;
// Each team's highest score, and the sum of its weights.
var<workgroup> softmaxes: array<vec2f, TEAMS>;

// Keys and values are laid out differently, so a thread has another team and octet for each.
struct Place {
    team: u32,
    octet: u32,
}

var<private> thread: u32;
var<private> for_keys: Place;
var<private> for_values: Place;
var<private> kv_head: u32;

// A thread's octet of the keys or values of a step.
alias Loaded = array<Cached, 4>;

struct Softmax {
    weighted: Octet,
    highest: f32,
    total: f32,
}

alias Softmaxes = array<Softmax, QUERIES>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) index: u32) {
    let split = split_of(workgroup.z);
    if split >= split_count() {
        return;
    }
    thread = index;
    for_keys = Place(index % TEAMS, index / TEAMS);
    for_values = Place(index / OCTETS, index % OCTETS);
    kv_head = workgroup.x / WORKGROUPS_PER_KV_HEAD;
    let first_head = kv_head * GROUP + workgroup.x % WORKGROUPS_PER_KV_HEAD * QUERIES;
    let last_head = kv_head * GROUP + GROUP - 1u;
    let positions = positions_of(workgroup.z, 0u, 0u);
    let end = positions.first + positions.count;
    let cached_end = min(end, batch.position);

    // Keys and values are asked for as soon as their registers are free, so that memory is busy meanwhile.
    var next_keys = load_keys(positions.first, cached_end);
    var next_values = load_values(positions.first, cached_end);
    prepare_token(min(first_head + for_values.team, last_head));
    if first_head % GROUP == 0u && split + 1u == split_count() && thread < OCTETS {
        keys[key_index(kv_head, batch.position, thread)] = new_key[thread];
        values[value_index(kv_head, batch.position, thread)] = new_value[thread];
    }

    var sums: Softmaxes;
    for (var query = 0u; query < QUERIES; query++) { // unroll
        sums[query] = Softmax(Octet(), MASKED, 0.0);
    }
    for (var done = 0u; done < positions.count; done += STEP) {
        let first = positions.first + done;
        share_scores(next_keys, first);
        next_keys = load_keys(first + STEP, cached_end);
        workgroupBarrier();
        sum_scores(first, end);
        workgroupBarrier();
        add_values(&sums, next_values, first);
        next_values = load_values(first + STEP, cached_end);
    }

    for (var query = 0u; query < QUERIES; query++) { // unroll
        if query > 0u {
            workgroupBarrier();
        }
        share_result(sums[query]);
        if thread < VECTORS && first_head + query <= last_head {
            store_partial(join_teams(thread), split, 0u, first_head + query, thread);
        }
    }
}

// Fills `queries`, `new_key` and `new_value`. Each of the first teams takes the query of its `head`, and the next the key.
fn prepare_token(head: u32) {
    let value_at = value_start(0u, kv_head) + 2u * for_values.octet;
    let value = Octet(qkv[value_at], qkv[value_at + 1u]);
    let is_query = for_values.team < QUERIES;
    let start = select(key_start(0u, kv_head), query_start(0u, head), is_query);
    let prepared = prepare_head(start, is_query, batch.position, thread);
    if is_query {
        queries[thread] = prepared;
    } else if for_values.team == QUERIES {
        new_key[for_values.octet] = to_cached(prepared);
        new_value[for_values.octet] = to_cached(value);
    }
    workgroupBarrier();
}

// A team's positions in the step that starts at `first`.
fn positions_from(first: u32, team: u32) -> vec4u {
    return first + team + TEAMS * vec4(0u, 1u, 2u, 3u);
}

// Zeros stand in from `end` on.
fn load_keys(first: u32, end: u32) -> Loaded {
    let positions = positions_from(first, for_keys.team);
    var loaded = Loaded();
    for (var i = 0u; i < 4u; i++) { // unroll
        if positions[i] < end {
            loaded[i] = keys[key_index(kv_head, positions[i], for_keys.octet)];
        }
    }
    return loaded;
}

fn load_values(first: u32, end: u32) -> Loaded {
    let positions = positions_from(first, for_values.team);
    var loaded = Loaded();
    for (var i = 0u; i < 4u; i++) { // unroll
        if positions[i] < end {
            loaded[i] = values[value_index(kv_head, positions[i], for_values.octet)];
        }
    }
    return loaded;
}

// Fills `shares`.
fn share_scores(loaded: Loaded, first: u32) {
    var dots: array<vec4f, QUERIES>;
    for (var i = 0u; i < 4u; i++) { // unroll
        var cached = loaded[i];
        if positions_from(first, for_keys.team)[i] == batch.position {
            cached = new_key[for_keys.octet];
        }
        let key = from_cached(cached);
        for (var query = 0u; query < QUERIES; query++) { // unroll
            let octet = queries[query * OCTETS + for_keys.octet];
            dots[query][i] = dot(octet[0], key[0]) + dot(octet[1], key[1]);
        }
    }
    for (var query = 0u; query < QUERIES; query++) { // unroll
        shares[query][thread] = dots[query];
    }
}

// Fills `scores` from `shares`.
fn sum_scores(first: u32, end: u32) {
    for (var at = thread; at < QUERIES * STEP; at += THREADS) {
        let team = at % STEP / 4u;
        var sum = 0.0;
        for (var octet = 0u; octet < OCTETS; octet++) { // unroll
            sum += shares[at / STEP][octet * TEAMS + team][at % 4u];
        }
        scores[at] = select(MASKED, sum, positions_from(first, team)[at % 4u] < end);
    }
}

fn add_values(sums: ptr<function, Softmaxes>, loaded: Loaded, first: u32) {
    var weights: array<vec4f, QUERIES>;
    for (var query = 0u; query < QUERIES; query++) { // unroll
        let sum = (*sums)[query];
        let at = query * STEP + 4u * for_values.team;
        let own = vec4(scores[at], scores[at + 1u], scores[at + 2u], scores[at + 3u]);
        let highest = max(sum.highest, max_of(own));
        let fade = weigh(vec4(sum.highest), vec4(highest)).x;
        weights[query] = weigh(own, vec4(highest));
        (*sums)[query] = Softmax(sum.weighted * fade, highest, sum.total * fade + sum_of(weights[query]));
    }
    for (var i = 0u; i < 4u; i++) { // unroll
        var cached = loaded[i];
        if positions_from(first, for_values.team)[i] == batch.position {
            cached = new_value[for_values.octet];
        }
        let value = from_cached(cached);
        for (var query = 0u; query < QUERIES; query++) { // unroll
            (*sums)[query].weighted += value * weights[query][i];
        }
    }
}

// Fills `shares` and `softmaxes`.
fn share_result(sum: Softmax) {
    shares[0][thread] = sum.weighted[0];
    shares[1][thread] = sum.weighted[1];
    if for_values.octet == 0u {
        softmaxes[for_values.team] = vec2(sum.highest, sum.total);
    }
    workgroupBarrier();
}

fn join_teams(vector: u32) -> Partial {
    var sum = Partial(vec4(0.0), MASKED, 0.0);
    for (var team = 0u; team < TEAMS; team++) { // unroll
        sum.highest = max(sum.highest, softmaxes[team].x);
    }
    for (var team = 0u; team < TEAMS; team++) { // unroll
        let weight = weigh(vec4(softmaxes[team].x), vec4(sum.highest)).x;
        sum.total += weight * softmaxes[team].y;
        sum.weighted += weight * shares[vector % 2u][team * OCTETS + vector / 2u];
    }
    return sum;
}
