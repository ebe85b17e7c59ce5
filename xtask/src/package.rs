//! `cargo xtask package`: packages every published crate, and uses them from outside the checkout as a user would.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde::Deserialize;
use xtask::process::{self, cargo};

use crate::programs::Programs;

const APP: &str = include_str!("../../crates/lutquant/examples/quickstart.rs");
/// A package holds only its own folder, so each has a copy of these.
const LEGAL_FILES: [&str; 3] = ["LICENSE-APACHE", "LICENSE-MIT", "NOTICE"];

#[derive(Deserialize)]
struct Workspace {
    packages: Vec<Package>,
    workspace_root: PathBuf,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    version: String,
    manifest_path: PathBuf,
    /// An empty list for a crate that is not published.
    publish: Option<Vec<String>>,
}

pub fn run() -> Result<()> {
    let (workspace, environment) = (Workspace::published()?, Programs::build(&[])?.environment()?);
    for (original, copy) in workspace.legal_copies() {
        if fs::read(&copy).ok() != Some(fs::read(&original)?) {
            fs::copy(&original, &copy).with_context(|| format!("cannot write {}", copy.display()))?;
        }
    }
    let (outside, target) = (tempfile::tempdir()?, process::target_dir()?);
    // One target folder for all that follows, so that wgpu is built once.
    let user_cargo = |folder: &Path| {
        let mut command = cargo();
        environment.apply(&mut command).current_dir(folder).env("CARGO_TARGET_DIR", target.join("as-a-user"));
        command.env("CARGO_PROFILE_DEV_DEBUG", "false").env("CARGO_PROFILE_DEV_OPT_LEVEL", "0");
        command
    };

    println!("Packaging, and running an app against the packages");
    let names = workspace.packages.iter().flat_map(|package| ["--package", &package.name]);
    process::run(cargo().args(["package", "--no-verify", "--allow-dirty"]).args(names))?;
    let mut patches = String::from("[patch.crates-io]\n");
    for Package { name, version, .. } in &workspace.packages {
        let archive = target.join(format!("package/{name}-{version}.crate"));
        process::run(Command::new("tar").arg("-xzf").arg(archive).current_dir(outside.path()))?;
        patches += &format!("{name} = {{ path = \"../{name}-{version}\" }}\n");
    }
    let dependency = format!("lutquant = \"{}\"\n{patches}", env!("CARGO_PKG_VERSION"));
    process::run(user_cargo(&write_app(outside.path(), "packaged", &dependency)?).arg("run"))?;

    println!("Running an app against the last commit, with one family alone and its own choice of back ends");
    let url =
        format!("file:///{}", workspace.workspace_root.to_string_lossy().replace('\\', "/").trim_start_matches('/'));
    let dependency =
        format!("lutquant = {{ git = {url:?}, default-features = false, features = [\"iq4\"] }}\n{OWN_WGPU}\n");
    process::run(user_cargo(&write_app(outside.path(), "from-git", &dependency)?).arg("run"))?;

    println!("Installing the command from the last commit");
    let install = ["install", "--debug", "--root", ".", "--git", &url, "lutquant-cli"];
    process::run(user_cargo(outside.path()).args(install))?;
    process::run(environment.apply(&mut Command::new(outside.path().join("bin/lutquant"))).arg("check"))
}

const OWN_WGPU: &str =
    r#"wgpu = { version = "31", default-features = false, features = ["vulkan", "metal", "dx12", "webgpu"] }"#;

fn write_app(outside: &Path, name: &str, dependencies: &str) -> Result<PathBuf> {
    let folder = outside.join(name);
    fs::create_dir_all(folder.join("src"))?;
    fs::write(folder.join("src/main.rs"), APP)?;
    let manifest =
        format!("[package]\nname = \"{name}\"\nedition = \"2024\"\n\n[dependencies]\npollster = \"1\"\n{dependencies}");
    fs::write(folder.join("Cargo.toml"), manifest)?;
    Ok(folder)
}

impl Workspace {
    /// The workspace, with only its published packages.
    fn published() -> Result<Self> {
        let output =
            cargo().args(["metadata", "--no-deps", "--format-version", "1"]).output().context("cannot start cargo")?;
        let mut workspace: Self = serde_json::from_slice(&output.stdout).context("cannot read cargo's metadata")?;
        workspace.packages.retain(|package| package.publish.is_none());
        Ok(workspace)
    }

    /// Each legal file at the root, with a place that should hold a copy of it.
    fn legal_copies(&self) -> impl Iterator<Item = (PathBuf, PathBuf)> {
        let of_package = |package: &Package| {
            LEGAL_FILES.map(|file| (self.workspace_root.join(file), package.manifest_path.with_file_name(file)))
        };
        self.packages.iter().flat_map(of_package)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_published_crate_has_its_readme_and_licences() {
        let workspace = Workspace::published().unwrap();
        assert!(workspace.packages.iter().any(|package| package.name == "lutquant"));
        for package in &workspace.packages {
            assert!(package.manifest_path.with_file_name("README.md").exists(), "{} has no README", package.name);
        }
        for (original, copy) in workspace.legal_copies() {
            assert!(
                fs::read(&copy).ok() == fs::read(original).ok(),
                "{} is stale: run `cargo xtask package`",
                copy.display()
            );
        }
    }
}
