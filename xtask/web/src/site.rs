//! Builds the demo into a folder of static files, which any server can host.

use std::path::{Path, PathBuf};
use std::{fs, thread};

use anyhow::{Context, Result};
use xtask::process;

use crate::server::files_in;
use crate::toolchain::Toolchain;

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
    let page = process::run(page.args(["--package", "lutquant-web"]));
    page.and(tool.join().expect("running a command does not panic"))?;

    let site = dir.join("site");
    if site.exists() {
        fs::remove_dir_all(&site).with_context(|| format!("cannot remove {site:?}"))?;
    }
    process::run(bindgen("run").arg("--").arg(toolchain.output_dir().join("lutquant_web.wasm")).arg(&site))?;
    let sample = ("sample.gguf".into(), crates_dir().join("lutquant-cli/sample/weights.gguf"));
    for (name, path) in files_in(&crates_dir().join("lutquant-web/page"))?.into_iter().chain([sample]) {
        fs::copy(&path, site.join(name)).with_context(|| format!("cannot copy {path:?}"))?;
    }
    Ok(site)
}

pub fn crates_dir() -> PathBuf {
    process::root().join("crates")
}
