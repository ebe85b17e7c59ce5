//! Asks the Vulkan loader for its adapters. A driver's manifest proves nothing: its hardware may be absent.

use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use ash::vk;
use serde::{Deserialize, Serialize};

/// The hidden task that runs [`print_adapters`].
pub const PROBE_TASK: &str = "probe-vulkan";

#[derive(Deserialize, Serialize)]
pub struct Adapter {
    name: String,
}

impl Adapter {
    pub fn is_lavapipe(&self) -> bool {
        // lavapipe reports the name of the rasterizer that it is built on.
        self.name.starts_with("llvmpipe")
    }
}

/// The adapters that `xtask` sees. Only a new process can try out another library search path.
pub fn adapters(xtask: &mut Command) -> Result<Vec<Adapter>> {
    let output = xtask.arg(PROBE_TASK).stderr(Stdio::inherit()).output().context("cannot start xtask again")?;
    ensure!(output.status.success(), "a Vulkan driver failed while listing its adapters ({})", output.status);
    // Drivers and layers may print lines of their own.
    let printed = String::from_utf8_lossy(&output.stdout);
    Ok(printed.lines().filter_map(|line| serde_json::from_str(line).ok()).collect())
}

/// Prints a line of JSON for each adapter.
pub fn print_adapters() -> Result<()> {
    for adapter in enumerate().unwrap_or_default() {
        println!("{}", serde_json::to_string(&adapter)?);
    }
    Ok(())
}

/// `None` without a loader or a driver.
fn enumerate() -> Option<Vec<Adapter>> {
    // SAFETY: the loader outlives the instance, and the instance every use of its devices.
    unsafe {
        let loader = ash::Entry::load().ok()?;
        let instance = loader.create_instance(&vk::InstanceCreateInfo::default(), None).ok()?;
        let devices = instance.enumerate_physical_devices().unwrap_or_default();
        let adapters = devices.into_iter().map(|device| {
            let properties = instance.get_physical_device_properties(device);
            Adapter { name: properties.device_name_as_c_str().unwrap_or_default().to_string_lossy().into_owned() }
        });
        let adapters = adapters.collect();
        instance.destroy_instance(None);
        Some(adapters)
    }
}
