//! Holds every WGSL file of the repository to what it declares: a name that is not WGSL's own must be defined in the
//! file, or listed by one of its imports or slots.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use lutquant_shaders::syntax::{Origin, name_declared_in, tokens, use_in};

/// Texts, under the names that imports use.
type Files = BTreeMap<String, String>;

#[test]
fn every_file_declares_the_names_that_it_uses() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let mut files = Files::new();
    for folder in ["shaders-wgsl", "crates", "xtask"] {
        let paths = walkdir::WalkDir::new(root.join(folder)).into_iter().map(|entry| entry.unwrap().into_path());
        for path in paths.filter(|path| path.extension().is_some_and(|extension| extension == "wgsl")) {
            let name = path.strip_prefix(root).unwrap().with_extension("").to_str().unwrap().replace('\\', "/");
            let name =
                name.trim_start_matches("shaders-wgsl/wgsl/").trim_start_matches("crates/").replace("/src/", "/");
            files.insert(name, fs::read_to_string(&path).unwrap());
        }
    }
    for name in ["matmul/gemv", "lutquant-iq2/iq2_xs", "lutquant-llama/attention/token"] {
        assert!(files.contains_key(name), "{name} was not found");
    }
    let faults = faults_in(&files);
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn each_fault_is_noticed() {
    let library = "const N = 1u;\nfn f() {}";
    for (text, fault) in [
        ("fn g() -> u32 { return N; }", Some("uses N without declaring it")),
        ("fn g() { { let N = 2u; } _ = N; }", Some("uses N without declaring it")),
        ("fn g(N: u32) {}\nconst M = N;", Some("uses N without declaring it")),
        ("fn g() { for (var N = 0; ; ) {} _ = N; }", Some("uses N without declaring it")),
        ("// import a/b: N, f\nconst M = N;", Some("declares f without using it")),
        ("// import a/b: X\nconst M = X;", Some("takes X from a/b, which lacks it")),
        ("// slot s (a/b or a/c): N\nconst M = N;", Some("takes N from a/c, which lacks it")),
        ("@group(0) @binding(0) var<uniform> u: u32;", Some("has bindings but no entry point")),
        ("struct S { N: u32 }\nfn g(f: S) { let N = f.N; _ = N; }", None),
    ] {
        let files = Files::from([("a/b", library), ("x", text)].map(|(name, text)| (name.into(), text.into())));
        assert_eq!(faults_in(&files), Vec::from_iter(fault.map(|fault| format!("x {fault}"))), "{text}");
    }
}

fn faults_in(files: &Files) -> Vec<String> {
    let all_ours: BTreeSet<&str> = files.values().flat_map(|text| defined_in(text)).collect();
    let mut faults = Vec::new();
    for (file, text) in files {
        let mut declared = BTreeSet::new();
        for line in text.lines().filter_map(use_in) {
            // A slot's remark names files that may fill it.
            let examples = line.remark.split([' ', ',']).filter(|word| word.contains('/'));
            let sources: Vec<_> = if let Origin::Import(name) = line.origin { vec![name] } else { examples.collect() };
            for (source, name) in sources.iter().flat_map(|source| line.names.iter().map(move |name| (source, name))) {
                if !files.get(*source).is_some_and(|text| defined_in(text).contains(name)) {
                    faults.push(format!("{file} takes {name} from {source}, which lacks it"));
                }
            }
            declared.extend(line.names);
        }
        let foreign = &free_names_in(text) - &defined_in(text);
        let undeclared = foreign.difference(&declared).filter(|name| all_ours.contains(*name));
        faults.extend(undeclared.map(|name| format!("{file} uses {name} without declaring it")));
        faults.extend(declared.difference(&foreign).map(|name| format!("{file} declares {name} without using it")));
        if text.contains("@binding") && !text.contains("@compute") {
            faults.push(format!("{file} has bindings but no entry point"));
        }
    }
    faults
}

fn defined_in(text: &str) -> BTreeSet<&str> {
    text.lines().filter_map(name_declared_in).collect()
}

/// The words that are neither fields, nor attributes, nor bound by a scope around them.
fn free_names_in(text: &str) -> BTreeSet<&str> {
    let tokens: Vec<&str> = [""].into_iter().chain(text.lines().flat_map(tokens)).chain([""]).collect();
    let (mut free, mut scopes) = (BTreeSet::new(), vec![Vec::new()]);
    // A function's parameters and a loop's counter are declared before the brace that opens their scope.
    let mut is_scope_open = false;
    for window in tokens.windows(3) {
        match *window {
            [_, "fn" | "for", _] => {
                scopes.push(Vec::new());
                is_scope_open = true;
            }
            [_, "{", _] if is_scope_open => is_scope_open = false,
            [_, "{", _] => scopes.push(Vec::new()),
            [_, "}", _] => drop(scopes.pop()),
            ["." | "@", ..] => {}
            ["let" | "var" | "const", name, _] | [_, name, ":"] => scopes.last_mut().unwrap().push(name),
            [_, name, _] if !scopes.iter().flatten().any(|bound| *bound == name) => drop(free.insert(name)),
            _ => {}
        }
    }
    free
}
