// What queries and keys go through before they meet: the norm of each head, and the rotary embedding.

// import lutquant-llama/attention/layout: HALVES, HEAD_SIZE, KEY_GAINS, OCTETS, Octet, QUERY_GAINS, vectors_of
// slot kernel: THREADS, constants, qkv, rotations
const HAS_NORMS = false; // param
const EPSILON = 1e-5; // param
const QUERY_SCALE = 1.0; // param: with log2(e), so that a score is a power of 2
const FINE_POSITIONS = 256u; // param: see rotary.rs

var<workgroup> squares: array<f32, THREADS>;

// An octet of the query or key at `start` in `qkv`. All threads call this once, and OCTETS in a row share a head.
fn prepare_head(start: u32, is_query: bool, position: u32, thread: u32) -> Octet {
    let octet = thread % OCTETS;
    let vectors = vectors_of(octet);
    let fine = rotations[position % FINE_POSITIONS * OCTETS + octet];
    let coarse = rotations[(FINE_POSITIONS + position / FINE_POSITIONS) * OCTETS + octet];
    var numbers = Octet(qkv[start + vectors.x], qkv[start + vectors.y]);
    if HAS_NORMS {
        let gains = select(KEY_GAINS, QUERY_GAINS, is_query) + vectors;
        squares[thread] = dot(numbers[0], numbers[0]) + dot(numbers[1], numbers[1]);
        numbers = Octet(numbers[0] * constants[gains.x], numbers[1] * constants[gains.y]);
        workgroupBarrier();
        var sum = 0.0;
        for (var i = 0u; i < OCTETS; i++) { // unroll
            sum += squares[thread - octet + i];
        }
        numbers *= inverseSqrt(sum / f32(HEAD_SIZE) + EPSILON);
    }
    if octet >= HALVES {
        numbers = Octet(vec4(numbers[0].xz, numbers[1].xz), vec4(numbers[0].yw, numbers[1].yw));
    }
    return rotate(rotate(numbers, fine), coarse) * select(1.0, QUERY_SCALE, is_query);
}

// `turns` holds the pairs' cosines, and their sines.
fn rotate(pairs: Octet, turns: Octet) -> Octet {
    return Octet(pairs[0] * turns[0] - pairs[1] * turns[1], pairs[0] * turns[1] + pairs[1] * turns[0]);
}
