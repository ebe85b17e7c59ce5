//! The ways in which weights reach the GPU: in pieces, joined, and from files with their scales.

use lutquant::files::write::GgufWriter;
use lutquant::files::{ElementType, Model};
use lutquant::synthetic::Random;
use lutquant::{AsMatrix, Context, Format, Matrix, Weights, reference};
use lutquant_testkit::for_all;
use proptest::prelude::*;

use crate::common::{Device, Wait, assert_near};
use crate::harness::matmul::{Expected, OperandType};

const K: usize = 96;

#[test]
fn pieces_may_have_any_length() {
    let lengths = prop::collection::vec(prop_oneof![0..20usize, 800..900usize, 1..100_000usize], 0..30);
    for_all(24, (1..4usize, 1..1300usize, lengths, any::<u64>()), |(matrices, m, lengths, seed)| {
        // With one byte before them, the blocks lie at odd addresses.
        let bytes = [vec![0], Random(seed).blocks(Format::Iq4Nl, matrices * m * K, 0.01)].concat();
        let (gpu, mut rest) = (Device::Tiny.shared(), &bytes[1..]);
        let matrix = Matrix::new(Format::Iq4Nl, &[matrices, m, K], rest).unwrap();
        let mut upload = gpu.begin_upload(matrix.descriptor()).wait();
        for length in lengths.into_iter().chain([usize::MAX]) {
            upload.write(rest.split_off(..length.min(rest.len())).unwrap()).wait();
        }
        assert_holds(gpu, &upload.finish().wait(), &matrix);
    });
}

#[test]
fn joined_matrices_keep_their_rows_and_scales() {
    let shapes = (1..3usize, prop::array::uniform3(0..40usize), any::<[bool; 3]>(), any::<[prop::sample::Index; 2]>());
    for_all(16, shapes, |(matrices, rows, is_scaled, ends)| {
        let rows = [rows[0], rows[0], rows[2]];
        let blocks = [0, 1, 2].map(|i| Random(i as u64).blocks(Format::Iq4Nl, matrices * rows[i] * K, 0.01));
        let pieces = [0, 1, 2].map(|i| {
            let scales = Random(i as u64).values(if is_scaled[i] { matrices } else { 0 });
            Matrix::new(Format::Iq4Nl, &[matrices, rows[i], K], &blocks[i]).unwrap().with_scales(&scales).unwrap()
        });
        // `origins` are the piece and the row that each row of a joined matrix must come from.
        let check = |joined: Matrix<'_>, origins: &[(usize, usize)]| {
            let row_of = |matrix: usize, &(piece, row): &(usize, usize)| {
                reference::dequantize(&pieces[piece], matrix * rows[piece] + row..matrix * rows[piece] + row + 1)
                    .unwrap()
            };
            let expected: Vec<f32> = (0..matrices)
                .flat_map(|matrix| origins.iter().flat_map(move |origin| row_of(matrix, origin)))
                .collect();
            assert_eq!(joined.descriptor().shape(), [matrices, origins.len(), K]);
            assert!(reference::dequantize(&joined, 0..matrices * origins.len()).unwrap() == expected);
            assert_holds(Device::Tiny.shared(), &Device::Tiny.shared().upload(&joined).wait(), &joined);
        };
        let stacked: Vec<_> = (0..3).flat_map(|piece| (0..rows[piece]).map(move |row| (piece, row))).collect();
        let stack = Matrix::stack(&pieces).unwrap();
        check(stack.clone(), &stacked);
        let alternating: Vec<_> = (0..2 * rows[0]).map(|row| (row % 2, row / 2)).collect();
        check(Matrix::gate_and_up(&pieces[0], &pieces[1]).unwrap(), &alternating);
        let [a, b] = ends.map(|end| end.index(stacked.len() + 1));
        check(Matrix::rows_of(&stack, a.min(b)..a.max(b)).unwrap(), &stacked[a.min(b)..a.max(b)]);
    });
}

#[track_caller]
fn assert_holds(gpu: &Context, weights: &Weights, matrix: &Matrix<'_>) {
    let x = Random(9).values(matrix.descriptor().matrices() * K);
    let expected = Expected::matmul(matrix, &x, 1);
    expected.assert_met_by(&gpu.multiply(weights, &x).wait(), OperandType::Int8, format_args!("{matrix:?}"));
}

#[test]
fn a_gguf_scale_is_attached() {
    let ones = [[0x38; 4].as_slice(), &[0x22; 32]].concat();
    for (shape, scales) in [(&[2, 64][..], &[0.25f32][..]), (&[2, 1, 64], &[0.25]), (&[2, 1, 64], &[0.25, 3.0])] {
        let mut writer = GgufWriter::new();
        writer.tensor("x.weight", ElementType::NVFP4, shape).tensor(
            "x.scale",
            ElementType::F32,
            &[scales.len() as u64],
        );
        let file = writer.to_bytes(&[&ones.repeat(2), bytemuck::cast_slice(scales)]).unwrap();
        assert_row_means(
            &Model::from_bytes(file).unwrap().tensor("x.weight").unwrap(),
            [0.25, scales[scales.len() - 1]],
        );
    }
}

#[test]
fn safetensors_scales_are_attached() {
    for (rows, codes, global, stored, means) in [
        ("2", "x.weight", "x.weight_scale_2", &[0.25f32][..], [0.25, 0.25]),
        ("2", "x.weight_packed", "x.weight_global_scale", &[4.0], [0.25, 0.25]),
        ("2, 1", "x.weight", "x.weight_scale_2", &[0.25, 2.0], [0.25, 2.0]),
        ("2, 1", "x.weight_packed", "x.weight_global_scale", &[4.0, 0.5], [0.25, 2.0]),
    ] {
        let model = safetensors(&[
            (codes, "U8", format!("[{rows}, 32]"), &[0x22; 64]),
            ("x.weight_scale", "F8_E4M3", format!("[{rows}, 4]"), &[0x38; 8]),
            (global, "F32", format!("[{}]", stored.len()), bytemuck::cast_slice(stored)),
        ]);
        assert_row_means(&model.tensor("x.weight").unwrap(), means);
    }
}

#[test]
fn safetensors_nibbles_arrive_in_order() {
    let codes = [0x10, 0x32, 0x54, 0x76, 0x98, 0xBA, 0xDC, 0xFE].repeat(2);
    let tensors =
        [("x_blocks", "U8", "[1, 1, 1, 16]".into(), &codes[..]), ("x_scales", "U8", "[1, 1, 1]".into(), &[127])];
    let (gpu, model) = (Device::Full.shared(), safetensors(&tensors));
    let identity: Vec<f32> = (0..32 * 32).map(|index| f32::from(index / 32 == index % 32)).collect();
    let levels = [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0];
    let weights = gpu.upload(&model.tensor("x").unwrap()).wait();
    assert_near(&gpu.multiply(&weights, &identity).wait(), &[levels, levels.map(|level| -level)].concat().repeat(2));
}

/// For a tensor of two rows of 64, as one matrix or as two experts.
#[track_caller]
fn assert_row_means(tensor: &impl AsMatrix, means: [f32; 2]) {
    let gpu = Device::Full.shared();
    let weights = gpu.upload(tensor).wait();
    let matrices = weights.descriptor().matrices();
    let x = vec![1.0 / 64.0; 64 * matrices];
    assert_eq!(reference::matmul(tensor, &x, 1).unwrap(), means);
    assert_near(&gpu.multiply(&weights, &x).wait(), &means);

    let (x, ids) = (gpu.create_buffer(&x).wait(), gpu.create_buffer(&[0, 1]).wait());
    let y = gpu.create_buffer(&[f32::NAN; 2]).wait();
    gpu.submit(&gpu.experts(&weights, matrices).prepare().wait().bind(&x, &ids, &y, 1).unwrap()).wait();
    assert_near(&gpu.read(&y).wait(), &means);
}

/// A file of tensors with a name, a type, a shape and bytes each.
fn safetensors(tensors: &[(&str, &str, String, &[u8])]) -> Model {
    let mut data = Vec::new();
    let describe = |(name, dtype, shape, bytes): &(&str, &str, String, &[u8])| {
        data.extend_from_slice(bytes);
        let offsets = [data.len() - bytes.len(), data.len()];
        format!(r#""{name}": {{"dtype": "{dtype}", "shape": {shape}, "data_offsets": {offsets:?}}}"#)
    };
    let header = format!("{{{}}}", tensors.iter().map(describe).collect::<Vec<_>>().join(", "));
    Model::from_bytes([&(header.len() as u64).to_le_bytes(), header.as_bytes(), &data].concat()).unwrap()
}
