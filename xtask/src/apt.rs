//! Debian's packages: unpacked into a folder, which needs no root, or installed.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};

use crate::process;

/// Where packages come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Release {
    /// The system's own. Dependencies that are installed already are left out.
    System,
    /// Debian's unstable release, from the system's mirror. Every dependency comes along, down to the C library.
    Sid,
}

/// Unpacks `packages` into `prefix`. apt keeps lists and a cache of its own in `downloads`, so any user can do this.
pub fn unpack(release: Release, packages: &[&str], prefix: &Path, downloads: &Path) -> Result<()> {
    let (lists, archives) = (downloads.join("lists"), downloads.join("archives"));
    fs::create_dir_all(lists.join("partial"))?;
    fs::create_dir_all(archives.join("partial"))?;
    // The system's hooks would act on the system's own lists and cache.
    let settings = downloads.join("apt.conf");
    fs::write(&settings, "#clear APT::Update;\n#clear DPkg;\nDebug::NoLocking true;\n")?;
    let mut places = vec![("State::Lists", lists), ("Cache", downloads.into()), ("Cache::Archives", archives.clone())];
    if release == Release::Sid {
        places.extend(places_of_sid(downloads)?);
    }

    let apt_get = |args: &[&str]| {
        let mut command = Command::new("apt-get");
        command.arg("-qq").arg("--config-file").arg(&settings);
        for (option, place) in &places {
            let mut setting = OsString::from(format!("Dir::{option}="));
            setting.push(place);
            command.arg("--option").arg(setting);
        }
        process::run(command.args(args).stdout(Stdio::null()))
    };
    apt_get(&["update"])?;
    apt_get(&[&["install", "--download-only", "--reinstall", "--no-install-recommends"], packages].concat())?;

    for entry in fs::read_dir(&archives)? {
        let package = entry?.path();
        if package.extension().is_some_and(|extension| extension == "deb") {
            process::run(Command::new("dpkg-deb").arg("--extract").arg(&package).arg(prefix))?;
        }
    }
    Ok(())
}

/// Tells apt of sid alone, and that nothing is installed.
fn places_of_sid(downloads: &Path) -> Result<[(&'static str, PathBuf); 3]> {
    let targets = ["indextargets", "--no-release-info", "--format", "$(REPO_URI)"];
    let mirrors = process::read(Command::new("apt-get").args(targets))?;
    let is_debian = |mirror: &&str| mirror.trim_end_matches('/').ends_with("/debian");
    let mirror = mirrors.lines().find(is_debian).context("apt knows no mirror of Debian")?;
    let [sources, more_sources, status] = ["sources.list", "sources.d", "status"].map(|name| downloads.join(name));
    fs::write(&sources, format!("deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] {mirror} sid main\n"))?;
    fs::create_dir_all(&more_sources)?;
    fs::write(&status, "")?;
    Ok([("Etc::SourceList", sources), ("Etc::SourceParts", more_sources), ("State::Status", status)])
}

/// The program that `variable` names, or one of `names` on the search path. As root, it installs `packages` for it.
pub fn provide(variable: &str, names: &[&str], packages: &[&str]) -> Result<PathBuf> {
    if let Some(named) = std::env::var_os(variable) {
        return which::which(&named).with_context(|| format!("{variable} is {named:?}, which is not a program"));
    }
    let (find, listed) = (|| names.iter().find_map(|name| which::which(name).ok()), packages.join(" "));
    let advice = format!(
        "this task needs {}; install it (Debian: `sudo apt-get install {listed}`), or set {variable} to its path",
        names[0]
    );
    if find().is_none() && process::is_root() && process::is_installed("apt-get") {
        eprintln!("Installing {listed} with apt-get.");
        for arguments in [vec!["update"], [&["install", "--yes", "--no-install-recommends"], packages].concat()] {
            let mut apt_get = Command::new("apt-get");
            apt_get.env("DEBIAN_FRONTEND", "noninteractive").arg("-qq").args(arguments).stdout(Stdio::null());
            process::run(&mut apt_get).context(advice.clone())?;
        }
    }
    find().context(advice)
}
