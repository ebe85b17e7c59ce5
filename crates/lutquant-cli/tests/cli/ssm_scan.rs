//! `lutquant ssm-scan`.

use lutquant::synthetic::Random;
use lutquant::{ScanInputs, ScanShape, reference};
use lutquant_files::Model;

use crate::folder::Folder;

const COMMAND: &str = "ssm-scan in.safetensors -o out.safetensors";

#[derive(Clone)]
struct Stored {
    name: &'static str,
    dtype: &'static str,
    shape: Vec<usize>,
    bytes: Vec<u8>,
}

fn floats(name: &'static str, shape: &[usize]) -> Stored {
    let mut values = Random(name.as_bytes()[0].into()).values(shape.iter().product());
    values.iter_mut().filter(|_| name == "a").for_each(|a| *a = -a.abs());
    Stored { name, dtype: "F32", shape: shape.to_vec(), bytes: bytemuck::cast_slice(&values).to_vec() }
}

fn ids(ids: &[i64]) -> Stored {
    Stored { name: "ids", dtype: "I64", shape: vec![ids.len()], bytes: bytemuck::cast_slice(ids).to_vec() }
}

/// 4 heads of 3 in 2 groups, with state size 5.
fn arrays(slots: &[usize], columns: &[usize], a: &[usize]) -> Vec<Stored> {
    let per_token = |name, rest: &[usize]| floats(name, &[columns, rest].concat());
    let state = floats("state", &[slots, &[4, 3, 5]].concat());
    vec![
        state,
        per_token("x", &[4, 3]),
        per_token("dt", &[4]),
        floats("a", a),
        per_token("b", &[2, 5]),
        per_token("c", &[2, 5]),
    ]
}

fn write(folder: &Folder, arrays: &[Stored]) {
    let (mut header, mut data) = (serde_json::Map::new(), Vec::new());
    for Stored { name, dtype, shape, bytes } in arrays {
        let offsets = [data.len(), data.len() + bytes.len()];
        header.insert((*name).into(), serde_json::json!({ "dtype": dtype, "shape": shape, "data_offsets": offsets }));
        data.extend(bytes);
    }
    let header = serde_json::to_vec(&header).unwrap();
    folder.write("in.safetensors", &[&(header.len() as u64).to_le_bytes()[..], &header, &data].concat());
}

#[test]
fn the_scan_matches_the_reference() {
    let (folder, [mamba1, mamba2]) = (Folder::new(), [ScanShape::mamba1(4, 3, 5), ScanShape::mamba2(4, 3, 5)]);
    let with_ids = [arrays(&[3], &[4, 9], &[4, 1]), vec![ids(&[2, 1 << 32, 2, 0])]].concat();
    for (stored, shape, ids, tokens, state_shape) in [
        (with_ids, mamba2, &[2, -1, 2, 0][..], 9, &[4, 4, 3, 5][..]),
        (arrays(&[], &[9], &[4, 5]), mamba1, &[0], 9, &[4, 3, 5]),
        (arrays(&[2], &[2, 0], &[4]), mamba2, &[0, 1], 0, &[2, 4, 3, 5]),
    ] {
        write(&folder, &stored);
        folder.succeed(&format!("{COMMAND} --precision exact"));
        let values: [Vec<f32>; 6] = std::array::from_fn(|i| bytemuck::pod_collect_to_vec(&stored[i].bytes));
        let [state, x, dt, a, b, c] = values.each_ref().map(Vec::as_slice);
        let expected = reference::ssm_scan(shape.groups(2), ScanInputs { x, dt, a, b, c }, state, ids, tokens).unwrap();

        let output = Model::from_bytes(folder.read("out.safetensors")).unwrap();
        for (name, shape, expected) in [("y", &stored[1].shape[..], expected.y), ("state", state_shape, expected.state)]
        {
            let tensor = output.tensor(name).unwrap();
            assert!(tensor.info().shape().iter().map(|&size| size as usize).eq(shape.iter().copied()), "{name}");
            let values: Vec<f32> = bytemuck::pod_collect_to_vec(&tensor.rows(0..tensor.info().row_count()).unwrap());
            assert!(reference::nmse(&values, &expected) <= 1e-9, "{name}");
        }
    }
}

#[test]
fn arrays_that_disagree_are_refused_by_name() {
    let folder = Folder::new();
    for (wrong, cause) in [
        (floats("x", &[2, 12]), "x has shape [2, 12], but must be"),
        (floats("state", &[2, 3, 4, 5]), "it must be [2, 4, 3, 5]"),
        (floats("state", &[1, 4, 3, 5]), "state has 1 slots, but without ids x needs 2"),
        (floats("dt", &[2, 8, 4]), "dt has shape [2, 8, 4]"),
        (floats("a", &[4, 2]), "a has shape [4, 2], but must be [4] or [4, 5]"),
        (floats("b", &[2, 9, 2, 6]), "it must be [2, 9, 2, 5]"),
        (floats("c", &[2, 9, 1, 5]), "c has shape [2, 9, 1, 5]"),
        (ids(&[0]), "ids has shape [1]"),
        (floats("ids", &[2]), "ids holds F32, but must hold I32 or I64"),
        (Stored { dtype: "I32", ..floats("a", &[4]) }, "a holds I32"),
    ] {
        let mut stored = arrays(&[2], &[2, 9], &[4]);
        stored.retain(|array| array.name != wrong.name);
        write(&folder, &[stored, vec![wrong]].concat());
        folder.refuse(COMMAND, 1, cause);
    }
    write(&folder, &arrays(&[2], &[2, 9], &[4]));
    folder.refuse("ssm-scan in.safetensors -o in.safetensors", 1, "it is the input");
    write(&folder, &arrays(&[2], &[2, 9], &[4])[1..]);
    folder.refuse(COMMAND, 1, "state");
}
