// The rows of a recurrent layer lie in *groups*, which share their inputs. A workgroup takes a *block* of up to BLOCK_M
// rows, all of one group.

// slot kernel: BLOCK_M, args, head_constants
const GROUP_ROWS = 64u; // param
const HEAD_PAIRS = 1u; // param: the length of `head_constants`
const GROUP_BLOCKS = (GROUP_ROWS + BLOCK_M - 1u) / BLOCK_M;

struct Block {
    group: u32,
    first_row: u32,
    // The last block of a group may have fewer than BLOCK_M.
    rows: u32,
}

fn block_at(index: u32) -> Block {
    let block = args.window.first_block + index;
    let within = block % GROUP_BLOCKS * BLOCK_M;
    let group = block / GROUP_BLOCKS;
    return Block(group, group * GROUP_ROWS + within, min(BLOCK_M, GROUP_ROWS - within));
}

// The two numbers that the op was prepared with for each head.
fn constants_of(head: u32) -> vec2<f32> {
    let pair = head_constants[head / 2u];
    return select(pair.xy, pair.zw, head % 2u == 1u);
}
