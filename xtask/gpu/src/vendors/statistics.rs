//! What each of Mesa's compilers says of a pipeline.

use std::collections::HashMap;
use std::fmt;

use anyhow::{Context, Result};

/// Starts a line of layer.c, which goes on with a label and then `name=value` fields, all between tabs.
const PIPELINE_PREFIX: &str = "pipeline\t";
/// Starts a line that says what the pipelines before it were compiled for.
pub const SUBJECT_PREFIX: &str = "for\t";

pub struct Driver {
    pub name: &'static str,
    pub shim: &'static str,
    /// Tells the shim which chip to be.
    pub chip_variable: Option<&'static str>,
    /// Its names for the registers, the spills and the instructions.
    statistics: [&'static str; 3],
}

pub const AMD: Driver = Driver {
    name: "radeon",
    shim: "amdgpu",
    chip_variable: Some("AMDGPU_GPU_ID"),
    statistics: ["VGPRs", "Spilled VGPRs", "Instructions"],
};

/// It counts registers in vectors of four. Any store to private memory counts as a spill.
pub const ADRENO: Driver = Driver {
    name: "freedreno",
    shim: "freedreno",
    chip_variable: Some("FD_GPU_ID"),
    statistics: ["Registers used", "STP Count", "Instruction Count"],
};

/// It counts registers of 16 bits.
pub const APPLE: Driver =
    Driver { name: "asahi", shim: "asahi", chip_variable: None, statistics: ["GPRs", "Spills", "Instructions"] };

pub struct Pipeline {
    label: String,
    subject: String,
    pub registers: u64,
    pub spills: u64,
    instructions: u64,
}

impl Pipeline {
    pub fn file(&self) -> &str {
        self.label.rsplit(' ').next().unwrap_or_default()
    }
}

impl fmt::Display for Pipeline {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { subject, registers, spills, instructions, .. } = self;
        let label = self.label.trim_start_matches("lutquant ");
        write!(formatter, "{label} for {subject}: {spills} spills, {registers} registers, {instructions} instructions")
    }
}

/// Our pipelines among those that a process has printed. wgpu makes some of its own.
pub fn parse(printed: &str, driver: &Driver) -> Result<Vec<Pipeline>> {
    let (mut pipelines, mut subject) = (Vec::new(), "");
    for line in printed.lines().rev() {
        subject = line.strip_prefix(SUBJECT_PREFIX).unwrap_or(subject);
        let Some((label, fields)) = line.strip_prefix(PIPELINE_PREFIX).and_then(|rest| rest.split_once('\t')) else {
            continue;
        };
        let fields: HashMap<&str, &str> = fields.split('\t').filter_map(|field| field.split_once('=')).collect();
        let [registers, spills, instructions] = driver.statistics.map(|name| {
            fields.get(name).and_then(|value| value.parse().ok()).with_context(|| format!("no {name:?} in {line:?}"))
        });
        if label.starts_with("lutquant ") {
            let (label, subject) = (label.into(), subject.into());
            pipelines.push(Pipeline {
                label,
                subject,
                registers: registers?,
                spills: spills?,
                instructions: instructions?,
            });
        }
    }
    pipelines.reverse();
    Ok(pipelines)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pipeline_gets_the_subject_that_follows_it() {
        let printed = "pipeline\twgpu's own\tVGPRs=4\n\
            pipeline\tlutquant F16 matmul/gemv\tVGPRs=64\tSpilled SGPRs=9\tSpilled VGPRs=3\tInstructions=700\n\
            for\tone\nfor\tanother\n";
        let pipelines: Vec<_> = parse(printed, &AMD).unwrap().iter().map(Pipeline::to_string).collect();
        assert_eq!(pipelines, ["F16 matmul/gemv for one: 3 spills, 64 registers, 700 instructions"]);
    }

    #[test]
    fn a_statistic_that_mesa_has_renamed_is_an_error() {
        let error = parse("pipeline\tlutquant norm\tVGPRs=64\tInstructions=7\n", &AMD).err().unwrap();
        assert!(error.to_string().starts_with("no \"Spilled VGPRs\" in"), "{error}");
    }
}
