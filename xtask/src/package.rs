//! `cargo xtask package`: packages every published crate, and uses them from outside the checkout as a user would.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use xtask::process::{self, cargo};

use crate::apart;
use crate::programs::Programs;

const APP: &str = include_str!("../../crates/lutquant/examples/quickstart.rs");
/// The crates that build the core's source, each with its version of wgpu.
const CORES: [(&str, u32); 2] = [("lutquant", 31), ("lutquant-wgpu30", 30)];
const BACKENDS: [&str; 4] = ["vulkan", "metal", "dx12", "webgpu"];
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
    let run_app = |name: &str, dependencies: String| {
        let folder = write_app(outside.path(), name, &dependencies)?;
        process::run(user_cargo(&folder).arg("run"))?;
        ensure_one_wgpu(&folder)
    };
    for (package, _) in CORES {
        let version = env!("CARGO_PKG_VERSION");
        let dependency = format!("lutquant = {{ package = {package:?}, version = {version:?} }}\n{patches}");
        run_app(&format!("packaged-{package}"), dependency)?;
    }

    println!("Running an app against the last commit, with one family alone and its own choice of back ends");
    let url =
        format!("file:///{}", workspace.workspace_root.to_string_lossy().replace('\\', "/").trim_start_matches('/'));
    let lean = |(package, wgpu): (&str, u32), source: String| {
        format!(
            "lutquant = {{ package = {package:?}, {source}, default-features = false, features = [\"iq4\"] }}\n\
             wgpu = {{ version = \"{wgpu}\", default-features = false, features = {BACKENDS:?} }}\n"
        )
    };
    for core in CORES {
        run_app(&format!("{}-from-git", core.0), lean(core, format!("git = {url:?}")))?;
    }

    println!("Running it against a clone without symbolic links, as on Windows");
    let clone = ["clone", "--quiet", "--config", "core.symlinks=false", &url, "clone"];
    process::run(Command::new("git").args(clone).current_dir(outside.path()))?;
    run_app("without-links", lean(CORES[1], format!("path = \"../clone/crates/{}\"", CORES[1].0)))?;

    println!("Packaging lutquant-burn, and resolving it from the last commit");
    // Its lock file could be made only from lutquant's published crates.
    let package = ["package", "--no-verify", "--allow-dirty", "--exclude-lockfile"];
    process::run(user_cargo(&apart::folder("burn")).args(package))?;
    let folder = write_app(outside.path(), "with-burn", &format!("lutquant-burn = {{ git = {url:?} }}\n"))?;
    process::run(user_cargo(&folder).arg("generate-lockfile"))?;
    ensure_one_wgpu(&folder)?;

    println!("Installing the command from the last commit");
    let install = ["install", "--debug", "--root", ".", "--git", &url, "lutquant-cli"];
    process::run(user_cargo(outside.path()).args(install))?;
    process::run(environment.apply(&mut Command::new(outside.path().join("bin/lutquant"))).arg("check"))
}

pub fn ensure_one_wgpu(app: &Path) -> Result<()> {
    let count = fs::read_to_string(app.join("Cargo.lock"))?.lines().filter(|line| *line == "name = \"wgpu\"").count();
    ensure!(count == 1, "the lock file of {} holds {count} versions of wgpu", app.display());
    Ok(())
}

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
        let beside =
            |manifest: PathBuf| LEGAL_FILES.map(|file| (self.workspace_root.join(file), manifest.with_file_name(file)));
        self.manifests().flat_map(beside)
    }

    fn manifests(&self) -> impl Iterator<Item = PathBuf> {
        self.packages
            .iter()
            .map(|package| package.manifest_path.clone())
            .chain([apart::folder("burn").join("Cargo.toml")])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cores_differ_only_in_their_wgpu() {
        let [newest, others @ ..] = CORES.map(|(name, _)| {
            let manifest = fs::read_to_string(process::root().join(format!("crates/{name}/Cargo.toml"))).unwrap();
            let shared = &manifest[manifest.find("[features]").unwrap()..manifest.find("[dev-dependencies]").unwrap()];
            shared.lines().filter(|line| !line.starts_with("wgpu")).map(String::from).collect::<Vec<_>>()
        });
        others.into_iter().for_each(|other| assert_eq!(other, newest));
    }

    #[test]
    fn the_llamas_differ_only_in_their_core() {
        let [newest, other] = ["lutquant-llama", "lutquant-llama-wgpu30"].map(|name| {
            let manifest = fs::read_to_string(process::root().join(format!("crates/{name}/Cargo.toml"))).unwrap();
            let lines = manifest.lines().skip_while(|line| *line != "[dependencies]");
            let shared = lines.take_while(|line| !["# Of the command.", "[dev-dependencies]"].contains(line));
            shared
                .filter(|line| !["", "lutquant"].contains(&line.split([' ', '.']).next().unwrap()))
                .collect::<String>()
        });
        assert!(newest.contains("minijinja"));
        assert_eq!(other, newest);
    }

    #[test]
    fn every_published_crate_has_its_readme_and_licences() {
        let workspace = Workspace::published().unwrap();
        assert!(workspace.packages.iter().any(|package| package.name == "lutquant"));
        for manifest in workspace.manifests() {
            assert!(manifest.with_file_name("README.md").exists(), "{} has no README", manifest.display());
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
