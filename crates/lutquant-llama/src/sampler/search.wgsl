// Top-k and top-p each keep the tokens from some logit up. A radix select finds that logit, a byte of its key in each
// *round*: four rounds that count tokens for top-k, and four that add up probabilities for top-p.
//
// Weights are integers, so their sums do not depend on the order of the atomics, and a seed always gives the same token.

// import lutquant-llama/sampler/candidates: THREADS
// slot kernel: args, filters, records
const DIGITS = 4u;
const NO_ROUND = 0xFFFFFFFFu;

const_assert THREADS == 256u;

struct Filters {
    temperature: f32,
    top_k: u32,
    top_p: f32,
    log_min_p: f32,
    seed: vec2u,
    padding: vec2u,
}

struct Round {
    index: u32,
    // Or NO_ROUND.
    previous: u32,
    padding: vec2u,
}

struct Search {
    // The least key that the finished filters keep.
    least: u32,
    // The digits that the current filter has found.
    prefix: u32,
    // The weight that it must still keep, of the tokens with that prefix.
    goal: u32,
}

// What a round started from, and the weight of each value of its digit.
struct Record {
    search: Search,
    bins: array<atomic<u32>, THREADS>,
}

var<workgroup> bin_weights: array<u32, THREADS>;
var<workgroup> sixteenths: array<u32, 16>;
var<workgroup> found: Search;

// Keys are in the order of their logits.
fn key_of(logit: f32) -> u32 {
    let bits = select(bitcast<u32>(logit), 0u, logit == 0.0);
    return select(bits | 0x80000000u, ~bits, bits >= 0x80000000u);
}

fn is_top_p(round: u32) -> bool {
    return round >= DIGITS;
}

fn shift_of(round: u32) -> u32 {
    return 8u * (DIGITS - 1u - round % DIGITS);
}

// Concludes the previous round. All threads call this, one for each value of the digit, and get the same answer.
fn search_so_far(digit: u32) -> Search {
    let round = args.previous;
    if round == NO_ROUND {
        return Search();
    }
    let own = atomicLoad(&records[round].bins[digit]);
    bin_weights[digit] = own;
    workgroupBarrier();
    if digit < 16u {
        var sum = 0u;
        for (var i = 0u; i < 16u; i++) { // unroll
            sum += bin_weights[16u * digit + i];
        }
        sixteenths[digit] = sum;
    }
    workgroupBarrier();

    var above = 0u;
    var total = 0u;
    for (var i = 0u; i < 16u; i++) { // unroll
        total += sixteenths[i];
        above += select(0u, sixteenths[i], i > digit / 16u);
        above += select(0u, bin_weights[digit / 16u * 16u + i], i > digit % 16u);
    }
    var search = records[round].search;
    if round % DIGITS == 0u {
        let wanted = select(filters.top_k, u32(ceil(filters.top_p * f32(total))), is_top_p(round));
        search.goal = min(max(wanted, 1u), total);
    }
    if above < search.goal && search.goal <= above + own {
        let prefix = search.prefix | (digit << shift_of(round));
        found = Search(search.least, prefix, search.goal - above);
        if shift_of(round) == 0u {
            found = Search(prefix, 0u, 0u);
        }
    }
    return workgroupUniformLoad(&found);
}
