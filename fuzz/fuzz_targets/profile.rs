//! Any text as a stored profile: it is ignored, or its kernels are passed over or composed. Nothing panics.
#![no_main]

use lutquant::catalogue::{self, DeviceClass};
use lutquant_shaders::Compiler;

libfuzzer_sys::fuzz_target!(|profile: &str| {
    for device in [DeviceClass::Bare, DeviceClass::Discrete] {
        for entry in catalogue::profiled(profile, "device", device) {
            let limit = device.limits().max_compute_workgroup_storage_size;
            assert!(entry.workgroup_bytes.is_none_or(|bytes| bytes <= limit), "{}", entry.name);
            // A geometry that the composer refuses falls back to the baseline.
            _ = entry.shader.compose(Compiler::Naga);
        }
    }
});
