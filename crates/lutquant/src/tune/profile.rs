//! What tuning found, and the text that an app stores. docs/tuning.md describes the format.

use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use crate::device::lock;
use crate::product::Problem;
use crate::{Context, Format, Kernel, Precision};

const HEADING: &str = "lutquant profile 1";

/// The outcome of tuning. It prints as the small text that [`Context::use_profile`] takes.
#[derive(Clone, Debug)]
pub struct Profile {
    device: String,
    entries: Vec<Tuned>,
}

/// The kernel that was found for one shape and number of columns.
#[derive(Clone, Debug)]
pub struct Tuned {
    pub(super) key: Key,
    pub(super) default: Kernel,
    pub(super) kernel: Kernel,
    pub(super) default_time: Duration,
    pub(super) speedup: f64,
}

/// A [`Problem`], as far as it tells choices apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Key {
    format: &'static str,
    /// Matrices, rows, chunks and columns.
    sizes: [u32; 4],
    precision: Precision,
}

/// The choices of the profile that a context uses.
#[derive(Default)]
pub(crate) struct Choices(HashMap<Key, Kernel>);

impl Context {
    /// Makes ops that are prepared from now on use the kernels in `profile`, the text of a [`Profile`], in place of
    /// any earlier one's. Returns how many choices it held.
    ///
    /// A profile from another device, driver or version of lutquant, or a damaged one, is ignored: the answer is 0,
    /// and it is time to tune again.
    pub fn use_profile(&self, profile: &str) -> usize {
        let mut lines = profile.trim_start_matches('\u{feff}').lines().map(str::trim).filter(|line| !line.is_empty());
        if lines.next() != Some(HEADING) || lines.next() != Some(&device_line(self)) {
            return 0;
        }
        let Some(choices) = lines.map(parse_choice).collect::<Option<HashMap<_, _>>>() else { return 0 };
        let count = choices.len();
        *lock(&self.0.choices) = Choices(choices);
        count
    }

    /// The profile's kernel for `problem`, unless the self-test has since ruled it out.
    pub(crate) fn tuned_kernel(&self, problem: &Problem) -> Option<Kernel> {
        let kernel = lock(&self.0.choices).0.get(&Key::of(problem)).copied();
        kernel.filter(|kernel| kernel.fits(&problem.rows, problem.precision, &self.traits()))
    }
}

impl Profile {
    pub(super) fn new(context: &Context, entries: Vec<Tuned>) -> Self {
        Self { device: device_line(context), entries }
    }

    /// What was found, the largest tensors first.
    pub fn entries(&self) -> &[Tuned] {
        &self.entries
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(formatter, "{HEADING}\n{}", self.device)?;
        self.entries.iter().try_for_each(|Tuned { key, kernel, .. }| {
            let [matrices, rows, chunks, columns] = key.sizes;
            writeln!(formatter, "{} {matrices} {rows} {chunks} {columns} {:?} {kernel}", key.format, key.precision)
        })
    }
}

impl Tuned {
    /// The format's name.
    pub fn format_name(&self) -> &'static str {
        self.key.format
    }

    /// `m`, and `k` rounded up to a multiple of 32.
    pub fn shape(&self) -> [usize; 2] {
        [self.key.sizes[1] as usize, 32 * self.key.sizes[2] as usize]
    }

    /// The most columns of one matrix that the choice is for. The choice for 512 serves more as well.
    pub fn columns(&self) -> usize {
        self.key.sizes[3] as usize
    }

    /// The kernel that would run without a profile.
    pub fn default_kernel(&self) -> Kernel {
        self.default
    }

    /// The time of one product with the default kernel, as the search began.
    pub fn default_time(&self) -> Duration {
        self.default_time
    }

    /// The fastest kernel that was found, which may be the default.
    pub fn kernel(&self) -> Kernel {
        self.kernel
    }

    /// How many times as fast as the default it was: at least 1.
    pub fn speedup(&self) -> f64 {
        self.speedup
    }
}

impl Key {
    pub fn of(problem: &Problem) -> Self {
        let sizes = [problem.matrices, problem.matrix_rows, problem.rows.chunks, problem.columns];
        Self { format: problem.rows.format, sizes, precision: problem.precision }
    }
}

fn parse_choice(line: &str) -> Option<(Key, Kernel)> {
    let [format, matrices, rows, chunks, columns, precision, kernel] = line.split_whitespace().collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let sizes = [matrices.parse().ok()?, rows.parse().ok()?, chunks.parse().ok()?, columns.parse().ok()?];
    let precision = [Precision::Fast, Precision::Exact].into_iter().find(|known| format!("{known:?}") == precision)?;
    Some((Key { format: format.parse::<Format>().ok()?.name(), sizes, precision }, Kernel::parse(kernel)?))
}

/// All that a profile's timings depend on.
fn device_line(context: &Context) -> String {
    let (device, version) = (context.device(), env!("CARGO_PKG_VERSION"));
    let (info, traits) = (device.adapter_info(), context.traits());
    let (name, driver) = (&info.name, format!("{} {}", info.driver, info.driver_info));
    let options = [traits.subgroups, traits.packed_dots, traits.cooperative_side.is_some()].map(u8::from);
    let limits = [traits.max_threads, traits.workgroup_bytes];
    format!(
        "{version} {:?} {:x}:{:x} {name:?} {driver:?} {options:?} {limits:?}",
        info.backend, info.vendor, info.device
    )
}
