//! Runs the `lutquant` command as a user would. The GPU tests fail where there is no adapter.

mod arrays;
mod folder;
mod outputs;
mod refusals;
mod reports;
mod ssm_scan;
