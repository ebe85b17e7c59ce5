// The RMS norm within matmul/gemv, which saves a dispatch. Activations are multiplied by their gains as they are read,
// and the sums by 1 / sqrt(mean(x²) + epsilon) as they are stored. So no thread waits for the mean.

// slot dot (matmul/dot_f32 or matmul/dot_int8): SQUARE_COPIES
// slot kernel: BLOCK_N, FOLD, SQUARES_START, THREADS, VECTORS, args, scratch
// slot subgroups (common/subgroups or common/no_subgroups): shuffle_xor
const HAS_NORM = false; // param
const SQUARE_SUMS = 0u; // param: the most partial sums of a column's squares that the narrowest subgroups leave
// The consecutive threads that add up their squares by shuffles, as far as a subgroup reaches.
const SHUFFLING = FOLD * VECTORS;

// For each column, a thread's share of the sum of squares.
alias Squares = array<f32, BLOCK_N>;

fn stage_squares(squares: Squares, thread: u32, width: u32) {
    let span = min(width, SHUFFLING);
    for (var column = 0u; column < BLOCK_N; column++) { // unroll
        var sum = squares[column];
        for (var level = 0u; level < countTrailingZeros(SHUFFLING); level++) { // unroll
            if (1u << level) < span {
                sum += shuffle_xor(sum, 1u << level);
            }
        }
        if (thread & (span - 1u)) == 0u {
            scratch[SQUARES_START + column * SQUARE_SUMS + (thread >> countTrailingZeros(span))] = bitcast<u32>(sum);
        }
    }
}

fn inverse_rms(column: u32, width: u32) -> f32 {
    var sums = vec4(0.0);
    if width >= SHUFFLING {
        for (var partial = 0u; partial < select(0u, THREADS / SHUFFLING, HAS_NORM); partial++) { // unroll
            sums[partial % 4u] += bitcast<f32>(scratch[SQUARES_START + column * SQUARE_SUMS + partial]);
        }
    } else {
        for (var partial = 0u; partial < THREADS / width; partial++) {
            sums.x += bitcast<f32>(scratch[SQUARES_START + column * SQUARE_SUMS + partial]);
        }
    }
    let sum = (sums.x + sums.y) + (sums.z + sums.w);
    return inverseSqrt(sum * (args.inverse_row_length / f32(SQUARE_COPIES)) + args.epsilon);
}
