// For activations that are read from storage as they are needed.

fn load_activations(starts: Starts, thread: u32) -> u32 {
    return 0u;
}

fn stage_activations(loaded: u32, thread: u32) {}
