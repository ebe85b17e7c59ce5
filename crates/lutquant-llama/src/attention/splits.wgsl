// Which positions a workgroup looks at. geometry.rs counts splits in the same way.
//
// The cache is cut into *pages*, each within one binding and with a dispatch of its own. A page is cut into *splits*,
// each with workgroups of its own. A windowed layer has one page, a ring, whose splits start where the window does.

// import lutquant-llama/attention/layout: CAPACITY
// slot kernel: args, batch
const WINDOW = 0u; // param: the positions that a token sees, or 0 for all
const IS_RING = false; // param

struct Splits {
    page: u32,
    per_page: u32,
    // The positions in a split.
    span: u32,
    // A step of 1 that the compiler cannot know, and so cannot unroll a loop by.
    one: u32,
}

struct Positions {
    first: u32,
    count: u32,
}

fn first_seen_from(position: u32) -> u32 {
    return select(0u, position + 1u - min(WINDOW, position + 1u), WINDOW > 0u);
}

// Whether a token at each of `now` sees the one at `position`.
fn sees(now: vec4u, position: vec4u) -> vec4<bool> {
    return (position <= now) & (vec4(WINDOW == 0u) | (position + WINDOW > now));
}

// The first position of the first split.
fn origin() -> u32 {
    return select(0u, first_seen_from(batch.position), IS_RING);
}

// The splits, of all pages, that hold a position that the batch has reached.
fn split_count() -> u32 {
    let last = batch.position + batch.count - 1u - origin();
    return last / CAPACITY * args.per_page + last % CAPACITY / args.span + 1u;
}

fn split_of(split_in_page: u32) -> u32 {
    return args.page * args.per_page + split_in_page;
}

// The positions of a split that any of the batch's tokens from `first_token` to `last_token` sees.
fn positions_of(split_in_page: u32, first_token: u32, last_token: u32) -> Positions {
    let page_start = origin() + args.page * CAPACITY;
    let first = max(page_start + split_in_page * args.span, first_seen_from(batch.position + first_token));
    let end = min(page_start + min((split_in_page + 1u) * args.span, CAPACITY), batch.position + last_token + 1u);
    return Positions(first, min(max(end, first) - first, args.span));
}

fn is_in_page(position: u32) -> bool {
    return IS_RING || position / CAPACITY == args.page;
}
