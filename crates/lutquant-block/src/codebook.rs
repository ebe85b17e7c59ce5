//! Codebooks, read at compile time from text files that hold one entry a line.

/// Parses `ENTRIES` × `WIDTH` small integers separated by white space.
pub const fn parse<const ENTRIES: usize, const WIDTH: usize>(text: &str) -> [[i8; WIDTH]; ENTRIES] {
    let text = text.as_bytes();
    let mut entries = [[0; WIDTH]; ENTRIES];
    let (mut at, mut count) = (0, 0);
    while at < text.len() {
        if text[at].is_ascii_digit() {
            let negative = at > 0 && text[at - 1] == b'-';
            let mut value = 0;
            while at < text.len() && text[at].is_ascii_digit() {
                value = 10 * value + (text[at] - b'0') as i8;
                at += 1;
            }
            entries[count / WIDTH][count % WIDTH] = if negative { -value } else { value };
            count += 1;
        }
        at += 1;
    }
    assert!(count == ENTRIES * WIDTH, "the codebook is incomplete");
    entries
}

/// The entries as words of four int8 each, which is how a table holds them.
pub fn packed<const WIDTH: usize>(entries: &[[i8; WIDTH]]) -> Vec<u32> {
    bytemuck::pod_collect_to_vec(entries.as_flattened())
}
