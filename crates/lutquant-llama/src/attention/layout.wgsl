// Where a token's heads lie in `qkv`, and where its keys and values lie in the cache.

const HEADS = 32u; // param: of queries
const KV_HEADS = 8u; // param
const HEAD_SIZE = 128u; // param: a multiple of 8
const HAS_GATES = false; // param: whether each query is followed by its head's gates
const HALVES = 0u; // param: if the rotary pairs lie in two halves, the vectors in each
const CAPACITY = 4096u; // param: the positions in a page of the cache

// A thread takes four rotary pairs of a head, an *octet*: their first numbers in one vector, and their second in another.
alias Octet = mat2x4f;

const OCTETS = HEAD_SIZE / 8u;
const VECTORS = HEAD_SIZE / 4u;
// The query heads that share one head of keys and values.
const GROUP = HEADS / KV_HEADS;

// In vectors, as `qkv` is indexed.
const QUERY_STRIDE = select(1u, 2u, HAS_GATES) * VECTORS;
const KEYS_START = HEADS * QUERY_STRIDE;
const VALUES_START = KEYS_START + KV_HEADS * VECTORS;
const TOKEN_STRIDE = VALUES_START + KV_HEADS * VECTORS;

// In vectors, as `constants` is indexed. Each head's sink fills a vector.
const QUERY_GAINS = 0u;
const KEY_GAINS = VECTORS;
const SINKS = 2u * VECTORS;

fn query_start(token: u32, head: u32) -> u32 {
    return token * TOKEN_STRIDE + head * QUERY_STRIDE;
}

fn key_start(token: u32, head: u32) -> u32 {
    return token * TOKEN_STRIDE + KEYS_START + head * VECTORS;
}

fn value_start(token: u32, head: u32) -> u32 {
    return token * TOKEN_STRIDE + VALUES_START + head * VECTORS;
}

// The two vectors of a query or a key that hold an octet's numbers. Scores do not depend on their order.
fn vectors_of(octet: u32) -> vec2u {
    return select(2u * octet + vec2(0u, 1u), octet + vec2(0u, HALVES), octet < HALVES);
}

// Neighbouring threads read the keys of neighbouring positions, but the values of neighbouring octets.
fn key_index(head: u32, position: u32, octet: u32) -> u32 {
    return (head * OCTETS + octet) * CAPACITY + position % CAPACITY;
}

fn value_index(head: u32, position: u32, octet: u32) -> u32 {
    return (head * CAPACITY + position % CAPACITY) * OCTETS + octet;
}
