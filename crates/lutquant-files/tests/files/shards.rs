//! Models of several files, and folders.

use std::fs;

use lutquant_files::write::GgufWriter;
use lutquant_files::{ElementType, GgufHeader, Model, Value};
use tempfile::TempDir;

use crate::fixtures::*;
use crate::fp4_makers::{Fp4, MAKERS, Maker, NVFP4_LIST};
use crate::pieces::{read, read_header};

const GGUF_SHARDS: [&str; 3] = ["m-00001-of-00003.gguf", "m-00002-of-00003.gguf", "m-00003-of-00003.gguf"];
const SHARDS: [&str; 2] = ["model-00000-of-00001.safetensors", "model-00001-of-00001.safetensors"];
const INDEX: &str = "model.safetensors.index.json";

fn folder_of<'a>(files: impl IntoIterator<Item = (&'a str, Vec<u8>)>) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    files.into_iter().for_each(|(name, bytes)| fs::write(folder.path().join(name), bytes).unwrap());
    folder
}

/// The metadata, a weight and its scale, each in a shard of its own.
fn gguf_shards(stated_tensors: i32) -> [Vec<u8>; 3] {
    let shard = |number: u16| {
        let mut writer = GgufWriter::new();
        writer
            .metadata("split.no", number)
            .metadata("split.count", 3u16)
            .metadata("split.tensors.count", stated_tensors);
        writer
    };
    [
        shard(0).metadata("general.name", "split").to_bytes(&[]),
        shard(1).tensor("x.weight", ElementType::NVFP4, &[2, 64]).to_bytes(&[&pattern(1, 72)]),
        shard(2).tensor("x.scale", ElementType::F32, &[1]).to_bytes(&[&f32_bytes(&[0.25])]),
    ]
    .map(Result::unwrap)
}

fn gguf_folder() -> TempDir {
    folder_of(GGUF_SHARDS.into_iter().zip(gguf_shards(2)))
}

fn safetensors_folder(edit_index: impl Fn(String) -> String) -> TempDir {
    shards_of(five_fp4_layouts(), [None; 2], edit_index)
}

/// Neighbouring tensors go to different shards, which parts every weight from its scales.
fn shards_of(tensors: Vec<Stored>, lists: [Option<&str>; 2], edit_index: impl Fn(String) -> String) -> TempDir {
    let (mut shards, mut members) = ([Vec::new(), Vec::new()], Vec::new());
    for (number, tensor) in tensors.into_iter().enumerate() {
        members.push(format!(r#""{}": "{}""#, tensor.0, SHARDS[number % 2]));
        shards[number % 2].push(tensor);
    }
    let files = [0, 1].map(|shard| safetensors_with(lists[shard], &shards[shard]));
    let index =
        edit_index(format!(r#"{{"metadata": {{"total_size": 1}}, "weight_map": {{{}}}}}"#, members.join(",\n")));
    folder_of(SHARDS.into_iter().zip(files).chain([(INDEX, index.into_bytes())]))
}

#[test]
fn gguf_shards_open_by_any_name_or_their_folder() {
    let folder = gguf_folder();
    for name in GGUF_SHARDS.into_iter().chain([""]) {
        let model = Model::open(folder.path().join(name)).unwrap();
        assert_eq!(names(&model), ["x.weight", "x.scale"]);
        assert_eq!(model.metadata("general.name").and_then(Value::as_str), Some("split"));
        assert_eq!(model.tensor("x.weight").unwrap().scales(), [0.25]);
        assert_eq!(all_rows(&model, "x.weight"), pattern(1, 72));
    }
}

#[test]
fn gguf_shards_in_pieces() {
    let [first, second, third] = gguf_shards(2);
    let files = [third, first, second];
    let headers = files.each_ref().map(|file| read_header(file, file.len() as u64).0);
    assert_eq!(headers[2].shard_count(), Some(3));
    assert_refused(headers[2].tensor("x.weight"), "shard 1 is missing; the model has 3");
    assert_refused(GgufHeader::join(headers[..2].to_vec()), "shard 2 is missing");
    assert_refused(GgufHeader::join([0, 1, 1].map(|file| headers[file].clone())), "shard 1 of 3 is given twice");
    assert_refused(GgufHeader::join([]), "not shards of one model");

    let header = GgufHeader::join(headers).unwrap();
    let pending = header.tensor("x.weight").unwrap();
    let scale = pending.scale_span().unwrap();
    let tensor = pending.with_scales(read(&files[scale.file()], scale)).unwrap();
    assert_eq!((tensor.scales(), read(&files[tensor.span().file()], tensor.span())), (&[0.25][..], &*pattern(1, 72)));
}

#[test]
fn a_merged_gguf_is_one_file() {
    for count in [0u16, 1] {
        let mut writer = GgufWriter::new();
        writer.metadata("split.no", 0u16).metadata("split.count", count).tensor("x", ElementType::I8, &[1]);
        let folder = folder_of([(GGUF_SHARDS[0], writer.to_bytes(&[&[5]]).unwrap())]);
        assert_eq!(all_rows(&Model::open(folder.path().join(GGUF_SHARDS[0])).unwrap(), "x"), [5]);
    }
}

#[test]
fn a_missing_or_damaged_shard_is_named() {
    for (folder, opened, victim) in
        [(gguf_folder(), GGUF_SHARDS[2], GGUF_SHARDS[1]), (safetensors_folder(|index| index), SHARDS[0], SHARDS[1])]
    {
        let (opened, victim) = (folder.path().join(opened), folder.path().join(victim));
        fs::write(&victim, &fs::read(&victim).unwrap()[..50]).unwrap();
        assert_refused(Model::open(&opened), &format!("{}: the file is truncated: it has 50 bytes", victim.display()));
        fs::write(&victim, "version https://git-lfs.github.com/spec/v1\n").unwrap();
        assert_refused(
            Model::open(&opened),
            &format!("{}: not a GGUF or safetensors model: it is a Git LFS", victim.display()),
        );
        fs::remove_file(&victim).unwrap();
        assert_refused(Model::open(&opened), &format!("shard {} is missing", victim.display()));
    }
}

#[test]
fn gguf_shards_that_do_not_belong_together() {
    let [first, second, _] = gguf_shards(2);
    assert_refused(Model::from_bytes(first.clone()), "shard 2 is missing; the model has 3");
    assert_refused(Model::open(folder_of([("renamed.gguf", first.clone())])), "must end in -00001-of-00003.gguf");
    let repeated = folder_of(GGUF_SHARDS.into_iter().zip([first, second.clone(), second]));
    assert_refused(Model::open(repeated), "named as shard 3 of 3, but its header disagrees");
    assert_refused(
        Model::open(folder_of(GGUF_SHARDS.into_iter().zip(gguf_shards(5)))),
        "hold 2 tensors, but should hold 5",
    );
}

#[test]
fn safetensors_shards_open_by_index_shard_or_folder() {
    let whole = Model::from_bytes(safetensors(&five_fp4_layouts())).unwrap();
    let spellings: [fn(String) -> String; 3] = [
        |index| index,
        |index| format!("\u{feff}{}\r\n", index.replace('\n', "\r\n")),
        |index| index.replace("\"model-", "\"./model-"),
    ];
    for folder in spellings.map(safetensors_folder) {
        for name in [INDEX, SHARDS[0], SHARDS[1], ""] {
            let model = Model::open(folder.path().join(name)).unwrap();
            assert_eq!(model.tensors().len(), 5);
            for name in names(&whole) {
                assert_eq!(all_rows(&model, name), all_rows(&whole, name));
                assert_eq!(model.tensor(name).unwrap().scales(), whole.tensor(name).unwrap().scales());
            }
        }
    }
}

#[test]
fn parts_and_marks_count_in_any_shard() {
    for maker in MAKERS {
        let weight = Fp4::new(maker, [2, 65, 128], noise(3));
        // The first shard's list, which is the one that `Model::metadata` gives, is of other layers.
        let lists = [weight.list().map(|_| r#"{"layers": {"y": "nvfp4"}}"#), weight.list()];
        weight.assert_read(&Model::open(shards_of(weight.parts(), lists, |index| index)).unwrap(), 1..130);
    }
    let weight = Fp4::new(Maker::ComfyByList, [1, 2, 64], noise(3));
    let open = |parts, lists| Model::open(shards_of(parts, lists, |index| index)).unwrap();
    let disagreeing = [Some(NVFP4_LIST), Some(r#"{"layers": {"x": "mxfp8"}}"#)];
    assert_refused(open(weight.parts(), disagreeing).tensor("x.weight"), "ComfyUI's 'mxfp8'");
    let parts = [weight.parts(), vec![floats("x.zeros", &[1], &[1.0])]].concat();
    assert_refused(open(parts, [Some(NVFP4_LIST); 2]).tensor("x.weight"), "'x.zeros' (F32 [1]) is not understood");
}

#[test]
fn a_safetensors_shard_without_its_index_opens_alone() {
    let folder = safetensors_folder(|index| index);
    fs::remove_file(folder.path().join(INDEX)).unwrap();
    assert_refused(Model::open(folder.path().join(SHARDS[0])).unwrap().tensor("a"), "'a_scales' is not in the model");
    assert_refused(Model::open(&folder), "but no model.safetensors.index.json");
}

#[test]
fn bad_indexes() {
    let cases = [
        ("weight_map", "weights", "it has no weight_map"),
        ("a_scales", "z_scales", "puts 'z_scales' in 'model-00001-of-00001.safetensors', which does not hold it"),
        ("a_scales", "a_blocks", "puts 'a_blocks' in two files"),
        ("\"model-00001", "\"../model-00001", "not a file in its folder"),
        ("\"model-00001", "\"/model-00001", "not a file in its folder"),
        ("\"model-00001-of-00001.safetensors\"", "null", "gives 'a_scales' no file name"),
        ("}}", "", "the index is cut short"),
    ];
    for (old, new, words) in cases {
        let folder = safetensors_folder(|index| index.replace(old, new));
        for name in [INDEX, SHARDS[0]] {
            assert_refused(Model::open(folder.path().join(name)), words);
            assert_eq!(Model::open(folder.path().join(name)).unwrap_err().path(), Some(&*folder.path().join(INDEX)));
        }
    }
}

#[test]
fn a_file_that_the_index_does_not_list_stands_alone() {
    for folder in [safetensors_folder(|index| index), safetensors_folder(|_| "{broken".to_owned())] {
        let path = folder.path().join("adapter.safetensors");
        fs::write(&path, safetensors(&[floats("x", &[], &[1.0])])).unwrap();
        assert_eq!(names(&Model::open(path).unwrap()), ["x"]);
    }
}

#[test]
fn folders_and_misleading_names() {
    let lone = folder_of([("a.gguf", small_gguf()), ("._a.gguf", vec![0; 9]), ("config.json", b"{}".to_vec())]);
    assert_eq!(Model::open(&lone).unwrap().tensors().len(), 4);
    assert_eq!(Model::open(folder_of([("model.safetensors", small_gguf())])).unwrap().tensors().len(), 4);
    assert_refused(Model::open(folder_of([])), "holds no .gguf or .safetensors file");
    let two = folder_of([("a.gguf", small_gguf()), ("b.gguf", small_gguf())]);
    assert_refused(Model::open(two), "holds 2 models, such as a.gguf and b.gguf; name one");
}

#[test]
fn a_model_knows_every_file_that_it_was_read_from() {
    let lone = || folder_of([("a.gguf", small_gguf()), ("b.safetensors", safetensors(&[])), (INDEX, b"{}".to_vec())]);
    let cases: [(_, &[&str], &[&str]); 4] = [
        (gguf_folder(), &[GGUF_SHARDS[1], ""], &GGUF_SHARDS),
        (safetensors_folder(|index| index), &[INDEX, SHARDS[1], ""], &[SHARDS[0], SHARDS[1], INDEX]),
        (lone(), &["a.gguf"], &["a.gguf"]),
        (lone(), &["b.safetensors"], &["b.safetensors"]),
    ];
    for (folder, opened, expected) in cases {
        for name in opened {
            let mut paths = Model::open(folder.path().join(name)).unwrap().paths().to_vec();
            paths.sort();
            assert_eq!(paths, expected.iter().map(|name| folder.path().join(name)).collect::<Vec<_>>());
        }
    }
    assert!(Model::from_bytes(small_gguf()).unwrap().paths().is_empty());
}
