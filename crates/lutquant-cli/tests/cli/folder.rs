//! A folder with a small model in it, where the command runs.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output};

use lutquant::Format;
use lutquant::synthetic::Random;
use lutquant_files::write::GgufWriter;
use lutquant_files::{ElementType, Model};

pub const HOSTILE_NAME: &str = "evil\n\x1b[2J\u{9b}\u{202e}";

pub struct Folder(pub tempfile::TempDir);

impl Folder {
    /// Holds `model.gguf`.
    pub fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        let blocks = |weights| Random(7).blocks(Format::Iq4Nl, weights, 0.01);
        let mut writer = GgufWriter::new();
        writer.tensor("dense.weight", ElementType::IQ4_NL, &[21, 64]);
        writer.tensor("experts.weight", ElementType::IQ4_NL, &[3, 21, 64]);
        writer.tensor("norm.weight", ElementType::F32, &[2]);
        writer.tensor("activations.weight", ElementType::Q8_K, &[1, 256]);
        writer.tensor(HOSTILE_NAME, ElementType::IQ4_NL, &[1, 64]);
        let tensors: [&[u8]; 5] =
            [&blocks(21 * 64), &blocks(63 * 64), bytemuck::cast_slice(&[1f32, 2.0]), &[0; 292], &blocks(64)];
        folder.write("model.gguf", &writer.to_bytes(&tensors).unwrap());
        folder
    }

    pub fn model(&self) -> Model {
        Model::from_bytes(self.read("model.gguf")).unwrap()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn count_files(&self) -> usize {
        fs::read_dir(self.0.path()).unwrap().count()
    }

    pub fn write(&self, name: &str, bytes: &[u8]) {
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// Writes a GGUF file with the one tensor `w`.
    pub fn write_model(&self, name: &str, element: ElementType, shape: &[u64], bytes: &[u8]) {
        self.write(name, &GgufWriter::new().tensor("w", element, shape).to_bytes(&[bytes]).unwrap());
    }

    /// Writes an .npy file by hand, so that its header can say anything.
    pub fn write_npy(&self, name: &str, descr: &str, fortran: bool, shape: &str, data: &[u8]) {
        let order = if fortran { "True" } else { "False" };
        let header = format!("{{'descr': '{descr}', 'fortran_order': {order}, 'shape': {shape}, }}\n");
        self.write(
            name,
            &[b"\x93NUMPY\x01\0", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data].concat(),
        );
    }

    pub fn write_floats(&self, name: &str, shape: &str, values: &[f32]) {
        self.write_npy(name, "<f4", false, shape, bytemuck::cast_slice(values));
    }

    pub fn read_floats(&self, name: &str) -> (Vec<u64>, Vec<f32>) {
        let bytes = self.read(name);
        let file = npyz::NpyFile::new(&bytes[..]).unwrap();
        assert_eq!(file.clone().into_inner().len() as u64, 4 * file.len());
        (file.shape().to_vec(), file.into_vec().unwrap())
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_lutquant"));
        // Mesa complains on standard error where the last is not set.
        command.args(line.split(' ')).current_dir(self.0.path()).env("XDG_RUNTIME_DIR", self.0.path());
        command
    }

    pub fn run(&self, line: &str) -> Output {
        self.command(line).output().unwrap()
    }

    /// What the command prints.
    pub fn succeed(&self, line: &str) -> String {
        let output = self.run(line);
        assert!(output.status.success(), "{line}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// Asserts the exit status, one line of plain text that holds `cause`, and that no file came or went.
    pub fn refuse(&self, line: &str, status: i32, cause: &str) {
        let before = self.count_files();
        let output = self.run(line);
        let message = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(status), "{line}: {message}");
        assert!(message.starts_with("error: ") && message.contains(cause), "{line}: {message}");
        assert!(!message.trim_end().contains(char::is_control), "{line}: {message}");
        assert_eq!(self.count_files(), before, "{line}");
    }
}
