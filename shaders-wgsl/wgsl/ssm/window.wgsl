// The share of a call that one dispatch computes: some blocks of rows, along x, and some sequences, along y.

// Where an operand's first column starts, and its stride. A binding may leave out the front of a column, so the start
// may have wrapped below zero: indices within a column are always those of the whole.
alias Place = vec2<u32>;

struct Window {
    first_block: u32,
    tokens: u32,
    // Without ids, sequence q is always in range.
    has_ids: u32,
    slots: u32,
    // If not, the state of sequence q is in column q, whatever its id.
    is_state_by_id: u32,
    ids: Place,
    state: Place,
    y: Place,
}

@group(0) @binding(1) var<storage, read_write> states: array<f32>;
@group(0) @binding(2) var<storage, read_write> y: array<f32>;
@group(0) @binding(3) var<storage> ids: array<u32>;

struct Sequence {
    // A sequence whose id is out of range gives zeros, and leaves all state alone.
    is_in_range: bool,
    state_start: u32,
    first_column: u32,
}

fn sequence_at(index: u32) -> Sequence {
    var is_in_range = true;
    var slot = index;
    if call.window.has_ids != 0u {
        let id = ids[start_of(call.window.ids, index)];
        is_in_range = id < call.window.slots;
        slot = select(index, select(0u, id, is_in_range), call.window.is_state_by_id != 0u);
    }
    return Sequence(is_in_range, start_of(call.window.state, slot), index * call.window.tokens);
}

fn start_of(place: Place, column: u32) -> u32 {
    return place.x + column * place.y;
}

// Tokens past the end repeat the last.
fn token_start(place: Place, sequence: Sequence, token: u32) -> u32 {
    return start_of(place, sequence.first_column + min(token, call.window.tokens - 1u));
}

fn store_output(sequence: Sequence, token: u32, row: u32, value: f32) {
    if token < call.window.tokens {
        y[start_of(call.window.y, sequence.first_column + token) + row] = select(0.0, value, sequence.is_in_range);
    }
}
