// What ops that carry state through sequences of tokens have in common. A dispatch computes one *window* of a call:
// some blocks of rows, along x, for some tokens of some sequences, along y.

// slot kernel: args, ids, y

// Where an operand's first column starts, and its stride. Indices within a column are always those of the whole column,
// so if a binding leaves out its front, the start wraps below zero.
alias Strided = vec2<u32>;

struct Window {
    ids: Strided,
    state: Strided,
    initial: Strided,
    y: Strided,
    first_block: u32,
    tokens: u32,
    // Without ids, every sequence is in range.
    has_ids: u32,
    state_slots: u32,
    // If not, the state of sequence q is in column q, whatever its id.
    is_state_by_id: u32,
    // Always 0. The compiler cannot know that, so it does not regroup arithmetic across an XOR with it.
    zero: u32,
    // Whether the state is read from a binding of its own, rather than from where it is written.
    has_initial: u32,
    padding: u32,
}

struct Sequence {
    // A sequence whose id is out of range gives zeros, and leaves all state alone.
    is_in_range: bool,
    state_start: u32,
    initial_start: u32,
    first_column: u32,
}

fn sequence_at(index: u32) -> Sequence {
    var is_in_range = true;
    var slot = index;
    if args.window.has_ids != 0u {
        let id = ids[column_start(args.window.ids, index)];
        is_in_range = id < args.window.state_slots;
        slot = select(0u, id, is_in_range);
    }
    let state_start = column_start(args.window.state, select(index, slot, args.window.is_state_by_id != 0u));
    return Sequence(is_in_range, state_start, column_start(args.window.initial, slot), index * args.window.tokens);
}

fn column_start(operand: Strided, column: u32) -> u32 {
    return operand.x + column * operand.y;
}

// Tokens past the end repeat the last.
fn token_start(operand: Strided, sequence: Sequence, token: u32) -> u32 {
    return column_start(operand, sequence.first_column + min(token, args.window.tokens - 1u));
}

fn store_output(sequence: Sequence, token: u32, row: u32, value: f32) {
    if token < args.window.tokens {
        y[column_start(args.window.y, sequence.first_column + token) + row] = select(0.0, value, sequence.is_in_range);
    }
}
