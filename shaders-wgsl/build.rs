//! Lists the files under wgsl/, so that adding one takes no Rust.

use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=wgsl");
    let mut names = Vec::new();
    for folder in fs::read_dir("wgsl")?.flatten().filter(|entry| entry.path().is_dir()) {
        for file in fs::read_dir(folder.path())? {
            if let Some(stem) = file?.file_name().to_string_lossy().strip_suffix(".wgsl") {
                names.push(format!("{}/{stem}", folder.file_name().display()));
            }
        }
    }
    names.sort();
    let entry = |name: &String| {
        let path = format!("/wgsl/{name}.wgsl");
        format!("Wgsl {{ name: {name:?}, text: include_str!(concat!(env!(\"CARGO_MANIFEST_DIR\"), {path:?})) }},\n")
    };
    let list = format!("&[{}]", names.iter().map(entry).collect::<String>());
    fs::write(Path::new(&env::var_os("OUT_DIR").expect("cargo sets it")).join("files.rs"), list)
}
