// Jobs for a few tokens of a mixture of experts: one for each slot, which reads its own id.

const_assert COLUMNS == 1u;

fn job_at(index: u32) -> Job {
    let slot = product.first_column % product.slots + index;
    return Job(input_words[product.ids_start + slot / product.slots * product.ids_stride + slot % product.slots], index, 1u);
}

fn input_column(job: Job, column: u32) -> u32 {
    return (product.first_column % product.slots_per_input + job.first) / product.slots_per_input;
}

fn output_column(job: Job, column: u32) -> u32 {
    return job.first;
}
