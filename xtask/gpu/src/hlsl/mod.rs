//! `cargo xtask hlsl`: the catalogue as wgpu would give it to DX12, through Microsoft's compilers under Wine.

mod tools;

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use lutquant::catalogue::{self, DeviceClass, Entry};
use naga::back::hlsl::{Options, ShaderModel, Writer};
use naga::valid::{Capabilities, ValidationFlags, Validator};
use rayon::prelude::*;
use xtask::process;

use self::tools::Tools;

/// Wine takes longer to start than DXC to compile a shader.
const BATCH: usize = 8;

#[derive(clap::Args)]
pub struct Arguments {
    /// Only the shaders with this in their name
    #[arg(default_value = "")]
    filter: String,
}

pub fn run(Arguments { filter }: &Arguments) -> Result<()> {
    let dir = process::target_dir()?.join("hlsl");
    let tools = Tools::provide(&dir)?;
    // DX12 has no cooperative matrices, and at most 32 KiB of workgroup memory.
    let mut entries = catalogue::entries();
    entries.extend(lutquant_llama::catalogue::shaders(32 << 10).into_iter().map(|shader| Entry {
        name: shader.kernel.into(),
        device: DeviceClass::Bare,
        workgroup_bytes: None,
        shader,
    }));
    entries.retain(|entry| entry.device != DeviceClass::Discrete && entry.name.contains(filter));
    ensure!(!entries.is_empty(), "no shader has {filter:?} in its name");
    // FXC takes up to a minute for a shader, and wgpu offers no feature with it.
    let mut seen = HashSet::new();
    let sample = entries.iter().filter(|entry| entry.is_baseline() && seen.insert(entry.shader.kernel));
    let sample: Vec<Entry> = sample.cloned().collect();

    let mut refusals = 0;
    for (compiler, model, entries) in [("dxc", ShaderModel::V6_4, entries), ("fxc", ShaderModel::V5_1, sample)] {
        let batches = entries.par_chunks(BATCH).map(|batch| compile(&tools, compiler, model, batch, &dir));
        let refused = batches.sum::<Result<usize>>()?;
        println!("{} takes {} of {} shaders.", compiler.to_uppercase(), entries.len() - refused, entries.len());
        refusals += refused;
    }
    ensure!(refusals == 0, "{refusals} shaders were refused");
    Ok(())
}

/// Prints each refusal, and returns their number.
fn compile(tools: &Tools, compiler: &str, model: ShaderModel, batch: &[Entry], dir: &Path) -> Result<usize> {
    let (folder, mut command) = (tempfile::tempdir_in(dir)?, tools.command(compiler));
    for (index, entry) in batch.iter().enumerate() {
        let (hlsl, entry_point) =
            translate(entry, model).with_context(|| format!("cannot translate {}", entry.name))?;
        fs::write(folder.path().join(index.to_string()), hlsl)?;
        command.args([index.to_string(), entry_point]);
    }
    let printed = process::read(command.current_dir(folder.path()))?;
    // compile.c ends what it says of each shader with a form feed, and says nothing of a good one.
    let verdicts: Vec<&str> = printed.split_terminator('\x0C').collect();
    ensure!(verdicts.len() == batch.len(), "{compiler} gave {} verdicts on {} shaders", verdicts.len(), batch.len());
    let refused = batch.iter().zip(verdicts).filter(|(_, verdict)| !verdict.is_empty());
    Ok(refused.inspect(|(entry, verdict)| println!("{compiler} refuses {}: {verdict}", entry.name)).count())
}

/// The HLSL and the name of its entry point, with the checks that the core asks of wgpu.
fn translate(entry: &Entry, shader_model: ShaderModel) -> Result<(String, String)> {
    let module = naga::front::wgsl::parse_str(&entry.source())?;
    let info = Validator::new(ValidationFlags::all(), Capabilities::all()).validate(&module)?;
    let options = Options {
        shader_model,
        zero_initialize_workgroup_memory: false,
        force_loop_bounding: false,
        restrict_indexing: !entry.shader.stays_in_bounds,
        ..Default::default()
    };
    let mut hlsl = String::new();
    let mut names =
        Writer::new(&mut hlsl, &options, &Default::default()).write(&module, &info, None)?.entry_point_names;
    Ok((hlsl, names.swap_remove(0).map_err(|error| anyhow!("{error}"))?))
}
