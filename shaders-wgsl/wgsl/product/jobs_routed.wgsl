// Jobs for many tokens of a mixture of experts, as route.wgsl left them: the window's slots sorted by expert,
// then three words for each job.

fn job_at(index: u32) -> Job {
    let at = product.routes_start + product.columns + 3u * index;
    return Job(input_words[at], input_words[at + 1u], input_words[at + 2u]);
}

fn input_column(job: Job, column: u32) -> u32 {
    return (product.first_column % product.slots_per_input + output_column(job, column)) / product.slots_per_input;
}

fn output_column(job: Job, column: u32) -> u32 {
    return input_words[product.routes_start + job.first + column];
}
