//! NumPy's `.npy` files, as people save them.

use std::fs::File;
use std::io::{BufReader, Chain, Cursor, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use half::f16;
use npyz::{DType, NpyFile, Order, TypeChar, WriterBuilder};

use crate::options::Options;
use crate::output::Output;
use crate::print;

const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy's own limit.
const MAX_HEADER_BYTES: u64 = 10_000;

/// An array in C order.
pub struct Array<T> {
    pub shape: Vec<usize>,
    pub values: Vec<T>,
}

/// A file whose header has been read.
struct Opened {
    file: NpyFile<Chain<Cursor<Vec<u8>>, BufReader<File>>>,
    /// What follows the header, unless the file is a pipe.
    data_bytes: Option<u64>,
}

/// Reads f16, f32 or f64.
pub fn read_floats(path: &Path) -> Result<Array<f32>> {
    read(path, |opened, kind| match kind {
        (TypeChar::Float, 2) => convert(opened, f16::to_f32),
        (TypeChar::Float, 4) => convert(opened, |value: f32| value),
        (TypeChar::Float, 8) => convert(opened, |value: f64| value as f32),
        _ => bail!("it holds {}, but must hold float16, float32 or float64", opened.file.dtype().descr()),
    })
}

/// Reads i32 or i64. An id that no i32 holds becomes −1, which is out of range just as well.
pub fn read_ids(path: &Path) -> Result<Array<i32>> {
    read(path, |opened, kind| match kind {
        (TypeChar::Int, 4) => convert(opened, |id: i32| id),
        (TypeChar::Int, 8) => convert(opened, |id: i64| id.try_into().unwrap_or(-1)),
        _ => bail!("it holds {}, but ids must be int32 or int64", opened.file.dtype().descr()),
    })
}

fn read<T>(path: &Path, decode: impl FnOnce(Opened, (TypeChar, u64)) -> Result<Array<T>>) -> Result<Array<T>> {
    let array = open(path).and_then(|opened| {
        let DType::Plain(number) = opened.file.dtype() else { bail!("it holds records, not plain numbers") };
        decode(opened, (number.type_char(), number.size_field()))
    });
    array.with_context(|| path.display().to_string())
}

/// First checks that the header is safe to parse: npyz allocates the length that a header claims, and recurses into
/// its brackets.
fn open(path: &Path) -> Result<Opened> {
    let (mut file, mut start) = (File::open(path)?, Vec::new());
    file.by_ref().take(2 * MAX_HEADER_BYTES).read_to_end(&mut start)?;
    ensure!(!start.starts_with(b"PK"), "it is an .npz archive; save the one array with numpy.save");
    let (claimed, rest) = match start.strip_prefix(MAGIC).context("it is not an .npy file")? {
        [1, _, a, b, rest @ ..] => (u16::from_le_bytes([*a, *b]).into(), rest),
        [2 | 3, _, a, b, c, d, rest @ ..] => (u64::from(u32::from_le_bytes([*a, *b, *c, *d])), rest),
        [version @ (0 | 4..), ..] => bail!("it has version {version} of the .npy format, not 1, 2 or 3"),
        _ => bail!("it ends after {} bytes, within its header", start.len()),
    };
    ensure!(claimed <= MAX_HEADER_BYTES, "its header claims {claimed} bytes, but can be at most {MAX_HEADER_BYTES}");
    let header = rest.get(..claimed as usize);
    let header = header.with_context(|| format!("its header claims {claimed} bytes, but {} are left", rest.len()))?;
    let brackets = header.iter().filter(|byte| b"{[(".contains(byte)).count();
    ensure!(brackets <= 3, "its header describes records, not plain numbers");

    let (metadata, data_start) = (file.metadata()?, (start.len() - rest.len()) as u64 + claimed);
    let data_bytes = metadata.is_file().then(|| metadata.len().saturating_sub(data_start));
    let file = NpyFile::new(Cursor::new(start).chain(BufReader::new(file))).context("its header is not valid")?;
    Ok(Opened { file, data_bytes })
}

fn convert<Stored: npyz::Deserialize, T: Copy>(opened: Opened, widen: impl Fn(Stored) -> T) -> Result<Array<T>> {
    let Opened { file, data_bytes } = opened;
    let shape = file.shape();
    // An empty axis must not hide an overflow of the others.
    let bound =
        shape.iter().try_fold(size_of::<Stored>(), |bytes, &size| bytes.checked_mul(size.max(1).try_into().ok()?));
    let bound = bound.with_context(|| format!("its shape {shape:?} is impossibly large"))?;
    let needed = if shape.contains(&0) { 0 } else { bound };
    let (shape, order) = (shape.iter().map(|&size| size as usize).collect::<Vec<_>>(), file.order());
    let too_short = || format!("its shape {shape:?} needs {needed} bytes of data");

    let mut values = Vec::new();
    if let Some(available) = data_bytes {
        ensure!(needed as u64 <= available, "{}, but it has {available}", too_short());
        values.reserve_exact(needed / size_of::<Stored>());
    }
    for value in file.data()? {
        values.push(widen(value.with_context(too_short)?));
    }
    let values = if order == Order::Fortran { in_c_order(&values, &shape) } else { values };
    Ok(Array { shape, values })
}

fn in_c_order<T: Copy>(fortran: &[T], shape: &[usize]) -> Vec<T> {
    let place = |index: usize| {
        let axes = shape.iter().rev();
        axes.fold((index, 0), |(index, place), &size| (index / size, place * size + index % size)).1
    };
    (0..fortran.len()).map(|index| fortran[place(index)]).collect()
}

/// An array of f32 that is written piece by piece.
pub struct Writer {
    output: Output,
    path: PathBuf,
    shape: Vec<usize>,
}

impl Writer {
    pub fn create(path: &Path, inputs: &[PathBuf], shape: &[usize]) -> Result<Self> {
        let count = shape.iter().try_fold(4usize, |bytes, &size| bytes.checked_mul(size.max(1)));
        ensure!(count.is_some(), "the result's shape {shape:?} is impossibly large");
        let sizes: Vec<u64> = shape.iter().map(|&size| size as u64).collect();
        let mut header = Vec::new();
        // The values follow as they lie in memory, which is the byte order of the default type.
        npyz::WriteOptions::<f32>::new().default_dtype().shape(&sizes).writer(&mut header).begin_nd()?;
        let mut output = Output::create(path, inputs)?;
        output.write(&header)?;
        Ok(Self { output, path: path.to_owned(), shape: shape.to_vec() })
    }

    pub fn write(&mut self, values: &[f32]) -> Result<()> {
        self.output.write(bytemuck::cast_slice(values))
    }

    /// Puts the file in place. Only `--json` reports that.
    pub fn finish(self, options: &Options) -> Result<()> {
        self.output.finish()?;
        let report = serde_json::json!({ "output": self.path.to_string_lossy(), "shape": self.shape });
        if options.json { print::json(&report) } else { Ok(()) }
    }
}
