//! Finds Chromium, and runs it without a window.

use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use xtask::process;

const NAMES: [&str; 4] = ["chromium", "chromium-browser", "google-chrome", "google-chrome-stable"];
const FLAGS: [&str; 12] = [
    "--headless",
    // These two give the software adapter, so that the tests meet the same device everywhere.
    "--enable-unsafe-webgpu",
    "--use-webgpu-adapter=swiftshader",
    // Workgroup memory is then zeroed by a loop. SwiftShader's own way more than doubles the time to compile a table.
    "--disable-dawn-features=use_vulkan_zero_initialize_workgroup_memory_extension",
    // On a busy machine, it would take a slow compile for a hang.
    "--disable-gpu-watchdog",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
];

/// The program that `CHROMIUM` names, or one on the search path. As root with apt, it installs the distribution's.
pub fn provide() -> Result<OsString> {
    if let Some(named) = env::var_os("CHROMIUM") {
        return Ok(named);
    }
    let find = || NAMES.into_iter().find(|name| process::is_installed(name)).map(OsString::from);
    if let Some(found) = find() {
        return Ok(found);
    }
    let advice = "install Chromium or Chrome (Debian: `sudo apt-get install chromium`), or set CHROMIUM to its path";
    ensure!(is_root() && process::is_installed("apt-get"), "the browser tests found no browser; {advice}");
    eprintln!("Installing Chromium with apt-get.");
    for arguments in [&["update"][..], &["install", "--yes", "--no-install-recommends", "chromium"]] {
        let mut apt_get = Command::new("apt-get");
        apt_get.env("DEBIAN_FRONTEND", "noninteractive").arg("-qq").args(arguments).stdout(Stdio::null());
        process::run(&mut apt_get).context(advice)?;
    }
    find().context(advice)
}

/// A browser with one page open. Dropping it ends the browser.
pub struct Browser {
    child: Child,
    log: PathBuf,
}

impl Browser {
    /// `profile` is a folder that does not exist yet.
    pub fn open(program: &OsString, url: &str, profile: &Path) -> Result<Self> {
        let log = profile.with_extension("log");
        let mut profile_flag = OsString::from("--user-data-dir=");
        profile_flag.push(profile);
        let mut command = Command::new(program);
        // It refuses to start as root with its sandbox.
        command.args(FLAGS).args(is_root().then_some("--no-sandbox")).arg(profile_flag).arg(url);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(File::create(&log)?);
        Ok(Self { child: command.spawn().with_context(|| format!("cannot start {program:?}"))?, log })
    }

    pub fn ensure_running(&mut self) -> Result<()> {
        let Some(status) = self.child.try_wait()? else { return Ok(()) };
        let log = String::from_utf8_lossy(&fs::read(&self.log)?).into_owned();
        bail!("the browser ended ({status}), last saying {:?}", log.lines().next_back().unwrap_or_default())
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // Its other processes follow the first.
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

fn is_root() -> bool {
    cfg!(unix) && Command::new("id").arg("-u").output().is_ok_and(|output| output.stdout == b"0\n")
}
