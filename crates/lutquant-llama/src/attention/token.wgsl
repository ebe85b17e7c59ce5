// All of attention for one token: the norms, the rotary embedding, the cache write, and the softmax over what is cached.
//
// A workgroup takes one split for QUERIES heads that share their keys and values. In it, each *team* of OCTETS threads
// takes every TEAMS-th position, eight at a step, and keeps a softmax of its own. Those are joined at the end.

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
const STEP = 8u * TEAMS;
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

// The token's queries, and then its key.
var<workgroup> prepared: array<Octet, (QUERIES + 1u) * OCTETS>;
// First each thread's share of eight scores, and at the end its share of the result.
var<workgroup> shares: array<array<vec4f, THREADS>, 2>;
var<workgroup> scores: array<array<vec4f, TEAMS>, 2>;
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

// A thread's octet of the positions of a step.
struct Step {
    keys: array<Cached, 8>,
    values: array<Cached, 8>,
}

struct Softmax {
    weighted: Octet,
    highest: f32,
    total: f32,
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) index: u32) {
    let split = split_of(workgroup.z);
    if split >= split_count() {
        return;
    }
    thread = index;
    for_keys = Place(index % TEAMS, index / TEAMS);
    for_values = Place(index / OCTETS, index % OCTETS);
    let kv_head = workgroup.x / WORKGROUPS_PER_KV_HEAD;
    let first_head = kv_head * GROUP + workgroup.x % WORKGROUPS_PER_KV_HEAD * QUERIES;
    let last_head = kv_head * GROUP + GROUP - 1u;
    let now = batch.position;
    let positions = positions_of(workgroup.z, 0u, 0u);
    let end = positions.first + positions.count;

    // Another workgroup writes this token to the cache, so it is never read from there.
    var step = load_step(kv_head, positions.first, min(end, now));
    let value_at = value_start(0u, kv_head) + 2u * for_values.octet;
    let new_value = to_cached(Octet(qkv[value_at], qkv[value_at + 1u]));
    let is_query = for_values.team < QUERIES;
    let start = select(key_start(0u, kv_head), query_start(0u, min(first_head + for_values.team, last_head)), is_query);
    let own = prepare_head(start, is_query, now, thread);
    if for_values.team <= QUERIES {
        prepared[thread] = own;
    }
    workgroupBarrier();
    let new_key = to_cached(prepared[QUERIES * OCTETS + for_keys.octet]);

    var sums: array<Softmax, QUERIES>;
    for (var query = 0u; query < QUERIES; query++) { // unroll
        sums[query] = Softmax(Octet(), MASKED, 0.0);
    }
    for (var done = 0u; done < positions.count; done += STEP) {
        let first = positions.first + done;
        if done > 0u {
            step = load_step(kv_head, first, min(end, now));
        }
        for (var i = 0u; i < 8u; i++) { // unroll
            if first + i * TEAMS + for_keys.team == now {
                step.keys[i] = new_key;
            }
            if first + i * TEAMS + for_values.team == now {
                step.values[i] = new_value;
            }
        }
        for (var query = 0u; query < QUERIES; query++) { // unroll
            score(step, prepared[query * OCTETS + for_keys.octet], first, end);
            sums[query] = add_values(sums[query], step);
        }
    }

    if first_head % GROUP == 0u && split + 1u == split_count() {
        if for_keys.team == 0u {
            keys[key_index(kv_head, now, for_keys.octet)] = new_key;
        }
        if for_values.team == 0u {
            values[value_index(kv_head, now, for_values.octet)] = new_value;
        }
    }
    for (var query = 0u; query < QUERIES; query++) { // unroll
        if query > 0u {
            workgroupBarrier();
        }
        share(sums[query]);
        if thread < VECTORS && first_head + query <= last_head {
            store_partial(join_teams(thread), split, 0u, first_head + query, thread);
        }
    }
}

// Zeros stand in from `end` on.
fn load_step(kv_head: u32, first: u32, end: u32) -> Step {
    var step: Step;
    for (var i = 0u; i < 8u; i++) { // unroll
        let position = first + i * TEAMS + vec2(for_keys.team, for_values.team);
        if position.x < end {
            step.keys[i] = keys[key_index(kv_head, position.x, for_keys.octet)];
        }
        if position.y < end {
            step.values[i] = values[value_index(kv_head, position.y, for_values.octet)];
        }
    }
    return step;
}

// Fills `scores`.
fn score(step: Step, query: Octet, first: u32, end: u32) {
    var dots: array<f32, 8>;
    for (var i = 0u; i < 8u; i++) { // unroll
        let key = from_cached(step.keys[i]);
        dots[i] = dot(query[0], key[0]) + dot(query[1], key[1]);
    }
    shares[0][thread] = vec4(dots[0], dots[1], dots[2], dots[3]);
    shares[1][thread] = vec4(dots[4], dots[5], dots[6], dots[7]);
    workgroupBarrier();

    for (var four = for_keys.octet; four < 2u; four += OCTETS) {
        var sum = vec4(0.0);
        for (var octet = 0u; octet < OCTETS; octet++) { // unroll
            sum += shares[four][octet * TEAMS + for_keys.team];
        }
        let positions = first + for_keys.team + (4u * four + vec4(0u, 1u, 2u, 3u)) * TEAMS;
        scores[four][for_keys.team] = select(vec4(MASKED), sum, positions < vec4(end));
    }
    workgroupBarrier();
}

fn add_values(sum: Softmax, step: Step) -> Softmax {
    let own = array(scores[0][for_values.team], scores[1][for_values.team]);
    let highest = max(sum.highest, max_of(max(own[0], own[1])));
    let fade = weigh(vec4(sum.highest), vec4(highest)).x;
    let weights = array(weigh(own[0], vec4(highest)), weigh(own[1], vec4(highest)));
    var weighted = sum.weighted * fade;
    for (var i = 0u; i < 8u; i++) { // unroll
        weighted += from_cached(step.values[i]) * weights[i / 4u][i % 4u];
    }
    return Softmax(weighted, highest, sum.total * fade + sum_of(weights[0] + weights[1]));
}

// Fills `shares` and `softmaxes`.
fn share(sum: Softmax) {
    shares[0][thread] = sum.weighted[0];
    shares[1][thread] = sum.weighted[1];
    if for_values.octet == 0u {
        softmaxes[for_values.team] = vec2(sum.highest, sum.total);
    }
    workgroupBarrier();
}

fn join_teams(vector: u32) -> Partial {
    var sum = Partial(vec4(0.0), MASKED, 0.0);
    for (var team = 0u; team < TEAMS; team++) {
        sum.highest = max(sum.highest, softmaxes[team].x);
    }
    for (var team = 0u; team < TEAMS; team++) {
        let weight = weigh(vec4(softmaxes[team].x), vec4(sum.highest)).x;
        sum.total += weight * softmaxes[team].y;
        sum.weighted += weight * shares[vector % 2u][team * OCTETS + vector / 2u];
    }
    return sum;
}
