//! GGUF files that use a type's id for blocks of another size.

use lutquant_files::ElementType::{F32, IQ4_NL, Q1_0, Q2_0, Q4_0, Q8_1};
use lutquant_files::write::GgufWriter;
use lutquant_files::{ErrorKind, Model};

use crate::fixtures::*;
use crate::pieces::joined;

const NORM: Placed = ("norm", F32, &[8], 32);

#[test]
fn the_forks_q2_0_is_named() {
    for rows in [8, 9, 64, 1000] {
        let shape = [rows, 256];
        let forked = |name| (name, Q2_0, &shape[..], rows * 2 * 34);
        for tensors in [&[forked("a"), NORM][..], &[NORM, forked("a"), forked("b")]] {
            assert_refused(
                open_gguf(tensors),
                "tensor 'a' has an unsupported layout: the file has room for Q2_0 blocks of 34 bytes for 128 weights, \
                 as PrismML's fork of llama.cpp writes them, but ggml's have 18 bytes for 64",
            );
        }
        let error = open_gguf(&[NORM, forked("a")]).unwrap_err();
        assert!(matches!(error.kind(), ErrorKind::Truncated { .. }));
        assert_refused(Err::<(), _>(error), "unless its Q2_0 has the blocks of PrismML's fork, of 34 bytes for 128");
        assert_eq!(all_rows(&open_gguf(&[("a", Q2_0, &shape, rows * 72), NORM]).unwrap(), "a").len() as u64, rows * 72);
    }
}

#[test]
fn any_smaller_block_is_named() {
    let cases: [(Placed, _); 2] = [
        (
            ("a", Q1_0, &[128, 128], 128 * 17),
            "Q1_0 blocks of 17 bytes for 128 weights, but ggml's have 18 bytes for 128",
        ),
        (("a", Q4_0, &[256, 128], 256 * 66), "Q4_0 blocks of 33 bytes for 64 weights, but ggml's have 18 bytes for 32"),
    ];
    for (tensor, words) in cases {
        assert_refused(open_gguf(&[tensor, NORM]), words);
    }
    assert_refused(open_gguf(&[("a", Q4_0, &[256, 128], 256 * 72 - 32), NORM]), "overlap");
}

#[test]
fn a_larger_block_refuses_every_tensor_of_its_type() {
    // Padding hides the size of its one block.
    let tiny: Placed = ("tiny", Q4_0, &[32], 20);
    let large: Placed = ("a", Q4_0, &[16, 256], 128 * 20);
    let cases: [(&[Placed], _); 4] = [
        (&[large, tiny, NORM], "Q4_0 blocks of 20 bytes for 32 weights, but ggml's have 18 bytes for 32"),
        (&[NORM, large], "Q4_0 blocks of 20 bytes for 32 weights"),
        (
            &[("a", Q1_0, &[32, 128], 32 * 24), ("b", Q1_0, &[16, 128], 16 * 24), NORM],
            "Q1_0 blocks of 24 bytes for 128",
        ),
        (&[("a", Q8_1, &[8, 32], 8 * 40), NORM], "Q8_1 blocks of 40 bytes for 32 weights, as the Python package gguf"),
    ];
    for (tensors, words) in cases {
        let model = open_gguf(tensors).unwrap();
        tensors
            .iter()
            .filter(|tensor| tensor.1 != F32)
            .for_each(|tensor| assert_refused(model.tensor(tensor.0), words));
        assert_eq!(all_rows(&model, "norm"), f32_bytes(&[0.25; 8]));
    }
    assert_refused(joined(&gguf_shards_of([&[tiny], &[large, NORM]])).tensor("tiny"), "blocks of 20 bytes");
}

#[test]
fn gaps_and_padding_are_not_other_blocks() {
    let gap = |name, bytes: u64| (name, IQ4_NL, &[16, 256][..], 128 * 18 + bytes);
    let cases: [&[Placed]; 7] = [
        &[gap("a", 64), NORM],
        &[gap("a", 1 << 16), NORM],
        &[NORM, gap("a", 1100)],
        &[("a", IQ4_NL, &[4, 256], 32 * 18 + 64), NORM],
        // Each of these gaps alone would look like blocks of 20 bytes.
        &[gap("a", 256), gap("b", 0), NORM],
        &[gap("a", 256), ("b", IQ4_NL, &[32, 256], 256 * 18 + 256), NORM],
        &[("norm", F32, &[8], 32 + 256), gap("a", 256), ("last", F32, &[8], 32)],
    ];
    for tensors in cases {
        let model = open_gguf(tensors).unwrap();
        for &(name, element_type, shape, _) in tensors {
            assert_eq!(Some(all_rows(&model, name).len() as u64), element_type.size_in_bytes(shape.iter().product()));
        }
    }
}

#[test]
fn tensors_that_start_on_whole_pages_are_padded() {
    let file = |filler: usize| {
        let mut writer = GgufWriter::new();
        gguf_of(writer.metadata("filler", vec![0u8; filler]), &[("a", IQ4_NL, &[1024, 32], 5 * 4096), NORM])
    };
    let header_bytes = file(0).len() - 5 * 4096 - 32;
    assert_eq!(all_rows(&Model::from_bytes(file(4096 - header_bytes)).unwrap(), "a").len(), 1024 * 18);
    assert_refused(Model::from_bytes(file(0)).unwrap().tensor("a"), "blocks of 20 bytes");
}
