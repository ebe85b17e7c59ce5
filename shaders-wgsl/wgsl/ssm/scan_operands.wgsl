// What the scan reads. A row is one number of x and y, with STATE_SIZE numbers of state. HEAD_SIZE rows share dt and A,
// and GROUP_ROWS rows share B and C. A workgroup takes a block of ROWS rows, all of one group.

struct Scan {
    window: Window,
    x: Place,
    dt: Place,
    a: Place,
    b: Place,
    c: Place,
}

@group(0) @binding(0) var<uniform> call: Scan;
@group(0) @binding(4) var<storage> x: array<f32>;
@group(0) @binding(5) var<storage> dt: array<f32>;
@group(0) @binding(6) var<storage> a: array<f32>;
@group(0) @binding(7) var<storage> b: array<f32>;
@group(0) @binding(8) var<storage> c: array<f32>;

const GROUP_BLOCKS = (GROUP_ROWS + ROWS - 1u) / ROWS;

struct Block {
    group: u32,
    first_row: u32,
    // The last block of a group may have fewer than ROWS.
    rows: u32,
}

fn block_at(index: u32) -> Block {
    let block = call.window.first_block + index;
    let within = block % GROUP_BLOCKS * ROWS;
    let group = block / GROUP_BLOCKS;
    return Block(group, group * GROUP_ROWS + within, min(ROWS, GROUP_ROWS - within));
}

// It is kept finite, so that a step of zero never decays.
fn rate_at(index: u32) -> f32 {
    return max(a[call.a.x + index], -3e38);
}
