//! Whole models in lutquant-llama, against llama-bench's tg128 and pp512. Times are for one token.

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
use lutquant_llama::{Config, Llama, Options, Stage};
use xtask_models::{REAL_MODELS, Recipe};

use super::results::{Limits, Op, Row, name};
use super::{Bench, model_peer, timing};

pub const FIRST_TOKEN_TASK: &str = "first-token";
/// The two paths round differently in each of some hundred matmuls that build on each other.
const PATHS_BOUND: f64 = 1e-2;
const LLAMA: &str = REAL_MODELS[0];
/// Each model's formats, unless others are asked for.
const FILES: [(&str, &[Format]); 7] = [
    (LLAMA, &[Format::Iq1S, Format::Iq2Xxs, Format::Iq4Nl]),
    ("Qwen2.5-7B-Instruct", &[Format::Iq4Xs]),
    ("Mistral-Small-24B-2501", &[Format::Iq2Xs]),
    ("granite-4.0-h-tiny", &[Format::Iq4Nl]),
    ("gpt-oss-20b", &[Format::Mxfp4]),
    ("Qwen3-30B-A3B", &[Format::Iq3Xxs]),
    ("Qwen3.5-9B", &[Format::Iq3S]),
];

/// As in llama-bench, `prompt` or `generated` is zero. They follow `depth` tokens that are not timed.
#[derive(Clone, Copy)]
pub struct Test {
    pub depth: usize,
    pub prompt: usize,
    pub generated: usize,
}

impl Test {
    pub fn tokens(self) -> usize {
        self.prompt + self.generated
    }
}

pub fn run(bench: &mut Bench<'_>) -> Result<()> {
    let (prompt, generated, depth) = (bench.sized(512, 24), bench.sized(128, 8), bench.sized(8192, 300));
    let tests = [
        (Op::Tg128, Test { depth: 0, prompt: 0, generated }),
        (Op::Pp512, Test { depth: 0, prompt, generated: 0 }),
        (Op::Tg128D8192, Test { depth, prompt: 0, generated }),
        (Op::Pp512D8192, Test { depth, prompt, generated: 0 }),
    ];
    // A temporary folder may be in memory, and these files take gigabytes.
    let folder = std::path::absolute(&bench.arguments.output)?.with_file_name("");
    let asked = &bench.arguments.model;
    for model in REAL_MODELS.into_iter().filter(|model| asked.is_empty() || asked.iter().any(|name| name == model)) {
        let usual = FILES.iter().find(|(name, _)| *name == model).map_or(&[][..], |&(_, formats)| formats);
        // `--format` alone is for Llama, whose rows take any.
        let is_free = model == LLAMA || !asked.is_empty();
        let formats = bench.formats(|format| usual.contains(&format));
        for format in formats.into_iter().filter(|format| is_free || usual.contains(format)) {
            let has_depth = (model, format) == (LLAMA, Format::Iq2Xxs);
            let is_wanted = |&(op, test): &(Op, Test)| bench.arguments.wants(op) && (test.depth == 0 || has_depth);
            let tests: Vec<(Op, Test)> = tests.into_iter().filter(is_wanted).collect();
            if tests.is_empty() {
                continue;
            }
            std::fs::create_dir_all(&folder)?;
            let file = tempfile::Builder::new().prefix("synthetic-").suffix(".gguf").tempfile_in(&folder)?;
            let recipe = Recipe::real(model).in_format(format);
            bench.sized(recipe.clone(), recipe.shrunk()).write(file.as_file())?;
            for (op, test) in tests {
                let row = measure(bench, file.path(), test, model == LLAMA && test.depth == 0)?;
                let model = (model != LLAMA).then(|| model.into());
                bench.report(Row { op, format: format.name().to_lowercase(), model, ..row })?;
            }
        }
    }
    Ok(())
}

fn measure(bench: &Bench<'_>, path: &Path, test: Test, times_first_token: bool) -> Result<Row> {
    let ((limits, gpu), vocabulary) = (bench.device(), Config::of(&Model::open(path)?)?.vocabulary);
    let mut random = Random(3);
    let tokens: Vec<u32> = (0..test.depth + test.tokens()).map(|_| random.below(vocabulary) as u32).collect();
    let mut llama = load(&gpu, path, test)?;
    check(&mut llama, &tokens, test.depth)?;
    let input = &tokens[test.depth..][..test.prompt.max(1)];
    let us = timing::median_us(test.tokens(), || {
        llama.rewind(test.depth);
        llama.generate(input, test.generated.max(1), |_| ControlFlow::Continue(()))
    })?;
    let mut details = split(&gpu, &mut llama, input, test, us)?;
    details.insert("gpu_bytes_per_file_byte".into(), llama.weight_bytes() as f64 / path.metadata()?.len() as f64);
    drop(llama);
    if times_first_token {
        details.insert("first_token_s".into(), time_first_token(path, input.len(), limits)?);
    }
    details.values_mut().for_each(|value| *value = (*value * 1e3).round() / 1e3);

    let on_peer = |folder: &Option<PathBuf>, backend: &str| {
        let Some(folder) = folder else { return Ok(None) };
        let Some(program) = model_peer::find(folder, "llama-bench") else {
            eprintln!("The {backend} peer's folder has no llama-bench, so the model runs without it.");
            return Ok(None);
        };
        model_peer::time(&program, path, test, backend, &bench.results.adapter).map(Some)
    };
    let peer_us = on_peer(&bench.arguments.peer, "Vulkan")?;
    let peer_cuda_us = on_peer(&bench.arguments.cuda_peer, "CUDA")?;
    Ok(Row { limits, peer_us, peer_cuda_us, details, ..Row::new(Op::Tg128, "", test.tokens(), us) })
}

fn load(gpu: &Context, path: &Path, test: Test) -> Result<Llama> {
    let (context, precision) = (test.depth + test.tokens(), lutquant::Precision::Fast);
    Llama::load(gpu, &Model::open(path)?, Options { context, batch: context.min(512), all_logits: false, precision })
}

/// The kernels for a prompt and those for one token must agree on the last token's logits. This leaves the first
/// `depth` tokens in the cache.
fn check(llama: &mut Llama, tokens: &[u32], depth: usize) -> Result<()> {
    let (earlier, timed) = tokens.split_at(depth);
    llama.feed(earlier)?;
    let in_batch = llama.logits(timed, 1)?;
    ensure!(in_batch.iter().any(|&logit| logit != 0.0), "the model's logits are all zero");
    llama.rewind(depth);
    let (prompt, last) = timed.split_at(timed.len() - 1);
    llama.feed(prompt)?;
    super::check("the model's last token", &llama.logits(last, 1)?, &in_batch, PATHS_BOUND)
}

/// Where a token's `us` go: the GPU time of each kind of stage when it runs alone, and the rest as gaps.
/// Generating is timed at its middle token.
fn split(gpu: &Context, llama: &mut Llama, input: &[u32], test: Test, us: f64) -> Result<BTreeMap<String, f64>> {
    let stages = llama.stages(input.len(), 1)?;
    let mut details = BTreeMap::new();
    for (name, is_library) in stages.iter().map(|stage| (stage.name, stage.is_library())).collect::<BTreeSet<_>>() {
        llama.set_input(test.depth + test.generated / 2, input);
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
            load(&super::open_device(self.limits)?, &self.model, Test { depth: 0, prompt: self.prompt, generated: 0 })?;
        llama.generate(&vec![0; self.prompt], 1, |token| {
            println!("{token}");
            ControlFlow::Break(())
        })
    }
}
