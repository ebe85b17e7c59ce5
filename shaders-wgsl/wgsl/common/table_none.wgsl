// Where there is no table to stage.

fn load_table(thread: u32) -> u32 {
    return 0u;
}

fn store_table(share: u32, thread: u32) {}

fn stage_table(thread: u32) {}
