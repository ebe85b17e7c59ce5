//! What `check`, `inspect` and `devices` print.

use lutquant::Format;
use lutquant_files::{ElementType, Escaped, Model};
use serde_json::Value;

use crate::folder::{Folder, HOSTILE_NAME};

fn json(folder: &Folder, line: &str) -> Value {
    let text = folder.succeed(line);
    assert!(text.is_ascii());
    serde_json::from_str(&text).unwrap()
}

#[test]
fn check_runs_what_it_can_and_names_the_rest() {
    let folder = Folder::new();
    let report = json(&folder, "check model.gguf --json --precision exact --limits webgpu");
    assert_eq!([&report["passed"], &report["failed"], &report["unsupported"]], [4, 0, 1]);
    for entry in [0, 1, 4].map(|index| &report["tensors"][index]) {
        assert!(entry["error"].as_f64().unwrap() <= 1e-10 && entry["gb_per_s"].as_f64().unwrap() > 0.0);
    }
    assert_eq!(report["tensors"][3]["reason"], "the type TQ1_0 is not supported");
    assert_eq!(report["tensors"][4]["name"], HOSTILE_NAME);

    let text = folder.succeed("check model.gguf --precision exact --limits webgpu");
    assert!(text.contains(&Escaped(HOSTILE_NAME).to_string()) && text.contains("cannot run: the type TQ1_0"), "{text}");
    assert!(text.ends_with("4 tensors passed, 0 failed, 1 cannot be run.\n"), "{text}");
}

#[test]
fn check_fails_on_damaged_weights_and_where_nothing_runs() {
    let folder = Folder::new();
    folder.write_model("nan.gguf", ElementType::IQ4_NL, &[1, 64], &[0xFF; 36]);
    folder.refuse("check nan.gguf", 1, "1 tensor failed; the first is w: the CPU gives NaN");
    folder.write_model("ternary.gguf", ElementType::TQ1_0, &[1, 256], &[0; 54]);
    folder.refuse("check ternary.gguf", 1, "no tensor can be run");
}

#[test]
fn the_sample_holds_every_format() {
    let sample = Model::from_bytes(include_bytes!("../../sample/weights.gguf")).unwrap();
    for &format in Format::ALL {
        assert!(sample.tensors().any(|info| info.element_type().ggml_id() == Some(format.ggml_id())), "{format}");
    }
}

#[test]
fn inspect_lists_tensors_with_their_names_as_text() {
    let folder = Folder::new();
    let text = folder.succeed("inspect model.gguf");
    assert!(text.contains("3 x 21 x 64") && text.contains(r"evil\n\u{1b}[2J\u{9b}\u{202e}"), "{text}");
    assert!(text.ends_with("1 tensor cannot be run.\n"), "{text}");
    let report = json(&folder, "inspect model.gguf --json");
    assert_eq!(report["formats"]["IQ4_NL"], serde_json::json!({ "tensors": 3, "weights": 85 * 64, "bytes": 85 * 36 }));
}

#[test]
fn devices_shows_what_the_limits_leave() {
    let report = json(&Folder::new(), "devices --limits webgpu --precision exact --json");
    let adapter = &report["adapters"][0];
    assert_eq!(adapter["workgroup_bytes"], 16384);
    assert!(adapter["kernels"][0]["kernel"].as_str().unwrap().starts_with("f32:"), "{adapter}");
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let folder = Folder::new();
    for line in ["inspect model.gguf", "inspect model.gguf --json", "--help"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = folder.command(line).stdout(writer).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{line}: {output:?}");
    }
}
