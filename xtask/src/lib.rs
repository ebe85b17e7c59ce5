//! What the programs behind `cargo xtask` have in common.

pub mod apt;
pub mod process;
pub mod rust;
pub mod vulkan;
