//! Running other programs.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

/// The cargo that started us, so that a `+toolchain` carries over.
pub fn cargo() -> Command {
    Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()))
}

/// This program again, without arguments.
pub fn xtask() -> Result<Command> {
    Ok(Command::new(env::current_exe().context("cannot find the xtask program")?))
}

/// Returns in a release build. A debug build runs the whole task again as one, and exits with its status.
pub fn rerun_optimised() -> Result<()> {
    if !cfg!(debug_assertions) {
        return Ok(());
    }
    let mut release = cargo();
    release.args(["run", "--release", "--package", "xtask", "--"]).args(env::args_os().skip(1));
    std::process::exit(release.status().context("cannot start cargo")?.code().unwrap_or(1))
}

/// Runs a command to its end, with our terminal.
pub fn run(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| format!("cannot start {:?}", command.get_program()))?;
    ensure!(status.success(), "`{}` failed ({status})", describe(command));
    Ok(())
}

/// Installs the conda-forge packages that are added to it into `prefix`, and keeps its own files in `downloads`.
pub fn micromamba_create(prefix: &Path, downloads: &Path) -> Command {
    let mut create = Command::new("micromamba");
    create.args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]);
    create.arg("--root-prefix").arg(downloads).arg("--prefix").arg(prefix);
    create
}

/// Whether `program` can be started from the search path.
pub fn is_installed(program: &str) -> bool {
    Command::new(program).arg("--version").stdout(Stdio::null()).stderr(Stdio::null()).status().is_ok()
}

/// The workspace's target folder, or `./target` for a binary that was copied elsewhere.
pub fn target_dir() -> Result<PathBuf> {
    let beside_xtask = || Some(Path::new(&env::var_os("CARGO_MANIFEST_DIR")?).parent()?.join("target"));
    let dir = env::var_os("CARGO_TARGET_DIR").map(PathBuf::from).or_else(beside_xtask);
    Ok(std::path::absolute(dir.unwrap_or_else(|| "target".into()))?)
}

fn describe(command: &Command) -> String {
    let program = Path::new(command.get_program()).file_name();
    let words: Vec<_> = program.into_iter().chain(command.get_args()).map(|word| word.to_string_lossy()).collect();
    words.join(" ").escape_debug().to_string()
}
