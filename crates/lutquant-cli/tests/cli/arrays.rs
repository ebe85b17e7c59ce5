//! `matmul` and `dequantize` give the reference's numbers, for arrays as people save them.

use half::f16;
use lutquant::reference;
use lutquant::synthetic::Random;
use lutquant_files::ElementType;

use crate::folder::Folder;

fn assert_matmul(folder: &Folder, arguments: &str, shape: &[u64], expected: &[f32]) {
    folder.succeed(&format!("matmul model.gguf {arguments} -o y.npy --precision exact"));
    let (actual_shape, y) = folder.read_floats("y.npy");
    assert_eq!(actual_shape, shape, "{arguments}");
    assert!(reference::nmse(&y, expected) <= 1e-10, "{arguments}");
}

#[test]
fn every_float_type_order_and_byte_order_gives_the_same_product() {
    let folder = Folder::new();
    let x: Vec<f32> = Random(1).values(6 * 64).into_iter().map(|x| f16::from_f32(x).to_f32()).collect();
    let expected = reference::matmul(&folder.model().tensor("dense.weight").unwrap(), &x, 6).unwrap();
    let fortran: Vec<f32> = (0..x.len()).map(|at| x[at % 2 * 192 + at / 2 % 3 * 64 + at / 6]).collect();
    for (descr, is_fortran) in
        [("<f2", false), (">f2", true), ("<f4", true), (">f4", false), ("<f8", true), (">f8", false)]
    {
        let encode = |&x: &f32| {
            let mut bytes = match &descr[1..] {
                "f2" => f16::from_f32(x).to_le_bytes().to_vec(),
                "f4" => x.to_le_bytes().to_vec(),
                _ => f64::from(x).to_le_bytes().to_vec(),
            };
            if descr.starts_with('>') {
                bytes.reverse();
            }
            bytes
        };
        let data: Vec<u8> = if is_fortran { &fortran } else { &x }.iter().flat_map(encode).collect();
        folder.write_npy("x.npy", descr, is_fortran, "(2, 3, 64)", &data);
        assert_matmul(&folder, "dense.weight x.npy", &[2, 3, 21], &expected);
    }
    folder.write_floats("x.npy", "(64,)", &x[..64]);
    assert_matmul(&folder, "dense.weight x.npy --limits webgpu", &[21], &expected[..21]);
    folder.write_floats("x.npy", "(0, 64)", &[]);
    assert_matmul(&folder, "dense.weight x.npy", &[0, 21], &[]);
}

#[test]
fn ids_pick_experts_and_those_out_of_range_give_zeros() {
    let folder = Folder::new();
    let (model, x) = (folder.model(), Random(2).values(6 * 64));
    let (experts, ids) = (model.tensor("experts.weight").unwrap(), [2, 2, -1, 3, -1, 0]);
    folder.write_npy("narrow.npy", "<i4", false, "(3, 2)", bytemuck::cast_slice(&ids));
    folder.write_npy("wide.npy", "<i8", false, "(3, 2)", bytemuck::cast_slice(&[2i64, 2, -1, 3, (1 << 32) + 1, 0]));

    folder.write_floats("x.npy", "(3, 64)", &x[..3 * 64]);
    let expected = reference::experts(&experts, &x[..3 * 64], &ids, 2).unwrap();
    assert_matmul(&folder, "experts.weight x.npy --ids wide.npy", &[3, 2, 21], &expected);
    folder.write_floats("x.npy", "(3, 2, 64)", &x);
    let expected = reference::experts(&experts, &x, &ids, 1).unwrap();
    assert_matmul(&folder, "experts.weight x.npy --ids narrow.npy", &[3, 2, 21], &expected);
}

#[test]
fn a_batch_of_matrices_takes_batches_of_columns() {
    let folder = Folder::new();
    let (model, x) = (folder.model(), Random(3).values(12 * 64));
    folder.write_floats("x.npy", "(6, 2, 64)", &x);
    let expected = reference::matmul_batched(&model.tensor("experts.weight").unwrap(), &x, 2, [1, 6]).unwrap();
    assert_matmul(&folder, "experts.weight x.npy", &[6, 2, 21], &expected);
}

#[test]
fn a_result_larger_than_the_largest_buffer_is_written_in_pieces() {
    const ROWS: usize = 1 << 16;
    const COUNT: usize = 1025;
    let folder = Folder::new();
    let counting: Vec<f32> = (0..ROWS).map(|row| row as f32).collect();
    folder.write_model("tall.gguf", ElementType::F32, &[ROWS as u64, 1], bytemuck::cast_slice(&counting));
    folder.write_floats("x.npy", &format!("({COUNT}, 1)"), &counting[..COUNT]);
    folder.succeed("matmul tall.gguf w x.npy -o y.npy --precision exact --limits webgpu");

    let file = folder.read("y.npy");
    let data = npyz::NpyFile::new(&file[..]).unwrap().into_inner();
    assert!(data.len() == 4 * ROWS * COUNT && data.len() > 256 << 20);
    for (column, bytes) in data.chunks(4 * ROWS).enumerate() {
        let expected: Vec<f32> = counting.iter().map(|row| row * column as f32).collect();
        assert!(bytes == bytemuck::cast_slice::<f32, u8>(&expected), "column {column}");
    }
}

#[test]
fn dequantize_gives_the_weights_or_the_rows_asked_for() {
    let folder = Folder::new();
    let weights = reference::dequantize(&folder.model().tensor("experts.weight").unwrap(), 0..63).unwrap();
    folder.write_npy("ids.npy", "<i8", false, "(2, 2)", bytemuck::cast_slice(&[62i64, 1 << 32, 63, 1]));
    let rows = [&weights[62 * 64..], &[0.0; 128], &weights[64..128]].concat();
    for processor in ["--cpu", "--limits webgpu"] {
        let report = folder.succeed(&format!("dequantize model.gguf experts.weight -o w.npy --json {processor}"));
        assert_eq!(folder.read_floats("w.npy"), (vec![3, 21, 64], weights.clone()));
        let report: serde_json::Value = serde_json::from_str(&report).unwrap();
        assert_eq!(report, serde_json::json!({ "output": "w.npy", "shape": [3, 21, 64] }));
        folder.succeed(&format!("dequantize model.gguf experts.weight -o w.npy --rows ids.npy {processor}"));
        assert_eq!(folder.read_floats("w.npy"), (vec![2, 2, 64], rows.clone()));
        folder.succeed(&format!("dequantize model.gguf dense.weight -o w.npy --rows ids.npy {processor}"));
        let dense = reference::get_rows(&folder.model().tensor("dense.weight").unwrap(), &[-1, -1, -1, 1]).unwrap();
        assert_eq!(folder.read_floats("w.npy"), (vec![2, 2, 64], dense));
    }
}

#[cfg(unix)]
#[test]
fn an_array_may_come_through_a_pipe() {
    let folder = Folder::new();
    folder.write_npy("ids.npy", "<i4", false, "(2,)", &[0; 8]);
    let ids = folder.read("ids.npy");
    for (length, status) in [(ids.len(), 0), (ids.len() - 1, 1)] {
        let (reader, mut writer) = std::io::pipe().unwrap();
        std::io::Write::write_all(&mut writer, &ids[..length]).unwrap();
        drop(writer);
        let mut command = folder.command("dequantize model.gguf norm.weight --cpu --rows /dev/stdin -o y.npy");
        assert_eq!(command.stdin(reader).output().unwrap().status.code(), Some(status));
        assert_eq!(folder.read_floats("y.npy"), (vec![2, 2], vec![1.0, 2.0, 1.0, 2.0]));
    }
}
