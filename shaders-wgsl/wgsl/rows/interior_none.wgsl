// Where interior.wgsl would gain nothing, or rows are too short for it.

fn is_interior(first_row: u32, first_step: u32) -> bool {
    return false;
}

fn decode_interior(source_row: u32, first_row: u32, first_step: u32, thread: u32) {}
