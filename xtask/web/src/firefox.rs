//! Fetches Firefox and its WebDriver server, and says how to run it without a window, on lavapipe.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use xtask::process;
use xtask::vulkan::lavapipe;

use crate::browser::Launch;

/// Firefox's package does not bring the libraries that it links to.
const PACKAGES: [&str; 5] = ["firefox", "geckodriver", "gtk3", "alsa-lib", "dbus"];

pub fn launch(dir: &Path) -> Result<Launch> {
    ensure!(cfg!(target_os = "linux"), "the tests run in Firefox only on Linux");
    let prefix = dir.join("firefox");
    let driver = prefix.join("bin/geckodriver");
    if !driver.exists() {
        eprintln!("Fetching Firefox from conda-forge with micromamba.");
        let downloads = tempfile::tempdir_in(dir)?;
        process::run(process::micromamba_create(&prefix, downloads.path()).args(PACKAGES))
            .context("cannot fetch Firefox")?;
    }
    let variables = lavapipe::provide(&process::target_dir()?.join("lavapipe"))?;
    let options = json!({
        "binary": prefix.join("bin/FirefoxApp/firefox"),
        "args": ["-headless"],
        "prefs": {
            "dom.webgpu.enabled": true,
            "gfx.webgpu.ignore-blocklist": true,
            // The tests need no host but their own, which they reach by its number.
            "network.dns.disabled": true,
            "network.proxy.type": 0,
        },
    });
    Ok(Launch { driver, capabilities: json!({ "moz:firefoxOptions": options }), variables })
}
