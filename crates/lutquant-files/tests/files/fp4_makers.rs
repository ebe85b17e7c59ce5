//! Stores one FP4 weight as each maker does, and checks what is read against it. The fuzz targets share this file.

use std::ops::Range;

use lutquant_files::{ElementType, Model};

use crate::fixtures::{Stored, floats, safetensors_with};

pub const NVFP4_MARK: &str = r#"{"format": "nvfp4"}"#;
pub const NVFP4_LIST: &str = r#"{"format_version": "1.0", "layers": {"x": {"format": "nvfp4"}}}"#;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Maker {
    GptOss,
    PackedMxfp4,
    Quark,
    DeepSeek,
    PackedNvfp4,
    ModelOpt,
    FusedExperts,
    ComfyByTensor,
    ComfyByList,
}
use Maker::*;

pub const MAKERS: [Maker; 9] =
    [GptOss, PackedMxfp4, Quark, DeepSeek, PackedNvfp4, ModelOpt, FusedExperts, ComfyByTensor, ComfyByList];

/// A weight of the layer `x`, with one byte for each code, in row-major order. An NVFP4 weight is scaled by 0.25.
pub struct Fp4 {
    pub maker: Maker,
    pub shape: Vec<u64>,
    pub codes: Vec<u8>,
    pub scales: Vec<u8>,
}

impl Fp4 {
    /// Draws codes and scales from `byte`. ComfyUI has no axis for experts, so they become more rows.
    pub fn new(maker: Maker, [experts, rows, length]: [u64; 3], mut byte: impl FnMut() -> u8) -> Self {
        let is_flat = matches!(maker, ComfyByTensor | ComfyByList) || (experts == 1 && maker != FusedExperts);
        let shape = if is_flat { vec![experts * rows, length] } else { vec![experts, rows, length] };
        let codes: Vec<u8> = (0..experts * rows * length).map(|_| byte() % 16).collect();
        let mut weight = Self { maker, shape, codes, scales: Vec::new() };
        let scales = weight.codes.chunks(weight.group()).map(|_| byte());
        weight.scales = scales.map(|scale| if weight.is_nvfp4() && is_nan(scale) { 0 } else { scale }).collect();
        weight
    }

    pub fn name(&self) -> &'static str {
        if matches!(self.maker, GptOss | FusedExperts) { "x" } else { "x.weight" }
    }

    pub fn is_nvfp4(&self) -> bool {
        !matches!(self.maker, GptOss | PackedMxfp4 | Quark | DeepSeek)
    }

    fn group(&self) -> usize {
        if self.is_nvfp4() { 16 } else { 32 }
    }

    pub fn list(&self) -> Option<&'static str> {
        (self.maker == ComfyByList).then_some(NVFP4_LIST)
    }

    pub fn file(&self) -> Vec<u8> {
        safetensors_with(self.list(), &self.parts())
    }

    /// The codes, the group scales, then any others.
    pub fn parts(&self) -> Vec<Stored> {
        let (&length, rows) = self.shape.split_last().unwrap();
        let (bytes, groups) = (length / 2, length / self.group() as u64);
        let shape = |last: &[u64]| [rows, last].concat();
        let pairs = |pack: fn(u8, u8) -> u8| self.codes.chunks(2).map(|pair| pack(pair[0], pair[1])).collect();
        let codes = |name, dtype| (name, dtype, shape(&[bytes]), pairs(|even, odd| even + 16 * odd));
        let scales = |name, dtype| (name, dtype, shape(&[groups]), self.scales.clone());
        let second = |name| floats(name, &[], &[0.25]);
        match self.maker {
            GptOss => vec![("x_blocks", "U8", shape(&[groups, 16]), codes("", "").3), scales("x_scales", "U8")],
            PackedMxfp4 => vec![codes("x.weight_packed", "U8"), scales("x.weight_scale", "U8")],
            Quark => vec![codes("x.weight", "U8"), scales("x.weight_scale", "U8")],
            DeepSeek => vec![codes("x.weight", "I8"), scales("x.scale", "F8_E8M0")],
            PackedNvfp4 => vec![
                codes("x.weight_packed", "U8"),
                scales("x.weight_scale", "F8_E4M3"),
                floats("x.weight_global_scale", &[1], &[4.0]),
            ],
            ModelOpt => vec![codes("x.weight", "U8"), scales("x.weight_scale", "F8_E4M3"), second("x.weight_scale_2")],
            FusedExperts => vec![
                exchanged(codes("x", "U8")),
                exchanged(scales("x_weight_scale", "F8_E4M3")),
                second("x_weight_scale_2"),
            ],
            ComfyByTensor | ComfyByList => {
                let codes = ("x.weight", "U8", shape(&[bytes]), pairs(|even, odd| 16 * even + odd));
                let parts = [codes, tiled(scales("x.weight_scale", "F8_E4M3")), second("x.weight_scale_2")];
                parts.into_iter().chain((self.maker == ComfyByTensor).then(|| mark(NVFP4_MARK))).collect()
            }
        }
    }

    /// Asserts that these rows of `model` hold this weight's values, or are refused for a NaN that they do hold.
    pub fn assert_read(&self, model: &Model, rows: Range<u64>) {
        let (maker, tensor) = (self.maker, model.tensor(self.name()).unwrap());
        let (format, scales): (_, &[f32]) =
            if self.is_nvfp4() { (ElementType::NVFP4, &[0.25]) } else { (ElementType::MXFP4, &[]) };
        let info = tensor.info();
        assert_eq!((info.element_type(), info.shape(), tensor.scales()), (format, &*self.shape, scales), "{maker:?}");

        let value = |index: u64| {
            let (code, scale) = (e2m1(self.codes[index as usize]), self.scales[index as usize / self.group()]);
            if code == 0.0 { 0.0 } else { code * if self.is_nvfp4() { e4m3(scale) } else { e8m0(scale) } }
        };
        let expected: Vec<f64> = (rows.start * info.row_length()..rows.end * info.row_length()).map(value).collect();
        match tensor.rows(rows.clone()) {
            Ok(blocks) => assert!(decoded(format, &blocks) == expected, "{maker:?} {:?}, rows {rows:?}", self.shape),
            Err(error) => assert!(expected.iter().any(|value| value.is_nan()), "{maker:?}: {error}"),
        }
    }
}

pub fn mark(text: &str) -> Stored {
    ("x.comfy_quant", "U8", vec![text.len() as u64], text.into())
}

/// With the last two of three axes exchanged.
fn exchanged((name, dtype, shape, bytes): Stored) -> Stored {
    let columns = shape[2] as usize;
    let mut stored = Vec::new();
    for matrix in bytes.chunks((shape[1] as usize * columns).max(1)) {
        (0..columns).for_each(|column| stored.extend(matrix.chunks(columns).map(|row| row[column])));
    }
    (name, dtype, vec![shape[0], shape[2], shape[1]], stored)
}

/// Tile after tile, in the order of the file. The padding is NaN, so that reading it shows.
fn tiled((name, dtype, shape, bytes): Stored) -> Stored {
    let (rows, groups) = (shape[0], shape[1]);
    let scale = |row, group| if row < rows && group < groups { bytes[(row * groups + group) as usize] } else { 0x7F };
    let mut stored = Vec::new();
    for top in (0..rows).step_by(128) {
        for left in (0..groups).step_by(4) {
            for row in (top..top + 32).flat_map(|row| [row, row + 32, row + 64, row + 96]) {
                stored.extend((left..left + 4).map(|group| scale(row, group)));
            }
        }
    }
    (name, dtype, vec![rows.next_multiple_of(128), groups.next_multiple_of(4)], stored)
}

/// The weights of GGUF blocks, in which the first half of a group's codes takes the low nibbles.
pub fn decoded(format: ElementType, blocks: &[u8]) -> Vec<f64> {
    let mut weights = Vec::new();
    let mut group = |codes: &[u8], scale: f64| {
        let codes = codes.iter().map(|byte| byte % 16).chain(codes.iter().map(|byte| byte / 16));
        weights.extend(codes.map(|code| e2m1(code) * scale));
    };
    if format == ElementType::MXFP4 {
        blocks.chunks(17).for_each(|block| group(&block[1..], e8m0(block[0])));
    } else {
        for block in blocks.chunks(36) {
            assert!(block[..4].iter().all(|&scale| scale < 0x7F), "back ends disagree about the scales of {block:x?}");
            block[4..].chunks(8).zip(block).for_each(|(codes, &scale)| group(codes, e4m3(scale)));
        }
    }
    weights
}

fn e2m1(code: u8) -> f64 {
    [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0][usize::from(code % 8)] * if code < 8 { 1.0 } else { -1.0 }
}

fn e8m0(byte: u8) -> f64 {
    2f64.powi(i32::from(byte) - 127)
}

fn is_nan(e4m3: u8) -> bool {
    e4m3 % 128 == 127
}

fn e4m3(byte: u8) -> f64 {
    let magnitude = match (i32::from(byte >> 3 & 15), f64::from(byte & 7)) {
        _ if is_nan(byte) => f64::NAN,
        (0, mantissa) => mantissa / 512.0,
        (exponent, mantissa) => (8.0 + mantissa) * 2f64.powi(exponent - 10),
    };
    if byte < 128 { magnitude } else { -magnitude }
}
