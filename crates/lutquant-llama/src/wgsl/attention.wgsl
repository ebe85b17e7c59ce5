// What the attention kernels share: the sizes of heads, the layout of the cache, and the rotary embedding.

// import lutquant-llama/wgsl/common: MASKED
const HEADS = 32u; // param: of queries
const KV_HEADS = 8u; // param
const HEAD_SIZE = 128u; // param: a multiple of 8
const CAPACITY = 4096u; // param: the positions in the cache

// A thread takes eight numbers of a head, an octet: two vectors of f32, or one of packed f16.
alias Octet = mat2x4f;
alias Packed = vec4u;

const OCTETS = HEAD_SIZE / 8u;
// The query heads that share one head of keys and values.
const GROUP = HEADS / KV_HEADS;
// Where a token's keys and values start, after its queries, and where the next token does, in octets.
const KEYS_START = HEADS * OCTETS;
const VALUES_START = KEYS_START + KV_HEADS * OCTETS;
const QKV_OCTETS = VALUES_START + KV_HEADS * OCTETS;
// Queries are scaled once, so that a score is a power of 2.
const QUERY_SCALE = 1.442695041 / sqrt(f32(HEAD_SIZE));

// Neighbouring threads read the keys of neighbouring positions, but the values of neighbouring octets.
fn key_index(head: u32, position: u32, octet: u32) -> u32 {
    return (head * OCTETS + octet) * CAPACITY + position;
}

fn value_index(head: u32, position: u32, octet: u32) -> u32 {
    return (head * CAPACITY + position) * OCTETS + octet;
}

// The rotary embedding. `turns` holds a cosine and a sine for each pair of neighbours.
fn rotate(numbers: Octet, turns: Octet) -> Octet {
    return Octet(rotate_pairs(numbers[0], turns[0]), rotate_pairs(numbers[1], turns[1]));
}

fn rotate_pairs(pairs: vec4f, turns: vec4f) -> vec4f {
    return pairs * turns.xxzz + vec4(-pairs.y, pairs.x, -pairs.w, pairs.z) * turns.yyww;
}

fn pack(numbers: Octet) -> Packed {
    let most = vec4(65504.0);
    let low = clamp(numbers[0], -most, most);
    let high = clamp(numbers[1], -most, most);
    return Packed(pack2x16float(low.xy), pack2x16float(low.zw), pack2x16float(high.xy), pack2x16float(high.zw));
}

fn unpack(packed: Packed) -> Octet {
    return Octet(unpack_four(packed.xy), unpack_four(packed.zw));
}

fn unpack_four(packed: vec2u) -> vec4f {
    return vec4(unpack2x16float(packed.x), unpack2x16float(packed.y));
}

// `sum + matrix * vector`, as one chain of multiply-adds.
fn add_product(sum: vec4f, matrix: mat4x4f, vector: vec4f) -> vec4f {
    let first = fma(matrix[1], vector.yyyy, fma(matrix[0], vector.xxxx, sum));
    return fma(matrix[3], vector.wwww, fma(matrix[2], vector.zzzz, first));
}

// The weights of `scores` where the highest is `highest`, and 0 for those that are masked.
fn weigh(scores: vec4f, highest: vec4f) -> vec4f {
    return select(exp2(max(scores - highest, vec4(-120.0))), vec4(0.0), scores <= vec4(MASKED));
}
