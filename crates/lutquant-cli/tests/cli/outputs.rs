//! What `-o` may name, and what a command leaves behind when it is cut short.
#![cfg(unix)]

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

use lutquant_files::ElementType;
use lutquant_files::write::GgufWriter;

use crate::folder::Folder;

const NORM: &str = "dequantize model.gguf norm.weight --cpu -o";

#[test]
fn no_command_writes_over_an_input_by_any_name() {
    let folder = Folder::new();
    let model = folder.read("model.gguf");
    symlink("model.gguf", folder.path("soft")).unwrap();
    symlink(".", folder.path("here")).unwrap();
    fs::hard_link(folder.path("model.gguf"), folder.path("hard")).unwrap();
    folder.write_floats("x.npy", "(1, 64)", &[1.0; 64]);
    folder.write_npy("ids.npy", "<i4", false, "(1, 1)", &[0; 4]);
    for name in ["model.gguf", "./model.gguf", "here/model.gguf", "soft", "hard"] {
        for command in ["tune model.gguf", "dequantize . norm.weight", "matmul soft dense.weight x.npy"] {
            folder.refuse(&format!("{command} -o {name}"), 1, &format!("cannot write {name}: it is the input "));
        }
    }
    for name in ["x.npy", "ids.npy"] {
        folder.refuse(&format!("matmul model.gguf experts.weight x.npy --ids ids.npy -o {name}"), 1, "is the input");
    }
    folder.refuse("dequantize model.gguf dense.weight --rows ids.npy -o ids.npy", 1, "it is the input ids.npy");

    let appending = File::options().append(true).open(folder.path("model.gguf")).unwrap();
    assert_eq!(
        folder.command(&format!("{NORM} /dev/stdout")).stdout(appending).output().unwrap().status.code(),
        Some(1)
    );
    assert!(folder.read("model.gguf") == model);
}

#[test]
fn every_shard_is_an_input() {
    let folder = Folder::new();
    for index in 0..2u32 {
        let mut writer = GgufWriter::new();
        writer.metadata("split.count", 2u32).metadata("split.no", index);
        writer.tensor(&format!("w{index}"), ElementType::F32, &[1]);
        folder.write(&format!("m-0000{}-of-00002.gguf", index + 1), &writer.to_bytes(&[&[0; 4]]).unwrap());
    }
    folder.refuse("dequantize m-00001-of-00002.gguf w0 --cpu -o m-00002-of-00002.gguf", 1, "it is the input");
}

#[test]
fn a_read_only_file_is_refused_and_another_keeps_its_mode() {
    let folder = Folder::new();
    folder.write("y.npy", b"precious");
    fs::set_permissions(folder.path("y.npy"), Permissions::from_mode(0o444)).unwrap();
    folder.refuse(&format!("{NORM} y.npy"), 1, "cannot write y.npy: it is read-only");
    assert_eq!(folder.read("y.npy"), b"precious");

    fs::set_permissions(folder.path("y.npy"), Permissions::from_mode(0o640)).unwrap();
    folder.succeed(&format!("{NORM} y.npy"));
    assert_eq!(fs::metadata(folder.path("y.npy")).unwrap().mode() & 0o777, 0o640);
}

#[test]
fn links_are_written_through() {
    let folder = Folder::new();
    for name in ["old.npy", "shared.npy"] {
        folder.write(name, &[7; 1000]);
    }
    fs::create_dir(folder.path("links")).unwrap();
    symlink("../old.npy", folder.path("links/soft")).unwrap();
    symlink("../new.npy", folder.path("links/dangling")).unwrap();
    fs::hard_link(folder.path("shared.npy"), folder.path("links/hard")).unwrap();
    for (link, target) in [("soft", "old.npy"), ("dangling", "new.npy"), ("hard", "shared.npy")] {
        folder.succeed(&format!("{NORM} links/{link}"));
        assert_eq!(folder.read_floats(target), (vec![2], vec![1.0, 2.0]), "{link}");
        assert_eq!(folder.path(&format!("links/{link}")).is_symlink(), link != "hard");
    }
    symlink("loop", folder.path("loop")).unwrap();
    folder.refuse(&format!("{NORM} loop"), 1, "cannot write loop");
}

#[test]
fn pipes_devices_and_redirections_are_written_as_they_are() {
    let folder = Folder::new();
    folder.succeed(&format!("{NORM} y.npy"));
    assert_eq!(folder.run(&format!("{NORM} /dev/stdout")).stdout, folder.read("y.npy"));
    folder.succeed(&format!("{NORM} /dev/null"));
    for redirection in ["/dev/stdout >> log", "/dev/stderr 2>> log", "/dev/fd/3 3>> log"] {
        folder.write("log", b"before");
        assert!(in_shell(&folder, "", &format!("{NORM} {redirection}")).status().unwrap().success());
        assert_eq!(folder.read("log"), [&b"before"[..], &folder.read("y.npy")].concat(), "{redirection}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_signal_leaves_nothing_behind() {
    let folder = Folder::new();
    // 64 GiB of zeros, which are never finished.
    folder.write_model("wide.gguf", ElementType::F32, &[1, 1 << 18], &vec![0; 4 << 18]);
    folder.write_npy("ids.npy", "<i4", false, "(65536,)", &vec![0xFF; 4 << 16]);
    folder.write("y.npy", b"precious");
    for (signal, number) in [("INT", 2), ("TERM", 15), ("KILL", 9)] {
        let mut child = folder.command("dequantize wide.gguf w --rows ids.npy --cpu -o y.npy").spawn().unwrap();
        let open_files = format!("/proc/{}/fd", child.id());
        let is_large = |file: fs::DirEntry| fs::metadata(file.path()).is_ok_and(|metadata| metadata.len() > 8 << 20);
        while !fs::read_dir(&open_files).unwrap().flatten().any(is_large) {
            assert_eq!(child.try_wait().unwrap(), None);
        }
        let kill = format!("kill -s {signal} {}", child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        assert_eq!(child.wait().unwrap().signal(), Some(number));
        assert_eq!((folder.read("y.npy"), folder.count_files()), (b"precious".to_vec(), 4), "{signal}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_lack_of_memory_is_one_line() {
    let folder = Folder::new();
    let output = matmul_within_1500_mib(&folder, 8_388_608);
    let message = "error: out of memory: there is no room for another 2147483648 bytes\n";
    assert_eq!((output.status.code(), &*String::from_utf8_lossy(&output.stderr)), (Some(1), message));
    assert_eq!(folder.count_files(), 2);
}

#[test]
#[cfg(target_os = "linux")]
fn a_lack_of_memory_in_the_driver_is_one_line() {
    let folder = Folder::new();
    // It fits, and leaves too little for lavapipe.
    let output = matmul_within_1500_mib(&folder, 4_000_000);
    let message = String::from_utf8_lossy(&output.stderr);
    // Which allocation fails depends on the driver, and a lean one succeeds.
    let expected = if output.status.success() { (Some(0), 0, 3) } else { (Some(1), 1, 2) };
    let errors = message.lines().filter(|line| line.starts_with("error: ")).count();
    assert_eq!((output.status.code(), errors, folder.count_files()), expected, "{message}");
}

/// X is a sparse file of zeros, with 256 bytes a column.
#[cfg(target_os = "linux")]
fn matmul_within_1500_mib(folder: &Folder, columns: u64) -> std::process::Output {
    folder.write_npy("x.npy", "<f4", false, &format!("({columns}, 64)"), &[]);
    let header_bytes = folder.read("x.npy").len() as u64;
    File::options().write(true).open(folder.path("x.npy")).unwrap().set_len(header_bytes + 256 * columns).unwrap();
    let mut command = in_shell(folder, "ulimit -v 1536000;", "matmul model.gguf dense.weight x.npy -o y.npy");
    command.stderr(Stdio::piped()).output().unwrap()
}

fn in_shell(folder: &Folder, before: &str, line: &str) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("{before} exec \"$0\" {line}"), env!("CARGO_BIN_EXE_lutquant")]);
    shell.current_dir(folder.0.path());
    shell
}
