//! What tuning found, and the text that an app stores. docs/tuning.md describes the format.

use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use crate::device::{DeviceTraits, lock};
use crate::ops::matmul::MatmulProblem;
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

/// A [`MatmulProblem`], as far as it tells choices apart.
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
    /// A profile from an earlier release of lutquant is taken. One from another device or driver, or a damaged one, is
    /// ignored: the answer is 0, and it is time to tune again.
    pub fn use_profile(&self, profile: &str) -> usize {
        // It may have been made with a feature that the context has given up, whose kernels are then passed over.
        let as_listed = describe(&self.device().adapter_info(), &self.0.listed_traits);
        let Some(choices) = parse(profile, &device_of(self)).or_else(|| parse(profile, &as_listed)) else { return 0 };
        let count = choices.len();
        *lock(&self.0.choices) = Choices(choices);
        count
    }

    /// Profiles of the first release have choices only for powers of two, which serve the counts below them.
    pub(crate) fn tuned_kernel(&self, problem: &MatmulProblem) -> Option<Kernel> {
        let keys = [problem.n, problem.n.next_power_of_two()].map(|n| Key::of(&MatmulProblem { n, ..*problem }));
        keys.iter().find_map(|key| lock(&self.0.choices).0.get(key).copied())
    }
}

impl Profile {
    pub(super) fn new(context: &Context, entries: Vec<Tuned>) -> Self {
        Self { device: device_of(context), entries }
    }

    /// What was found, the largest tensors first.
    pub fn entries(&self) -> &[Tuned] {
        &self.entries
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(formatter, "{HEADING}\n{} {}", env!("CARGO_PKG_VERSION"), self.device)?;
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

    /// The time of one matmul with the default kernel, as the search began.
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
    pub fn of(problem: &MatmulProblem) -> Self {
        let sizes = [problem.matrices, problem.m, problem.row.chunks, problem.n];
        Self { format: problem.row.format.name(), sizes, precision: problem.precision }
    }
}

/// Each choice of a profile with the problem that it is for.
#[cfg(feature = "test-hooks")]
pub(crate) fn choices_in(profile: &str, device: &str) -> Vec<(MatmulProblem, Kernel)> {
    let problem = |Key { format, sizes: [matrices, m, chunks, n], precision }| {
        let row = crate::weights::RowFormat { format: format.parse().expect("it is a format's name"), chunks };
        MatmulProblem {
            row,
            m,
            matrices,
            n,
            precision,
            has_experts: matrices > 1,
            has_norm: false,
            may_sum_in_kernel: false,
            epilogue: Default::default(),
        }
    };
    parse(profile, device).into_iter().flatten().map(|(key, kernel)| (problem(key), kernel)).collect()
}

/// The choices of a whole profile that was made on `device`.
fn parse(profile: &str, device: &str) -> Option<HashMap<Key, Kernel>> {
    let mut lines = profile.trim_start_matches('\u{feff}').lines().map(str::trim).filter(|line| !line.is_empty());
    // The release that wrote it is recorded only for people.
    let (heading, (_release, made_on)) = (lines.next()?, lines.next()?.split_once(' ')?);
    (heading == HEADING && made_on == device).then(|| lines.map(parse_choice).collect())?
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

fn device_of(context: &Context) -> String {
    describe(&context.device().adapter_info(), &context.traits())
}

/// All that a profile's timings depend on. Stored profiles hold this text, so it must stay as it is.
fn describe(info: &wgpu::AdapterInfo, device: &DeviceTraits) -> String {
    let (name, driver) = (&info.name, format!("{} {}", info.driver, info.driver_info));
    let options = [device.subgroups, device.packed_dots, device.mma_dim.is_some()].map(u8::from);
    let limits = [device.max_threads, device.workgroup_bytes];
    format!("{:?} {:x}:{:x} {name:?} {driver:?} {options:?} {limits:?}", info.backend, info.vendor, info.device)
}

#[cfg(all(test, feature = "iq2", feature = "iq4"))]
mod tests {
    use super::*;
    use crate::ops::Problem;

    /// As `lutquant tune` of release 0.1.0 wrote it on an H100. Never change this file.
    const STORED: &str = include_str!("../../tests/data/profile-0.1.0-h100.txt");

    fn h100(driver_info: &str) -> (String, DeviceTraits) {
        let info = wgpu::AdapterInfo {
            name: "NVIDIA H100 80GB HBM3".into(),
            vendor: 0x10de,
            device: 0x2330,
            driver: "NVIDIA".into(),
            driver_info: driver_info.into(),
            ..wgpu::AdapterInfo::new(wgpu::DeviceType::DiscreteGpu, wgpu::Backend::Vulkan)
        };
        let device = crate::catalogue::DeviceClass::Discrete.traits();
        (describe(&info, &device), device)
    }

    #[test]
    fn a_profile_of_the_first_release_is_taken_whole_on_its_device_and_driver() {
        let (description, device) = h100("580.178.04");
        for profile in [STORED.to_owned(), STORED.replace("\n0.1.0 ", "\n0.0.1 ")] {
            let choices = choices_in(&profile, &description);
            assert_eq!(choices.len(), 10);
            for (problem, kernel) in choices {
                let key = Key::of(&problem);
                let [matrices, m, chunks, n] = key.sizes;
                let line = format!("{} {matrices} {m} {chunks} {n} {:?} {kernel}", key.format, key.precision);
                assert!(STORED.lines().any(|stored| stored == line) && problem.fits(kernel, &device), "{line}");
            }
        }
        assert!(parse(STORED, &h100("590.1").0).is_none());
    }
}
