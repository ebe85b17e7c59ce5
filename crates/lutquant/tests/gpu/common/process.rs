//! For tests of what a whole process holds.

use std::process::Command;
use std::time::{Duration, Instant};

/// Runs the test `name` of `module`, a `module_path!()`, again in a process of its own, where it calls `body`.
pub fn alone(module: &str, name: &str, body: impl FnOnce()) {
    const MARK: &str = "LUTQUANT_TEST_IS_ALONE";
    if std::env::var_os(MARK).is_some() {
        return body();
    }
    let path = format!("{}::{name}", module.split_once("::").unwrap().1);
    let mut command = Command::new(std::env::current_exe().unwrap());
    let output = command.args(["--include-ignored", "--exact", &path]).env(MARK, "1").output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && text.contains("1 passed"), "{}: {text}", output.status);
}

/// The GPU memory of the buffers with this label. wgpu has no allocator of its own to ask on Metal.
#[cfg(not(target_vendor = "apple"))]
pub fn bytes_labelled(gpu: &lutquant::Context, label: &str) -> u64 {
    let allocations = gpu.device().generate_allocator_report().expect("the back end reports allocations").allocations;
    allocations.iter().filter(|allocation| allocation.name == label).map(|allocation| allocation.size).sum()
}

#[track_caller]
pub fn assert_comes_true(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(120), "it has not come true in two minutes");
        std::thread::sleep(Duration::from_millis(10));
    }
}
