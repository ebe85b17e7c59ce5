// Converts packed E2M1 to floats. A thread makes THREAD_WORDS words of output, and neighbouring threads make
// neighbouring words.

// import call/arena: Arena, bits_within_row, read_input, write_output_bits
// import common/floats: F16, F32
// slot method (e2m1/methods): decode_byte, set_up_method
const THREADS = 256u; // param: a multiple of 16
const THREAD_WORDS = 8u; // param
const OUTPUT = F32; // param: F32, F16 or BF16
const CODES_PER_WORD = select(2u, 1u, OUTPUT == F32);
const OUTPUTS_PER_INPUT = 8u / CODES_PER_WORD;
// Of the 16-bit float that a code becomes. An E2M1 value as f32 is its bf16, followed by zeros.
const BITS_OF_ONE_HALF = select(0x3F00u, 0x3800u, OUTPUT == F16);
const MANTISSA_BITS = select(7u, 10u, OUTPUT == F16);

const_assert THREADS % 16u == 0u;

@group(0) @binding(0) var<uniform> args: Arena;
@group(0) @binding(1) var<storage, read_write> input: array<u32>;
@group(0) @binding(2) var<storage, read_write> output: array<u32>;

@compute @workgroup_size(THREADS)
fn main(@builtin(local_invocation_index) thread: u32, @builtin(workgroup_id) group: vec3<u32>) {
    set_up_method(thread);
    let first = group.x * THREADS * THREAD_WORDS + thread;
    let last_input = (args.output_halves - 1u) / (2u * OUTPUTS_PER_INPUT);
    var words: array<u32, THREAD_WORDS>;
    for (var i = 0u; i < THREAD_WORDS; i++) { // unroll
        words[i] = read_input(args, min(first / OUTPUTS_PER_INPUT + i * THREADS / OUTPUTS_PER_INPUT, last_input));
    }
    // Threads past the end decode too, so that a method may shuffle.
    for (var i = 0u; i < THREAD_WORDS; i++) { // unroll
        let pair = decode_byte((words[i] >> (4u * CODES_PER_WORD * (thread % OUTPUTS_PER_INPUT))) & 0xFFu);
        words[i] = select(pair, pair << 16u, OUTPUT == F32);
    }
    if first + (THREAD_WORDS - 1u) * THREADS < args.output_halves / 2u {
        for (var i = 0u; i < THREAD_WORDS; i++) { // unroll
            output[args.output_start + first + i * THREADS] = words[i];
        }
        return;
    }
    for (var i = 0u; i < THREAD_WORDS; i++) { // unroll
        let at = first + i * THREADS;
        write_output_bits(args.output_start + at, words[i], bits_within_row(args, at));
    }
}

// The two codes of a byte as two 16-bit floats, by arithmetic on both halves of a word at once.
fn compute_byte(byte: u32) -> u32 {
    const EACH = 0x00010001u;
    let codes = byte | (byte << 12u);
    let is_normal = ((codes >> 1u) | (codes >> 2u)) & EACH;
    // A normal code's exponent and mantissa count up from the bits of 0.5, which is also the one subnormal.
    let above_one_half = (codes & (7u * is_normal)) << (MANTISSA_BITS - 1u);
    let magnitudes = ((is_normal | codes) & EACH) * BITS_OF_ONE_HALF + above_one_half;
    return magnitudes | ((codes & (8u * EACH)) << 12u);
}
