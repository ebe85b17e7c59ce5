//! Running other programs.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, Result, ensure};

/// The cargo that started us, so that a `+toolchain` carries over.
pub fn cargo() -> Command {
    Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()))
}

/// Prints the error, if there is one, and gives a task's exit status.
pub fn exit_code(outcome: Result<()>) -> ExitCode {
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}

/// Runs a command with our own arguments added, and exits with its status. It returns only with an error.
pub fn hand_over(command: &mut Command) -> Result<()> {
    exit_as(command.args(env::args_os().skip(1)))
}

/// Runs a command, and exits with its status. It returns only with an error.
pub fn exit_as(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| cannot_start(command))?;
    std::process::exit(status.code().with_context(|| format!("the task was ended ({status})"))?)
}

/// Runs a command to its end, with our terminal.
pub fn run(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| cannot_start(command))?;
    ensure!(status.success(), "`{}` failed ({status})", describe(command));
    Ok(())
}

/// Runs a command to its end, and returns its standard output.
pub fn read(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output().with_context(|| cannot_start(command))?;
    ensure!(output.status.success(), "`{}` failed ({})", describe(command), output.status);
    Ok(String::from_utf8_lossy(&output.stdout).into())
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

/// Whether this process may install packages.
pub fn is_root() -> bool {
    cfg!(unix) && Command::new("id").arg("-u").output().is_ok_and(|output| output.stdout == b"0\n")
}

/// The commit that is checked out here, if git can tell.
pub fn commit() -> Option<String> {
    let output = Command::new("git").args(["describe", "--always", "--dirty"]).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().into())
}

/// The checkout that this was built in.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask lies in the workspace")
}

/// The workspace's target folder, or `./target` for a binary that was copied elsewhere.
pub fn target_dir() -> Result<PathBuf> {
    let under_cargo = || env::var_os("CARGO_MANIFEST_DIR").map(|_| root().join("target"));
    let dir = env::var_os("CARGO_TARGET_DIR").map(PathBuf::from).or_else(under_cargo);
    Ok(std::path::absolute(dir.unwrap_or_else(|| "target".into()))?)
}

fn cannot_start(command: &Command) -> String {
    format!("cannot start {:?}", command.get_program())
}

fn describe(command: &Command) -> String {
    let program = Path::new(command.get_program()).file_name();
    let words: Vec<_> = program.into_iter().chain(command.get_args()).map(|word| word.to_string_lossy()).collect();
    words.join(" ").escape_debug().to_string()
}
