// A job's columns are consecutive, in the input and in the output.

fn input_column(job: Job, column: u32) -> u32 {
    return job.first + column;
}

fn output_column(job: Job, column: u32) -> u32 {
    return job.first + column;
}
