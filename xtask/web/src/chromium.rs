//! Finds Chromium and its WebDriver server, and says how to run it without a window.

use anyhow::Result;
use serde_json::json;
use xtask::{apt, process};

use crate::browser::Launch;

const NAMES: [&str; 4] = ["chromium", "chromium-browser", "google-chrome", "google-chrome-stable"];
const FLAGS: [&str; 11] = [
    "--headless",
    "--enable-unsafe-webgpu",
    // On a busy machine, it would take a slow compile for a hang.
    "--disable-gpu-watchdog",
    // The browser then ends with its driver, and opens no port.
    "--remote-debugging-pipe",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
];
const ON_SOFTWARE: &[&str] = &[
    "--use-webgpu-adapter=swiftshader",
    // Workgroup memory is then zeroed by a loop. SwiftShader's own way more than doubles the time to compile a table.
    "--disable-dawn-features=use_vulkan_zero_initialize_workgroup_memory_extension",
];
const ON_A_GPU: &[&str] = &[
    // Headless on Linux, it reaches the GPU only through Vulkan.
    "--enable-features=Vulkan",
    "--use-angle=vulkan",
    "--disable-vulkan-surface",
    "--ignore-gpu-blocklist",
    // wllama needs f16.
    "--enable-dawn-features=vulkan_enable_f16_on_nvidia",
    // A container's /dev/shm is too small for a model's uploads.
    "--disable-dev-shm-usage",
];

pub enum Adapter {
    /// The tests then meet the same device everywhere.
    Software,
    Gpu,
}

pub fn launch(adapter: Adapter) -> Result<Launch> {
    let browser = apt::provide("CHROMIUM", &NAMES, &["chromium"])?;
    let driver = apt::provide("CHROMEDRIVER", &["chromedriver"], &["chromium-driver"])?;
    let of_adapter = match adapter {
        Adapter::Software => ON_SOFTWARE,
        Adapter::Gpu => ON_A_GPU,
    };
    // It refuses to start as root with its sandbox.
    let flags: Vec<_> = FLAGS.iter().chain(of_adapter).chain(process::is_root().then_some(&"--no-sandbox")).collect();
    Ok(Launch {
        driver,
        capabilities: json!({ "goog:chromeOptions": { "binary": browser, "args": flags } }),
        variables: Vec::new(),
    })
}
