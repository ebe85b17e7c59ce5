// For formats without a lookup table.
fn stage_table(thread: u32) {}
