// Jobs for a batch of matrices: each batch's columns are cut into groups, and the groups clipped to the window.

fn job_at(index: u32) -> Job {
    let groups = (product.batch_columns + COLUMNS - 1u) / COLUMNS;
    let skipped = product.first_column % product.batch_columns / COLUMNS;
    let batch = product.first_column / product.batch_columns + (skipped + index) / groups;
    let batch_start = batch * product.batch_columns;
    let group_start = batch_start + (skipped + index) % groups * COLUMNS;
    let start = max(group_start, product.first_column);
    let end = min(min(group_start + COLUMNS, batch_start + product.batch_columns), product.first_column + product.columns);

    let outer = batch / product.inner_matrices / product.outer_repeat;
    return Job(outer * product.inner_matrices + batch % product.inner_matrices, start - product.first_column, end - start);
}
