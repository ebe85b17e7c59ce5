//! What `check`, `inspect` and `devices` print.

use lutquant::Format;
use lutquant::synthetic::Random;
use lutquant_files::write::GgufWriter;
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
    assert_eq!(report["tensors"][3]["reason"], "the type Q8_K is not supported");
    assert_eq!(report["tensors"][4]["name"], HOSTILE_NAME);

    let text = folder.succeed("check model.gguf --precision exact --limits webgpu");
    assert!(text.contains(&Escaped(HOSTILE_NAME).to_string()) && text.contains("cannot run: the type Q8_K"), "{text}");
    assert!(text.ends_with("4 tensors passed, 0 failed, 1 cannot be run.\n"), "{text}");
}

#[test]
fn check_fails_on_damaged_weights_and_where_nothing_runs() {
    let folder = Folder::new();
    folder.write_model("nan.gguf", ElementType::IQ4_NL, &[1, 64], &[0xFF; 36]);
    folder.refuse("check nan.gguf", 1, "1 tensor failed; the first is w: the CPU gives NaN");
    folder.write_model("activations.gguf", ElementType::Q8_K, &[1, 256], &[0; 292]);
    folder.refuse("check activations.gguf", 1, "no tensor can be run");

    let mut writer = GgufWriter::new();
    writer.tensor("norm", ElementType::F32, &[1]).tensor_of_size("w", ElementType::from_ggml_id(999), &[2, 32], 32);
    folder.write("unknown.gguf", &writer.to_bytes(&[&[0; 4], &[0; 32]]).unwrap());
    folder.refuse("check unknown.gguf", 1, "no matrix can be run, so no matmul was checked; the first is w: ");
    folder.write_model("vector.gguf", ElementType::F32, &[1], &[0; 4]);
    folder.refuse("check vector.gguf", 1, "the model has no matrix to run");
}

#[test]
fn check_passes_tensors_with_a_large_row_or_a_common_mean() {
    let (folder, mut writer, mut tensors) = (Folder::new(), GgufWriter::new(), Vec::new());
    for seed in 0..60 {
        let mut random = Random(seed);
        let (mut weights, mean) = (random.values(64 * 256), random.values(256));
        match seed % 2 {
            0 => weights[..256].iter_mut().for_each(|weight| *weight *= 100.0),
            _ => weights.iter_mut().zip(mean.iter().cycle()).for_each(|(weight, mean)| *weight += 30.0 * mean),
        }
        writer.tensor(&format!("w{seed}"), ElementType::Q8_0, &[64, 256]);
        tensors.push(weights.chunks(32).flat_map(q8_0_block).collect::<Vec<u8>>());
    }
    folder.write("outliers.gguf", &writer.to_bytes(&Vec::from_iter(tensors.iter().map(Vec::as_slice))).unwrap());
    assert!(folder.succeed("check outliers.gguf").ends_with("60 tensors passed, 0 failed, 0 cannot be run.\n"));
}

fn q8_0_block(weights: &[f32]) -> Vec<u8> {
    let scale = weights.iter().fold(0f32, |largest, weight| largest.max(weight.abs())) / 127.0;
    let codes = weights.iter().map(|weight| (weight / scale).round() as i8 as u8);
    half::f16::from_f32(scale).to_le_bytes().into_iter().chain(codes).collect()
}

#[test]
fn the_sample_holds_every_format() {
    let sample = Model::from_bytes(include_bytes!("../../sample/weights.gguf")).unwrap();
    for &format in Format::ALL {
        assert!(sample.tensors().any(|info| info.element_type().ggml_id() == Some(format.ggml_id())), "{format}");
    }
}

#[test]
fn the_sample_holds_subnormal_scales() {
    let sample = Model::from_bytes(include_bytes!("../../sample/weights.gguf")).unwrap();
    // With the byte of a block at which its f16 scale lies.
    for (element, at) in [(ElementType::IQ4_NL, 0), (ElementType::IQ4_XS, 0), (ElementType::Q6_K, 208)] {
        let name = sample.tensors().find(|info| info.element_type() == element).unwrap().name();
        let row = sample.tensor(name).unwrap().rows(7..8).unwrap().to_vec();
        let scale = half::f16::from_le_bytes([row[at], row[at + 1]]);
        assert_eq!(scale.classify(), std::num::FpCategory::Subnormal, "{element}");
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
