//! One file for each architecture, which says what its layers are made of. The formulas are llama.cpp's.

mod gpt_oss;
mod granitehybrid;
mod llama;
mod qwen2;
mod qwen3;
mod qwen35;
mod qwen35moe;
mod qwen3moe;

use crate::blueprint::{Blueprint, Reader};
use crate::error::{Result, unsupported};

/// Adds a model's blocks to its blueprint.
type Describe = fn(&Reader<'_>, &mut Blueprint) -> Result<()>;

/// By the value of `general.architecture`.
const ALL: &[(&str, Describe)] = &[
    ("llama", llama::describe),
    ("qwen2", qwen2::describe),
    ("qwen3", qwen3::describe),
    ("qwen3moe", qwen3moe::describe),
    ("granitehybrid", granitehybrid::describe),
    ("gpt-oss", gpt_oss::describe),
    ("qwen35", qwen35::describe),
    ("qwen35moe", qwen35moe::describe),
];

pub fn named(name: &str) -> Result<Describe> {
    let known = ALL.iter().find(|(known, _)| *known == name).map(|&(_, describe)| describe);
    known.ok_or_else(|| {
        let names: Vec<&str> = ALL.iter().map(|&(name, _)| name).collect();
        unsupported(format!("the architecture '{name}'"), format!("only {} are", names.join(", ")))
    })
}
