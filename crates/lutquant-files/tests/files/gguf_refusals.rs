use lutquant_files::write::GgufWriter;
use lutquant_files::{Array, ElementType, ErrorKind, Model, Value};

use crate::fixtures::*;

fn patched(marker: &str, skip: usize, bytes: &[u8]) -> Vec<u8> {
    let mut file = small_gguf();
    patch_after(&mut file, marker, skip, bytes);
    file
}

#[test]
fn truncation_at_any_length_gives_both_sizes() {
    for file in [small_gguf(), safetensors(&five_fp4_layouts())] {
        for length in 0..file.len() as u64 {
            let error = Model::from_bytes(file[..length as usize].to_vec()).unwrap_err();
            let &ErrorKind::Truncated { needed, actual, .. } = error.kind() else { panic!("at {length}: {error}") };
            assert!(actual == length && actual < needed && needed <= file.len() as u64, "{error}");
        }
        let (needed, actual) = (file.len(), file.len() - 1);
        let message =
            format!("the file is truncated: it has {actual} bytes, but needs at least {needed} for its tensors");
        assert_refused(Model::from_bytes(file[..actual].to_vec()), &message);
    }
}

#[test]
fn other_kinds_of_file_are_named() {
    let cases: [(&[u8], &str); 9] = [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n", "Git LFS pointer"),
        (b"<!DOCTYPE html><html><body>404</body></html>", "HTML"),
        (b"\xEF\xBB\xBF\r\n  <html lang=en>", "HTML"),
        (br#"{"error":"Access to this model is restricted"}"#, "it is JSON"),
        (b"\xFF\xFE{\0\"\0a\0\"\0:\0", "UTF-16"),
        (b"PK\x03\x04\0\0\x08\x08\0\0\0\0", "zip archive"),
        (b"tjgg\x03\0\0\0\0\x7d\0\0", "older than GGUF"),
        (&[0; 1000], "begins with zeros"),
        (b"Entry not found\n", r#"it begins with "Entry not found\n""#),
    ];
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.gguf");
    for (bytes, words) in cases {
        assert_refused(Model::from_bytes(bytes), words);
        std::fs::write(&path, bytes).unwrap();
        assert_refused(Model::open(&path), words);
        assert_refused(Model::open(&path), &format!("{}: not a GGUF or safetensors model: ", path.display()));
    }
    std::fs::write(&path, b"").unwrap();
    assert_refused(Model::open(&path), "it has 0 bytes");
}

#[test]
fn an_absent_file() {
    let error = Model::open("no/such.gguf").unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::Io { kind: std::io::ErrorKind::NotFound, .. }));
    assert_eq!(error.path(), Some("no/such.gguf".as_ref()));
}

#[test]
fn big_endian_and_other_versions() {
    let with_version = |bytes: [u8; 4]| Model::from_bytes(patched("GGUF", 0, &bytes));
    assert_refused(with_version(3u32.to_be_bytes()), "big-endian");
    for version in [0, 1, 4u32] {
        assert_refused(with_version(version.to_le_bytes()), &format!("GGUF version {version} is not supported"));
    }
}

#[test]
fn counts_and_lengths_beyond_the_file_or_the_limits() {
    let fields = [
        ("GGUF", 4, "the number of tensors"),
        ("GGUF", 12, "the number of metadata entries"),
        ("GGUF", 20, "a name's length in bytes"),
        ("tokens", 8, "an array's length"),
        ("tokens", 16, "a string's length in bytes"),
        ("nested", 8, "an array's length"),
        ("nested", 20, "an array's length"),
    ];
    for (marker, skip, what) in fields {
        let with_count = |count: u64| Model::from_bytes(patched(marker, skip, &count.to_le_bytes()));
        assert_refused(with_count(4000), "the file is truncated");
        assert_refused(with_count(u64::MAX), &format!("{what} is {}, over the limit of", u64::MAX));
    }
    assert_refused(Model::from_bytes(patched("norm.weight", 0, &[17])), "number of axes is 17, over the limit of 16");
}

#[test]
fn arrays_nest_eight_deep() {
    let nested = |depth| {
        let array = (1..depth).fold(Array::U8(vec![1]), |inner, _| Array::Array(vec![inner]));
        Model::from_bytes(GgufWriter::new().metadata("deep", array).to_bytes(&[]).unwrap())
    };
    assert_eq!(nested(8).unwrap().metadata("deep").map(Value::to_string).unwrap(), "[[[[[[[[1]]]]]]]]");
    assert_refused(nested(9), "the nesting of arrays is 9, over the limit of 8");
}

#[test]
fn headers_that_contradict_themselves() {
    // After this name come a rank (4 bytes), one axis (8), a type (4) and an offset (8).
    let norm = |skip, number: u64| patched("norm.weight", skip, &number.to_le_bytes());
    let cases = [
        (norm(4, 1 << 63), "impossibly large shape"),
        (norm(4, 1 << 62), "would end beyond 2^64"),
        (norm(16, u64::MAX - 31), "would end beyond 2^64"),
        (norm(16, 8), "offset 8, not a multiple of the alignment 32"),
        (norm(16, 32), "overlap"),
        (patched("general.alignment", 4, &[0]), "general.alignment is 0"),
        (patched("general.alignment", 4, &[12]), "general.alignment is 12"),
        (patched("tokens", 0, &[13]), "metadata 'tokens' has the unknown value type 13"),
        (patched("tokens", 4, &[13]), "metadata 'tokens' has items of the unknown value type 13"),
        (GgufWriter::new().metadata("k", 1).metadata("k", 2).to_bytes(&[]).unwrap(), "key 'k' appears twice"),
    ];
    for (file, words) in cases {
        assert_refused(Model::from_bytes(file), words);
    }
    let mut twice = GgufWriter::new();
    twice.tensor("x", ElementType::F32, &[0]).tensor("x", ElementType::F32, &[0]);
    assert_refused(Model::from_bytes(twice.to_bytes(&[]).unwrap()), "two tensors are named 'x'");
}

#[test]
fn the_writer_refuses_too_few_or_too_many_bytes() {
    let mut writer = GgufWriter::new();
    writer.tensor("x", ElementType::F32, &[2]);
    assert!(writer.to_bytes(&[&[0; 5]]).unwrap_err().to_string().starts_with("3 bytes of the declared"));
    assert!(writer.to_bytes(&[&[0; 9]]).unwrap_err().to_string().starts_with("1 bytes are beyond"));
}
