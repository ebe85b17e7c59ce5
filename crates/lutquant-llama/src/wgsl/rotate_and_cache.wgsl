// Before `attend_many`: rotates and scales the queries where they are, and caches the keys and values.
// A workgroup takes one token.

// import lutquant-llama/wgsl/attention: KEYS_START, OCTETS, Octet, Packed, QKV_OCTETS, QUERY_SCALE, VALUES_START
// import lutquant-llama/wgsl/attention: key_index, pack, rotate, value_index
// import lutquant-llama/wgsl/common: Batch

@group(0) @binding(0) var<uniform> batch: Batch;
@group(0) @binding(1) var<storage, read> rotations: array<Octet>;
@group(0) @binding(2) var<storage, read_write> qkv: array<Octet>;
@group(0) @binding(3) var<storage, read_write> keys: array<Packed>;
@group(0) @binding(4) var<storage, read_write> values: array<Packed>;

const THREADS = 256u;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) token: vec3u, @builtin(local_invocation_index) thread: u32) {
    let position = batch.position + token.x;
    for (var at = thread; at < QKV_OCTETS; at += THREADS) {
        let octet = at % OCTETS;
        let numbers = qkv[token.x * QKV_OCTETS + at];
        let rotated = rotate(numbers, rotations[position * OCTETS + octet]);
        if at < KEYS_START {
            qkv[token.x * QKV_OCTETS + at] = rotated * QUERY_SCALE;
        } else if at < VALUES_START {
            keys[key_index((at - KEYS_START) / OCTETS, position, octet)] = pack(rotated);
        } else {
            values[value_index((at - VALUES_START) / OCTETS, position, octet)] = pack(numbers);
        }
    }
}
