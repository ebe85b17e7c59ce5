// All of attention for one token: the rotary embedding, the cache write, and the softmax over what is cached.
//
// A workgroup takes one query head, and splits the context: each split takes every SPLITS-th position and keeps a
// softmax of its own. Those are merged at the end. A thread takes one octet of eight positions at a time.

// import lutquant-llama/wgsl/attention: GROUP, KEYS_START, OCTETS, Octet, Packed, QUERY_SCALE, VALUES_START, key_index
// import lutquant-llama/wgsl/attention: pack, rotate, unpack, value_index, weigh
// import lutquant-llama/wgsl/common: Batch, MASKED, max_of, sum_of

@group(0) @binding(0) var<uniform> batch: Batch;
@group(0) @binding(1) var<storage, read> rotations: array<Octet>;
@group(0) @binding(2) var<storage, read> qkv: array<Octet>;
@group(0) @binding(3) var<storage, read_write> keys: array<Packed>;
@group(0) @binding(4) var<storage, read_write> values: array<Packed>;
@group(0) @binding(5) var<storage, read_write> attended: array<vec4f>;

const SPLITS = min(256u / OCTETS, 64u);
const THREADS = SPLITS * OCTETS;

// First each thread's share of eight scores, and at the end its share of the result.
var<workgroup> shares: array<array<vec4f, THREADS>, 2>;
var<workgroup> scores: array<array<vec4f, SPLITS>, 2>;
// Each split's highest score, and the sum of its weights.
var<workgroup> softmaxes: array<vec2f, SPLITS>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) head: vec3u, @builtin(local_invocation_index) thread: u32) {
    let kv_head = head.x / GROUP;
    let now = batch.position;
    // Keys and values are laid out differently, so a thread has another split and octet for each.
    let key_split = thread % SPLITS;
    let key_octet = thread / SPLITS;
    let split = thread / OCTETS;
    let octet = thread % OCTETS;

    let turns = rotations[now * OCTETS + key_octet];
    let query = rotate(qkv[head.x * OCTETS + key_octet], turns) * QUERY_SCALE;
    let new_key = pack(rotate(qkv[KEYS_START + kv_head * OCTETS + key_octet], turns));
    let new_value = pack(qkv[VALUES_START + kv_head * OCTETS + octet]);

    var highest = MASKED;
    var total = 0.0;
    var result = Octet();
    for (var start = 0u; start <= now; start += 8u * SPLITS) {
        // Another workgroup writes this token to the cache, so it is never read from there.
        var cached_keys: array<Packed, 8>;
        var cached_values: array<Packed, 8>;
        for (var i = 0u; i < 8u; i++) {
            let first = start + i * SPLITS;
            cached_keys[i] = new_key;
            cached_values[i] = new_value;
            if first + key_split < now {
                cached_keys[i] = keys[key_index(kv_head, first + key_split, key_octet)];
            }
            if first + split < now {
                cached_values[i] = values[value_index(kv_head, first + split, octet)];
            }
        }
        var dots: array<f32, 8>;
        for (var i = 0u; i < 8u; i++) {
            let key = unpack(cached_keys[i]);
            dots[i] = dot(query[0], key[0]) + dot(query[1], key[1]);
        }
        shares[0][thread] = vec4(dots[0], dots[1], dots[2], dots[3]);
        shares[1][thread] = vec4(dots[4], dots[5], dots[6], dots[7]);
        workgroupBarrier();

        for (var four = key_octet; four < 2u; four += OCTETS) {
            var sum = vec4(0.0);
            for (var i = 0u; i < OCTETS; i++) {
                sum += shares[four][i * SPLITS + key_split];
            }
            let positions = start + key_split + (4u * four + vec4(0u, 1u, 2u, 3u)) * SPLITS;
            scores[four][key_split] = select(vec4(MASKED), sum, positions <= vec4(now));
        }
        workgroupBarrier();

        let raised = max(highest, max_of(max(scores[0][split], scores[1][split])));
        let fade = weigh(vec4(highest), vec4(raised)).x;
        let weights = array(weigh(scores[0][split], vec4(raised)), weigh(scores[1][split], vec4(raised)));
        highest = raised;
        total = total * fade + sum_of(weights[0] + weights[1]);
        result *= fade;
        for (var i = 0u; i < 8u; i++) {
            result += unpack(cached_values[i]) * weights[i / 4u][i % 4u];
        }
    }

    if head.x % GROUP == 0u && key_split == 0u {
        keys[key_index(kv_head, now, key_octet)] = new_key;
    }
    if head.x % GROUP == 0u && split == 0u {
        values[value_index(kv_head, now, octet)] = new_value;
    }
    shares[0][thread] = result[0];
    shares[1][thread] = result[1];
    if octet == 0u {
        softmaxes[split] = vec2(highest, total);
    }
    workgroupBarrier();
    if split < 2u {
        attended[2u * (head.x * OCTETS + octet) + split] = merge_splits(octet, split);
    }
}

// Four numbers of the result: the first or the second `four` of an octet.
fn merge_splits(octet: u32, four: u32) -> vec4f {
    var highest = MASKED;
    for (var split = 0u; split < SPLITS; split++) {
        highest = max(highest, softmaxes[split].x);
    }
    var total = 0.0;
    var result = vec4(0.0);
    for (var split = 0u; split < SPLITS; split++) {
        let weight = weigh(vec4(softmaxes[split].x), vec4(highest)).x;
        total += weight * softmaxes[split].y;
        result += weight * shares[four][split * OCTETS + octet];
    }
    return result / total;
}
