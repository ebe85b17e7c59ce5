//! Builds the checker and the chat into a folder of static files, which any server can host.

use std::path::{Path, PathBuf};
use std::{fs, thread};

use anyhow::{Context, Result};
use xtask::process;

use crate::server::{Files, files_in};
use crate::toolchain::Toolchain;

/// The crates of the checker and of the chat. Each has a wasm module, and its other files in `page/`.
pub const PAGES: [&str; 2] = ["lutquant-web", "lutquant-web-chat"];

/// Returns the folder.
pub fn build(toolchain: &Toolchain, dir: &Path) -> Result<PathBuf> {
    let bindgen = |subcommand| {
        let mut cargo = process::cargo();
        cargo.args([subcommand, "--quiet", "--locked", "--package", "xtask-bindgen", "--features", "bind"]);
        // It takes far longer to optimise than to run.
        cargo.args(["--config", "profile.dev.opt-level=0", "--target-dir"]).arg(dir.join("bindgen"));
        cargo
    };
    let (mut tool, mut page) = (bindgen("build"), toolchain.cargo("build")?);
    // Each build has long stretches on one core.
    let tool = thread::spawn(move || process::run(&mut tool));
    let page = process::run(page.args(PAGES.map(|name| format!("--package={name}"))));
    page.and(tool.join().expect("running a command does not panic"))?;

    let site = dir.join("site");
    if site.exists() {
        fs::remove_dir_all(&site).with_context(|| format!("cannot remove {site:?}"))?;
    }
    let mut files = Files::from([("sample.gguf".into(), crates_dir().join("lutquant-cli/sample/weights.gguf"))]);
    for name in PAGES {
        let wasm = toolchain.output_dir().join(name.replace('-', "_")).with_extension("wasm");
        process::run(bindgen("run").arg("--").arg(wasm).arg(&site))?;
        files.extend(files_in(&crates_dir().join(name).join("page"))?);
    }
    for (name, path) in files {
        fs::copy(&path, site.join(name)).with_context(|| format!("cannot copy {path:?}"))?;
    }
    Ok(site)
}

pub fn crates_dir() -> PathBuf {
    process::root().join("crates")
}
