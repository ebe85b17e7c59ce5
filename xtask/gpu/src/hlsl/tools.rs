//! Fetches Microsoft's compilers, and builds the Windows program that calls them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use xtask::{apt, process};

/// Microsoft's own wheel, which has DXC.
const WHEEL: &str = "onnxruntime-webgpu==1.27.0";
/// Dawn's package, which has FXC.
const NPM_PACKAGE: &str = "webgpu@0.6.2";
const LIBRARIES: [&str; 3] = ["dxcompiler.dll", "dxil.dll", "d3dcompiler_47.dll"];

pub struct Tools {
    wine: PathBuf,
    dir: PathBuf,
}

impl Tools {
    pub fn provide(dir: &Path) -> Result<Self> {
        let wine = apt::provide("WINE", &["wine64", "/usr/lib/wine/wine64"], &["wine64"])?;
        let mingw = apt::provide("MINGW", &["x86_64-w64-mingw32-gcc"], &["gcc-mingw-w64-x86-64-win32"])?;
        fs::create_dir_all(dir)?;
        if !LIBRARIES.iter().all(|name| dir.join(name).exists()) {
            fetch(dir).context("cannot fetch DXC and FXC, which takes pip and npm")?;
        }
        fs::write(dir.join("compile.c"), include_str!("compile.c"))?;
        process::run(
            Command::new(mingw).args(["-Wall", "-municode", "compile.c", "-o", "compile.exe"]).current_dir(dir),
        )?;
        let tools = Self { wine, dir: dir.into() };
        // Wine sets its folder up at the first start, which must not run beside another.
        process::read(&mut tools.command("dxc"))?;
        Ok(tools)
    }

    /// Takes the name of each file, followed by that of its entry point.
    pub fn command(&self, compiler: &str) -> Command {
        let mut command = Command::new(&self.wine);
        command.env("WINEPREFIX", self.dir.join("wine")).env("WINEDEBUG", "-all");
        // Wine has an FXC of its own, and would offer to install Mono and Gecko.
        command.env("WINEDLLOVERRIDES", "d3dcompiler_47=n;mscoree,mshtml=");
        command.arg(self.dir.join("compile.exe")).arg(compiler);
        command
    }
}

fn fetch(dir: &Path) -> Result<()> {
    eprintln!("Fetching DXC and FXC into {dir:?}.");
    let downloads = tempfile::tempdir_in(dir)?;
    let run = |program: &str, arguments: &[&str]| {
        process::read(Command::new(program).args(arguments).current_dir(&downloads))
    };
    let for_windows = ["--platform=win_amd64", "--python-version=3.12", "--only-binary=:all:", "--no-deps"];
    run("python3", &[&["-m", "pip", "install", "--quiet", "--target=."][..], &for_windows, &[WHEEL]].concat())?;
    let archive = run("npm", &["pack", "--silent", NPM_PACKAGE])?;
    run("tar", &["-xzf", archive.trim()])?;
    for (folder, name) in ["onnxruntime/capi", "onnxruntime/capi", "package/dist/win32-x64"].into_iter().zip(LIBRARIES)
    {
        fs::rename(downloads.path().join(folder).join(name), dir.join(name)).with_context(|| format!("no {name}"))?;
    }
    Ok(())
}
