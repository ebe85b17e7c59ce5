//! Bad input gets one line, the right exit status and no output file.

use crate::folder::Folder;

#[test]
fn bad_usage_exits_with_2() {
    let folder = Folder::new();
    folder.refuse("matmul model.gguf dense.weight x.npy", 2, "--output");
    folder.refuse("check --precision quick", 2, "possible values: fast, exact");
    folder.refuse("inspekt model.gguf", 2, "'inspect'");
    assert!(folder.succeed("matmul --help").contains("--ids"));
}

#[test]
fn bad_models_and_names_are_refused() {
    let folder = Folder::new();
    let model = folder.read("model.gguf");
    folder.write("half.gguf", &model[..1000]);
    folder.refuse("inspect half.gguf", 1, "1000");
    folder.refuse("check missing\n.gguf", 1, r"missing\n.gguf");
    folder.refuse("dequantize model.gguf dense.wieght -o y.npy --cpu", 1, "dense.weight");
    folder.refuse("dequantize model.gguf activations.weight -o y.npy --cpu", 1, "Q8_K");
    folder.refuse("dequantize model.gguf dense.weight -o nowhere/y.npy --cpu", 1, "cannot write nowhere/y.npy");
    folder.refuse("dequantize model.gguf dense.weight -o . --cpu", 1, "cannot write .");
}

#[test]
fn bad_arrays_are_refused() {
    let folder = Folder::new();
    let nested = format!("{}{}", "(".repeat(4000), ")".repeat(4000));
    for (descr, shape, cause) in [
        ("<f4", "(2, 32)", "must be the row length, 64"),
        ("<f4", "()", "must be the row length, 64"),
        ("<i4", "(64,)", "must hold float16, float32 or float64"),
        ("|O", "(64,)", "must hold float16, float32 or float64"),
        ("<f4", "(1000000000000, 64)", "needs 256000000000000 bytes of data, but it has 256"),
        ("<f4", "(4294967296, 4294967296, 64)", "impossibly large"),
        ("<f4", "(-1, 64)", "header is not valid"),
        ("<f4", &nested, "not plain numbers"),
    ] {
        folder.write_npy("x.npy", descr, false, shape, &[0; 256]);
        folder.refuse("matmul model.gguf dense.weight x.npy -o y.npy", 1, cause);
    }
    for (bytes, cause) in [
        (&b""[..], "not an .npy file"),
        (b"PK\x03\x04", ".npz archive"),
        (b"\x93NUMPY\x01", "ends after 7 bytes"),
        (b"\x93NUMPY\x01\0\x80\0{", "claims 128 bytes, but 1 are left"),
        (b"\x93NUMPY\x02\0\xff\xff\xff\xff{", "claims 4294967295 bytes"),
    ] {
        folder.write("x.npy", bytes);
        folder.refuse("matmul model.gguf dense.weight x.npy -o y.npy", 1, cause);
    }
}

#[test]
fn shapes_that_do_not_go_together_are_refused() {
    let folder = Folder::new();
    folder.write_floats("x.npy", "(2, 64)", &[0.0; 128]);
    folder.write_npy("ids.npy", "<i4", false, "(3, 2)", &[0; 24]);
    folder.refuse("matmul model.gguf experts.weight x.npy -o y.npy", 1, "give --ids");
    folder.refuse("matmul model.gguf experts.weight x.npy -o y.npy --ids ids.npy", 1, "[3, 64] or [3, 2, 64]");
    folder.refuse("matmul model.gguf experts.weight x.npy -o y.npy --ids x.npy", 1, "int32 or int64");
    folder.refuse("matmul model.gguf dense.weight x.npy -o y.npy --ids ids.npy", 1, "no experts");
}

#[test]
fn a_failure_after_writing_began_leaves_the_old_file() {
    let folder = Folder::new();
    folder.write_floats("x.npy", "(64,)", &[0.0; 64]);
    folder.write("y.npy", b"precious");
    let mut without_gpu = folder.command("matmul model.gguf dense.weight x.npy -o y.npy");
    let output = without_gpu.env("WGPU_BACKEND", "noop").output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(output.stderr.starts_with(b"error: no usable GPU"), "{output:?}");
    assert_eq!(folder.read("y.npy"), b"precious");
    assert_eq!(folder.count_files(), 3);
}
