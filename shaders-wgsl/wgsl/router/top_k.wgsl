// Picks a token's SLOTS largest logits, largest first, and takes their softmax. Of equal logits, the lower id comes
// first.
//
// A workgroup takes one token, and sorts by *rank*: how many others come before a logit. Ranking all against all would
// be slow for many experts. So logits are ranked within *blocks*, and then the best of each block against each other.

const EXPERTS = 128u; // param
const SLOTS = 8u; // param
const THREADS = 128u; // param
const BLOCK = min(EXPERTS, 32u);
const BLOCKS = (EXPERTS + BLOCK - 1u) / BLOCK;
const BLOCK_FINALISTS = min(SLOTS, BLOCK);
const FINALISTS = BLOCKS * BLOCK_FINALISTS;
const NAN_BITS = 0x7FC00000u;

const_assert SLOTS > 0u && SLOTS <= EXPERTS;

struct RouterArgs {
    // Where the first token starts, and the stride.
    logits: vec2<u32>,
    ids: vec2<u32>,
    weights: vec2<u32>,
}

@group(0) @binding(0) var<uniform> args: RouterArgs;
@group(0) @binding(1) var<storage, read> logits: array<u32>;
@group(0) @binding(2) var<storage, read_write> ids: array<u32>;
@group(0) @binding(3) var<storage, read_write> weights: array<u32>;

// Those of all experts, with 0 to fill the last block, and then those of the finalists.
var<workgroup> keys: array<u32, BLOCKS * BLOCK + FINALISTS>;
var<workgroup> finalist_ids: array<u32, FINALISTS>;
var<workgroup> chosen_keys: array<u32, SLOTS>;

@compute @workgroup_size(THREADS)
fn main(@builtin(local_invocation_index) thread: u32, @builtin(workgroup_id) group: vec3<u32>) {
    const FIRST_FINALIST = BLOCKS * BLOCK;
    let token = group.x;
    for (var id = thread; id < BLOCKS * BLOCK; id += THREADS) {
        let logit = logits[args.logits.x + token * args.logits.y + min(id, EXPERTS - 1u)];
        keys[id] = select(0u, key_of(logit), id < EXPERTS);
    }
    workgroupBarrier();
    for (var id = thread; id < BLOCKS * BLOCK; id += THREADS) {
        let rank = rank_among(id, id / BLOCK * BLOCK, BLOCK);
        if rank < BLOCK_FINALISTS {
            keys[FIRST_FINALIST + id / BLOCK * BLOCK_FINALISTS + rank] = keys[id];
            finalist_ids[id / BLOCK * BLOCK_FINALISTS + rank] = id;
        }
    }
    workgroupBarrier();
    for (var finalist = thread; finalist < FINALISTS; finalist += THREADS) {
        let slot = rank_among(FIRST_FINALIST + finalist, FIRST_FINALIST, FINALISTS);
        if slot < SLOTS {
            ids[args.ids.x + token * args.ids.y + slot] = finalist_ids[finalist];
            chosen_keys[slot] = keys[FIRST_FINALIST + finalist];
        }
    }
    workgroupBarrier();
    for (var slot = thread; slot < SLOTS; slot += THREADS) {
        var sum = 0.0;
        for (var other = 0u; other < SLOTS; other++) {
            sum += odds_of(other);
        }
        // Drivers may lose a NaN in arithmetic.
        let weight = select(bitcast<u32>(odds_of(slot) / sum), NAN_BITS, chosen_keys[0] == key_of(NAN_BITS));
        weights[args.weights.x + token * args.weights.y + slot] = weight;
    }
}

// Keys order as the logits do, and lie strictly between 0 and the largest u32. Comparing integers gives the same order
// on every device, also for subnormals. The two zeros are equal. A NaN is largest, so it reaches the token's weights.
fn key_of(logit: u32) -> u32 {
    let magnitude = logit & 0x7FFFFFFFu;
    let key = select(0x80000000u + magnitude, 0x80000000u - magnitude, logit != magnitude);
    return select(key, 0x80000000u + NAN_BITS, magnitude > 0x7F800000u);
}

fn logit_of(key: u32) -> f32 {
    return bitcast<f32>(select(key - 0x80000000u, 0u - key, key < 0x80000000u));
}

// How many of the `count` keys from `first` on come before the one at `own`.
fn rank_among(own: u32, first: u32, count: u32) -> u32 {
    let key = keys[own];
    var rank = 0u;
    for (var i = 0u; i < count; i++) {
        rank += u32(keys[first + i] + u32(first + i < own) > key);
    }
    return rank;
}

// Against the largest logit, so `exp` cannot overflow.
fn odds_of(slot: u32) -> f32 {
    return exp(max(logit_of(chosen_keys[slot]) - logit_of(chosen_keys[0]), -110.0));
}
