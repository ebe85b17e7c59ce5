// Jobs for one matrix: the window, cut into groups of columns.

fn job_at(index: u32) -> Job {
    return Job(0u, index * COLUMNS, min(COLUMNS, product.columns - index * COLUMNS));
}
