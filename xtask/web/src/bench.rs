//! `cargo xtask web --bench`: matmuls in Chromium, and whole models beside wllama. Each engine gets a new browser for
//! each model.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use lutquant::Format;
use serde::Deserialize;
use serde::de::DeserializeOwned;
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
const COLUMNS: [usize; 3] = [1, 8, 512];

#[derive(clap::Args)]
#[command(next_help_heading = "The benchmark")]
#[group(id = "of_bench", multiple = true, requires = "bench")]
pub struct Arguments {
    /// The folder of the npm package @wllama/wllama
    #[arg(long, value_name = "DIR")]
    peer: Option<PathBuf>,
    /// The formats of the matmuls to time; none, if it is given without any
    #[arg(long, value_delimiter = ',', num_args = 0.., default_value = "iq1_s,iq2_xxs,iq3_s,iq4_nl,mxfp4")]
    format: Vec<Format>,
    /// The sizes of Llama to time; none, if it is given without any
    #[arg(long, value_delimiter = ',', num_args = 0.., value_parser = ["1B", "8B"], default_value = "1B,8B")]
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
    let mut report = |bench: &Bench, new: Vec<Value>| {
        new.iter().for_each(|row| println!("{row}"));
        rows.extend(new);
        let ([adapter, driver], commit) = (&bench.machine, arguments.commit.clone().or_else(xtask::process::commit));
        let results = json!({ "adapter": adapter, "driver": driver, "commit": commit, "peer": peer, "rows": rows });
        fs::write(&arguments.output, format!("{results:#}\n"))
    };
    for &format in &arguments.format {
        let new = bench.matmuls(format).await?;
        report(&bench, new)?;
    }
    for size in &arguments.sizes {
        recipe(size, arguments.software).write(File::create(&path)?)?;
        let ours = bench.engine("lutquant", &path).await?;
        let theirs = if peer.is_some() { Some(bench.engine("wllama", &path).await?) } else { None };
        let of_model = |op: &str, n: usize, time: fn(Times) -> f64| {
            let mut row = row(op, FORMAT, n, time(ours));
            (row["model"], row["peer_us"]) = (json!(size), json!(theirs.map(time).map(rounded)));
            row
        };
        let mut generating = of_model("tg128", generated, |times| times.greedy);
        generating["details"] = json!({ "sampled_us": rounded(ours.sampled) });
        theirs.inspect(|theirs| generating["details"]["peer_sampled_us"] = rounded(theirs.sampled).into());
        let reading = of_model("pp512", prompt, |times| times.prompt);
        report(&bench, vec![generating, reading, of_model("first_token", prompt, |times| times.first_token)])?;
    }
    Ok(())
}

fn row(op: &str, format: Format, n: usize, us: f64) -> Value {
    json!({ "op": op, "format": format.name().to_lowercase(), "n": n, "precision": "fast", "limits": "adapter", "us": rounded(us) })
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
    async fn matmuls(&mut self, format: Format) -> Result<Vec<Value>> {
        let script = format!("measureChain({:?}, {COLUMNS:?}, {})", format.name(), self.settings);
        let times: Vec<(String, f64)> =
            self.call(&script, None).await.with_context(|| format!("cannot time {format}"))?;
        let with_kernel = |(n, (kernel, us)): (usize, (String, f64))| {
            let mut row = row("matmul", format, n, us);
            row["kernel"] = kernel.into();
            row
        };
        Ok(COLUMNS.into_iter().zip(times).map(with_kernel).collect())
    }

    async fn engine(&mut self, name: &str, model: &Path) -> Result<Times> {
        let script = format!("measure({name:?}, {})", self.settings);
        self.call(&script, Some(model)).await.with_context(|| format!("cannot time {name}"))
    }

    /// In a new browser.
    async fn call<T: DeserializeOwned>(&mut self, script: &str, model: Option<&Path>) -> Result<T> {
        let browser = Browser::open(&self.launch, &self.page).await?;
        let call = async {
            self.machine = [browser.call("adapterName()").await?, browser.call("navigator.userAgent").await?];
            if let Some(model) = model {
                browser.pick(model).await?;
            }
            browser.call(script).await
        };
        let outcome = call.await;
        browser.close().await;
        outcome
    }
}
