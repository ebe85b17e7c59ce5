//! What the programs behind `cargo xtask` have in common.

pub mod process;
pub mod vulkan;
