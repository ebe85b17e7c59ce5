//! Reading a GGUF file in pieces.

use lutquant_files::write::GgufWriter;
use lutquant_files::{ElementType, GgufHeader, Model, Parsed, Span, Text, Value};

use crate::fixtures::*;

/// The header, and the length of each prefix that was asked for.
pub fn read_header(file: &[u8], file_length: u64) -> (GgufHeader, Vec<u64>) {
    let mut requests = Vec::new();
    loop {
        let have = requests.last().map_or(0, |&length| length as usize);
        match GgufHeader::parse(&file[..have.min(file.len())], file_length).unwrap() {
            Parsed::Header(header) => return (header, requests),
            Parsed::NeedPrefix(length) => requests.push(length),
        }
    }
}

pub fn joined(files: &[Vec<u8>]) -> GgufHeader {
    GgufHeader::join(files.iter().map(|file| read_header(file, file.len() as u64).0)).unwrap()
}

pub fn read(file: &[u8], span: Span) -> &[u8] {
    &file[span.range().start as usize..span.range().end as usize]
}

#[test]
fn every_prefix_gives_the_header_or_asks_for_more() {
    let file = small_gguf();
    let model = Model::from_bytes(file.clone()).unwrap();
    for have in 0..=file.len() {
        match GgufHeader::parse(&file[..have], file.len() as u64).unwrap() {
            Parsed::NeedPrefix(length) => assert!(have < length as usize && length as usize <= file.len()),
            Parsed::Header(header) => {
                assert!(header.tensors().eq(model.tensors()));
                assert!(header.metadata_entries().eq(model.metadata_entries()));
            }
        }
    }
}

#[test]
fn rows_are_located_only_with_their_scales() {
    let file = small_gguf();
    let (header, _) = read_header(&file, file.len() as u64);
    let pending = header.tensor("experts.weight").unwrap();
    assert_refused(pending.with_scales(&[]), "0 bytes were given, but its scales take 8");

    let tensor = pending.with_scales(read(&file, pending.scale_span().unwrap())).unwrap();
    assert_eq!(tensor.scales(), [0.25, 2.0]);
    assert_eq!(read(&file, tensor.span()), pattern(1, 216));
    assert_eq!(read(&file, tensor.rows(1..3).unwrap()), &pattern(1, 216)[36..108]);
    assert_eq!(header.tensor("norm.weight").unwrap().scale_span(), None);
    assert_refused(header.tensor("future"), "unknown type id 99");
}

#[test]
fn a_million_tokens_are_parsed_a_bounded_number_of_times() {
    let tokens: Vec<Text> = (0..1_000_000).map(|token| format!("the token {token}").as_str().into()).collect();
    let file = GgufWriter::new().metadata("tokens", tokens.clone()).to_bytes(&[]).unwrap();
    let (header, requests) = read_header(&file, 1 << 40);
    assert!(header.metadata("tokens").and_then(Value::as_strings) == Some(&tokens));
    assert!(requests.iter().sum::<u64>() < 4 * file.len() as u64, "{requests:?}");
}

#[test]
fn offsets_beyond_4_gib() {
    let mut writer = GgufWriter::new();
    writer.tensor("large", ElementType::MXFP4, &[129, 8192, 8192]).tensor("after", ElementType::F32, &[8]);
    let header_bytes = writer.write_header(Vec::new()).unwrap().into_inner();
    let (data_start, row_bytes) = (header_bytes.len() as u64, 8192 / 32 * 17);
    let large_end = data_start + 129 * 8192 * row_bytes;
    let prefix = [header_bytes, vec![0; 256]].concat();

    let (header, requests) = read_header(&prefix, large_end + 32);
    assert_eq!(requests, [64 << 10]);
    let locate = |name| header.tensor(name).unwrap().with_scales(&[]).unwrap();
    assert!(large_end - 8192 * row_bytes > 1 << 32);
    assert_eq!(locate("large").rows(128 * 8192..129 * 8192).unwrap().range(), large_end - 8192 * row_bytes..large_end);
    assert_eq!(locate("after").span().range(), large_end..large_end + 32);
    assert_refused(GgufHeader::parse(&prefix, large_end), &format!("it has {large_end} bytes"));
}

#[test]
fn a_header_over_the_limit_is_refused_before_it_is_read() {
    let mut prefix = small_gguf();
    patch_after(&mut prefix, "tokens", 8, &(1u64 << 26).to_le_bytes());
    assert_refused(GgufHeader::parse(&prefix, 1 << 40), "the header's size in bytes is 536870999, over the limit");
}
