// The matrix products of chunked.wgsl. Subgroups, however many there are, take turns at the fragments of the results.

const ROW_FRAGMENTS = ROWS / SIDE;

// Fills `products`.
fn multiply_by_c(subgroup: u32, subgroups: u32) {
    const PRODUCTS = CHUNK_FRAGMENTS * (CHUNK_FRAGMENTS + ROW_FRAGMENTS);
    for (var job = subgroup; job < PRODUCTS; job += subgroups) {
        product_fragment(job % CHUNK_FRAGMENTS * SIDE, job / CHUNK_FRAGMENTS * SIDE);
    }
}

fn product_fragment(token: u32, line: u32) {
    var sum: Sum;
    for (var deep = 0u; deep < STATE_FRAGMENTS; deep++) { // unroll
        let left = coopLoadT<Left>(&c_or_mix_lines[token * LINE + deep * SIDE_VECTORS], LINE);
        let right = coopLoad<Right>(&b_and_state_lines[line * LINE + deep * SIDE_VECTORS], LINE);
        sum = coopMultiplyAdd(left, right, sum);
    }
    coopStoreT(sum, &products[token * PRODUCT_LINE + line / 4u], PRODUCT_LINE);
}

// Fills `state_gains`. The last subgroups come first, because they have had the least to do.
fn find_gains(half: u32, subgroup: u32, subgroups: u32) {
    for (var job = subgroups - 1u - subgroup; job < ROW_FRAGMENTS * STATE_FRAGMENTS / 2u; job += subgroups) {
        gain_fragment(half, job % ROW_FRAGMENTS * SIDE, job / ROW_FRAGMENTS * SIDE_VECTORS);
    }
}

fn gain_fragment(half: u32, row: u32, vector: u32) {
    var sum: Sum;
    for (var deep = 0u; deep < CHUNK_FRAGMENTS; deep++) { // unroll
        let left = coopLoad<Left>(&lasting_drives[deep * SIDE * DRIVE_LINE + row / 4u], DRIVE_LINE);
        let right = coopLoadT<Right>(&b_and_state_lines[deep * SIDE * LINE + half * HALF_VECTORS + vector], LINE);
        sum = coopMultiplyAdd(left, right, sum);
    }
    coopStoreT(sum, &state_gains[row * GAIN_LINE + vector], GAIN_LINE);
}

// Replaces C · state in `products`.
fn mix_drives(subgroup: u32, subgroups: u32) {
    for (var job = subgroup; job < CHUNK_FRAGMENTS * ROW_FRAGMENTS; job += subgroups) {
        mix_fragment(job % CHUNK_FRAGMENTS * SIDE, job / CHUNK_FRAGMENTS * SIDE_VECTORS);
    }
}

fn mix_fragment(token: u32, quad: u32) {
    var sum: Sum;
    for (var deep = 0u; deep < CHUNK_FRAGMENTS; deep++) { // unroll
        let left = coopLoadT<Left>(&c_or_mix_lines[token * MIX_LINE + deep * SIDE_VECTORS], MIX_LINE);
        let right = coopLoadT<Right>(&drives[deep * SIDE * DRIVE_LINE + quad], DRIVE_LINE);
        sum = coopMultiplyAdd(left, right, sum);
    }
    coopStoreT(sum, &products[token * PRODUCT_LINE + TOKEN_VECTORS + quad], PRODUCT_LINE);
}
