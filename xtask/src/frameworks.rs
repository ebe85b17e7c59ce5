//! Type-checks the programs in docs/apps.md against the frameworks that they are for.

use std::fs;

use anyhow::{Result, ensure};
use xtask::process;

use crate::package::ensure_one_wgpu;

const PAGE: &str = include_str!("../../docs/apps.md");
/// With no more features than the programs need.
const FRAMEWORKS: &str = r#"
bevy = { version = "0.20", default-features = false, features = ["std", "bevy_render"] }
burn = { version = "0.22", default-features = false, features = ["std", "wgpu"] }
eframe = { version = "0.38", default-features = false, features = ["wgpu", "x11"] }
pollster = "1"
"#;

pub fn check() -> Result<()> {
    let app = process::target_dir()?.join("frameworks");
    let programs: Vec<&str> = PAGE.split("```rust\n").skip(1).filter_map(|rest| rest.split("```").next()).collect();
    ensure!(!programs.is_empty(), "the page holds no program");
    _ = fs::remove_dir_all(app.join("src"));
    fs::create_dir_all(app.join("src/bin"))?;
    for (index, program) in programs.iter().enumerate() {
        fs::write(app.join(format!("src/bin/program-{index}.rs")), program)?;
    }
    let [core, burn] = ["lutquant-wgpu30", "lutquant-burn"].map(|name| process::root().join("crates").join(name));
    let manifest = format!(
        "[package]\nname = \"apps\"\nedition = \"2024\"\n\n[workspace]\n\n[dependencies]{FRAMEWORKS}\
         lutquant = {{ package = \"lutquant-wgpu30\", path = {core:?} }}\nlutquant-burn.path = {burn:?}\n"
    );
    fs::write(app.join("Cargo.toml"), manifest)?;
    // bevy asks for the very newest Rust, which the parts that are used here do not need.
    let check = ["check", "--ignore-rust-version", "--config", "profile.dev.debug=false", "--target-dir", "target"];
    process::run(process::cargo().args(check).current_dir(&app))?;
    ensure_one_wgpu(&app)
}
