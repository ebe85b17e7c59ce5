//! Finds lutquant-llama's source. A package can hold it only through the link `source`, but git on Windows makes no
//! links.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(has_link)");
    if std::path::Path::new("source").is_dir() {
        println!("cargo::rustc-cfg=has_link");
    }
}
