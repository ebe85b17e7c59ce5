//! The process that runs on another GPU's driver. Its kernels compute nothing there, and are only compiled.

use std::path::PathBuf;

use anyhow::Result;
use clap::ValueEnum;
use lutquant::catalogue::{self, Compiling};
use lutquant::files::Model;
use lutquant::{Context, Descriptor, Format, Precision};
use lutquant_llama::{Llama, Options};
use pollster::block_on;
use xtask_models::REAL_MODELS;

use super::statistics::SUBJECT_PREFIX;
use crate::bench::open_device;
use crate::bench::results::{Limits, name};

pub const TASK: &str = "compile-defaults";
/// Both ways round of Llama-3-8B's feed-forward network, and its keys.
const SHAPES: [[usize; 2]; 3] = [[14336, 4096], [4096, 14336], [1024, 4096]];
const PRECISIONS: [Precision; 2] = [Precision::Fast, Precision::Exact];

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Part {
    /// Plain matmuls of common shapes, in every format and for every number of columns
    Matmuls,
    /// The catalogue's problems of every op, with fused options and odd shapes
    Ops,
    /// All that lutquant-llama compiles, for two layers of each real model
    Models,
}

#[derive(clap::Args)]
pub struct Selection {
    /// Only these parts
    #[arg(long, value_delimiter = ',')]
    part: Vec<Part>,
    /// Plain matmuls only in these formats
    #[arg(long, value_delimiter = ',')]
    format: Vec<Format>,
}

impl Selection {
    pub fn has(&self, part: Part) -> bool {
        self.part.is_empty() || self.part.contains(&part)
    }

    pub fn to_arguments(&self) -> impl Iterator<Item = String> {
        let parts = self.part.iter().map(|part| format!("--part={}", name(part)));
        parts.chain(self.format.iter().map(|format| format!("--format={format}")))
    }
}

#[derive(clap::Args)]
pub struct Arguments {
    /// The folder of the models' files.
    models: PathBuf,
    #[command(flatten)]
    selection: Selection,
}

/// The layer prints each new pipeline, and we then say what they were for.
pub fn run(Arguments { models, selection }: &Arguments) -> Result<()> {
    let gpu = open_device(Limits::Adapter)?;
    if selection.has(Part::Matmuls) {
        matmuls(&gpu, if selection.format.is_empty() { Format::ALL } else { &selection.format })?;
    }
    if selection.has(Part::Ops) {
        in_turn(catalogue::defaults(&gpu), "")?;
    }
    for name in REAL_MODELS.into_iter().filter(|_| selection.has(Part::Models)) {
        for precision in PRECISIONS {
            let options = Options { context: 8192, batch: 512, all_logits: false, precision };
            Llama::load(&gpu, &Model::open(models.join(name))?, options)?;
            println!("{SUBJECT_PREFIX}{name} at {precision:?}");
        }
    }
    Ok(())
}

fn matmuls(gpu: &Context, formats: &[Format]) -> Result<()> {
    for &format in formats {
        for ([m, k], precision) in SHAPES.into_iter().flat_map(|shape| PRECISIONS.map(|precision| (shape, precision))) {
            let weights = Descriptor::new(format, &[m, k])?;
            in_turn(catalogue::default_matmuls(gpu, &weights, precision), &format!("{m}x{k} "))?;
        }
    }
    Ok(())
}

fn in_turn(all: Vec<Compiling<'_>>, shape: &str) -> Result<()> {
    for compiling in all {
        let subject = block_on(compiling)?;
        println!("{SUBJECT_PREFIX}{shape}{subject}");
    }
    Ok(())
}
