//! `cargo xtask web --bench`: whole models in Chromium, beside wllama. Each engine gets a new browser for each model.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use lutquant::Format;
use serde::Deserialize;
use serde_json::{Value, json};
use xtask_models::Recipe;

use crate::browser::{Browser, Launch};
use crate::chromium::{self, Adapter};
use crate::server::{self, Files, Policy};

/// They are in the program, so that it can be copied to a machine that has no checkout.
const PAGE: [(&str, &str); 4] = [
    ("bench.html", include_str!("../bench/bench.html")),
    ("bench.js", include_str!("../bench/bench.js")),
    ("clock.js", include_str!("../bench/clock.js")),
    ("engines.js", include_str!("../bench/engines.js")),
];
const FORMAT: Format = Format::Iq2Xxs;

#[derive(clap::Args)]
#[command(next_help_heading = "The benchmark")]
#[group(id = "of_bench", multiple = true, requires = "bench")]
pub struct Arguments {
    /// The folder of the npm package @wllama/wllama
    #[arg(long, value_name = "DIR")]
    peer: Option<PathBuf>,
    /// The sizes of Llama to time
    #[arg(long, value_delimiter = ',', value_parser = ["1B", "8B"], default_value = "1B,8B")]
    sizes: Vec<String>,
    /// Where the results go. Each model is written beside them while it is timed
    #[arg(long, value_name = "FILE", default_value = "target/bench-chromium.json")]
    output: PathBuf,
    /// The commit to record, where git cannot tell
    #[arg(long)]
    commit: Option<String>,
    /// Rehearse on the software adapter, with tiny models. The times mean nothing
    #[arg(long)]
    software: bool,
}

/// Microseconds, as bench.js gives them.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Times {
    first_token: f64,
    prompt: f64,
    greedy: f64,
    sampled: f64,
}

struct Bench {
    launch: Launch,
    page: String,
    settings: Value,
    /// The adapter and the browser, once one has been opened.
    machine: [String; 2],
}

pub async fn run(mut files: Files, arguments: &Arguments) -> Result<()> {
    let folder = std::path::absolute(&arguments.output)?.with_file_name("");
    let scratch = fs::create_dir_all(&folder).and_then(|()| tempfile::tempdir_in(&folder))?;
    PAGE.iter().try_for_each(|(name, text)| fs::write(scratch.path().join(name), text))?;
    files.extend(server::files_in(scratch.path())?);
    let peer = arguments.peer.as_deref().map(|folder| add_wllama(&mut files, folder)).transpose()?;

    let (adapter, prompt, generated) =
        if arguments.software { (Adapter::Software, 24, 8) } else { (Adapter::Gpu, 512, 128) };
    let mut bench = Bench {
        launch: chromium::launch(adapter)?,
        page: server::start(0, files, Policy::Isolated).await? + "bench.html",
        settings: json!({ "prompt": prompt, "generated": generated, "isSoftware": arguments.software }),
        machine: Default::default(),
    };
    let (path, mut rows) = (scratch.path().join("model.gguf"), Vec::new());
    for size in &arguments.sizes {
        recipe(size, arguments.software).write(File::create(&path)?)?;
        let ours = bench.measure("lutquant", &path).await?;
        let theirs = if peer.is_some() { Some(bench.measure("wllama", &path).await?) } else { None };
        let row = |op: &str, n: usize, time: fn(Times) -> f64| {
            let (us, peer_us, format) =
                (rounded(time(ours)), theirs.map(time).map(rounded), FORMAT.name().to_lowercase());
            json!({ "op": op, "format": format, "n": n, "precision": "fast", "limits": "adapter", "model": size, "us": us, "peer_us": peer_us })
        };
        let mut generating = row("tg128", generated, |times| times.greedy);
        generating["details"] = json!({ "sampled_us": rounded(ours.sampled) });
        theirs.inspect(|theirs| generating["details"]["peer_sampled_us"] = rounded(theirs.sampled).into());
        let new = [
            generating,
            row("pp512", prompt, |times| times.prompt),
            row("first_token", prompt, |times| times.first_token),
        ];
        new.iter().for_each(|row| println!("{row}"));
        rows.extend(new);

        let ([adapter, driver], commit) = (&bench.machine, arguments.commit.clone().or_else(xtask::process::commit));
        let results = json!({ "adapter": adapter, "driver": driver, "commit": commit, "peer": peer, "rows": rows });
        fs::write(&arguments.output, format!("{results:#}\n"))?;
    }
    Ok(())
}

/// Returns its name and version.
fn add_wllama(files: &mut Files, package: &Path) -> Result<String> {
    files.insert("wllama.js".into(), package.join("esm/index.js"));
    files.insert("wllama.wasm".into(), package.join("esm/wasm/wllama.wasm"));
    let manifest =
        fs::read(package.join("package.json")).with_context(|| format!("{package:?} is not an npm package"))?;
    Ok(format!("wllama {}", serde_json::from_slice::<Value>(&manifest)?["version"].as_str().unwrap_or_default()))
}

/// Its chat is the bare question, so that both engines get the same tokens.
fn recipe(size: &str, is_tiny: bool) -> Recipe {
    let recipe = Recipe::real(if size == "8B" { "Llama-3-8B" } else { size }).in_format(FORMAT);
    let recipe = if is_tiny { recipe.shrunk() } else { recipe }.with_vocabulary("llama-bpe");
    recipe.set("tokenizer.ggml.add_bos_token", false).set("tokenizer.chat_template", "{{ messages[0].content }}")
}

fn rounded(time: f64) -> f64 {
    (time * 100.0).round() / 100.0
}

impl Bench {
    async fn measure(&mut self, engine: &str, model: &Path) -> Result<Times> {
        let browser = Browser::open(&self.launch, &self.page).await?;
        let measure = async {
            self.machine = [browser.call("adapterName()").await?, browser.call("navigator.userAgent").await?];
            browser.pick(model).await?;
            browser.call(&format!("measure({engine:?}, {})", self.settings)).await
        };
        let times = measure.await;
        browser.close().await;
        times.with_context(|| format!("cannot time {engine}"))
    }
}
