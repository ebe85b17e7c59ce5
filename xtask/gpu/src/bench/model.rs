//! A whole model in lutquant-llama, against llama-bench's tg128 and pp512. Times are for one token.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Result, ensure};
use lutquant::files::Model;
use lutquant::synthetic::Random;
use lutquant::{Context, Format};
use lutquant_llama::{Llama, Options, Stage};

use super::results::{Limits, Op, Row, name};
use super::{Bench, model_file, model_peer, timing};

pub const FIRST_TOKEN_TASK: &str = "first-token";
/// The two paths round differently in each of some hundred matmuls that build on each other.
const PATHS_BOUND: f64 = 1e-2;

/// As in llama-bench, one of the two is zero.
#[derive(Clone, Copy)]
pub struct Test {
    pub prompt: usize,
    pub generated: usize,
}

impl Test {
    pub fn tokens(self) -> usize {
        self.prompt + self.generated
    }
}

pub fn run(bench: &mut Bench<'_>, op: Op) -> Result<()> {
    let (limits, gpu) = bench.device();
    let shape = bench.sized(model_file::LLAMA_3_8B, model_file::TINY);
    let test = match op {
        Op::Pp512 => Test { prompt: bench.sized(512, 24), generated: 0 },
        _ => Test { prompt: 0, generated: bench.sized(128, 8) },
    };
    let peer = bench.arguments.peer.as_deref().map(model_peer::find);
    if peer == Some(None) {
        eprintln!("The peer's folder has no llama-bench, so {} runs without it.", name(&op));
    }
    // A temporary folder may be in memory, and these files take gigabytes.
    let folder = std::path::absolute(&bench.arguments.output)?.with_file_name("");
    std::fs::create_dir_all(&folder)?;

    for format in bench.formats(|format| [Format::Iq1S, Format::Iq2Xxs, Format::Iq4Nl].contains(&format)) {
        let file = tempfile::Builder::new().prefix("synthetic-").suffix(".gguf").tempfile_in(&folder)?;
        model_file::write(file.as_file(), &shape, format)?;
        let mut random = Random(3);
        let tokens: Vec<u32> = (0..test.tokens()).map(|_| random.below(shape.vocabulary as usize) as u32).collect();

        let mut llama = load(&gpu, file.path(), test)?;
        check(&mut llama, &tokens)?;
        let input = &tokens[..test.prompt.max(1)];
        let us = timing::median_us(test.tokens(), || {
            llama.rewind(0);
            llama.generate(input, test.generated.max(1), |_| ControlFlow::Continue(()))
        })?;
        let mut details = split(&gpu, &mut llama, input, test, us)?;
        let file_bytes = file.as_file().metadata()?.len();
        details.insert("gpu_bytes_per_file_byte".into(), llama.weight_bytes() as f64 / file_bytes as f64);
        drop(llama);
        details.insert("first_token_s".into(), time_first_token(file.path(), input.len(), limits)?);
        details.values_mut().for_each(|value| *value = (*value * 1e3).round() / 1e3);

        let time_peer = |program: PathBuf| model_peer::time(&program, file.path(), test, &bench.results.adapter);
        let peer_us = peer.clone().flatten().map(time_peer).transpose()?;
        bench.report(Row { limits, peer_us, details, ..Row::new(op, format, test.tokens(), us) })?;
    }
    Ok(())
}

fn load(gpu: &Context, path: &Path, test: Test) -> Result<Llama> {
    let options = Options {
        context: test.tokens(),
        batch: if test.prompt > 0 { test.prompt } else { test.generated },
        all_logits: false,
        precision: lutquant::Precision::Fast,
    };
    Llama::load(gpu, &Model::open(path)?, options)
}

/// The kernels for a prompt and those for one token must agree on the last token's logits.
fn check(llama: &mut Llama, tokens: &[u32]) -> Result<()> {
    let in_batch = llama.logits(tokens, 1)?;
    ensure!(in_batch.iter().any(|&logit| logit != 0.0), "the model's logits are all zero");
    llama.rewind(tokens.len() - 1);
    super::check("the model's last token", &llama.logits(&tokens[tokens.len() - 1..], 1)?, &in_batch, PATHS_BOUND)
}

/// Where a token's `us` go: the GPU time of each kind of stage when it runs alone, and the rest as gaps.
/// Generating is timed at its middle token.
fn split(gpu: &Context, llama: &mut Llama, input: &[u32], test: Test, us: f64) -> Result<BTreeMap<String, f64>> {
    let stages = llama.stages(input.len(), 1)?;
    let mut details = BTreeMap::new();
    for (name, is_library) in stages.iter().map(|stage| (stage.name, stage.is_library())).collect::<BTreeSet<_>>() {
        llama.set_input(test.generated / 2, input);
        let alike: Vec<&Stage> = stages.iter().filter(|stage| stage.name == name).collect();
        let Some(each) = timing::gpu_time(gpu, alike.len(), 5, |pass, index| alike[index].record(pass))? else { break };
        let per_token = each * alike.len() as f64 / input.len() as f64;
        details.insert(format!("stage_{name}_us"), per_token);
        *details.entry(if is_library { "library_us" } else { "app_us" }.into()).or_default() += per_token;
        *details.entry("gaps_us".into()).or_insert(us) -= per_token;
    }
    Ok(details)
}

/// Seconds from starting a process, with the drivers' shader caches off, until it has its first token.
fn time_first_token(model: &Path, prompt: usize, limits: Limits) -> Result<f64> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg(FIRST_TOKEN_TASK).arg(model).args([prompt.to_string(), name(&limits)]).stdout(Stdio::piped());
    command.env("__GL_SHADER_DISK_CACHE", "0").env("MESA_SHADER_CACHE_DISABLE", "true");
    let start = Instant::now();
    let mut child = command.spawn()?;
    let token = child.stdout.take().and_then(|stdout| BufReader::new(stdout).lines().next());
    let seconds = start.elapsed().as_secs_f64();
    ensure!(child.wait()?.success() && token.is_some(), "the process that times the first token failed");
    Ok(seconds)
}

/// The process that [`time_first_token`] starts.
#[derive(clap::Args)]
pub struct FirstToken {
    model: PathBuf,
    prompt: usize,
    limits: Limits,
}

impl FirstToken {
    pub fn run(&self) -> Result<()> {
        let mut llama =
            load(&super::open_device(self.limits)?, &self.model, Test { prompt: self.prompt, generated: 0 })?;
        llama.generate(&vec![0; self.prompt], 1, |token| {
            println!("{token}");
            ControlFlow::Break(())
        })
    }
}
