//! Runs each kind of kernel on known answers, and takes away what a driver gets wrong.

use std::fmt;

use lutquant_shaders::tiled::Dots;

use crate::device::{DeviceTraits, lock};
use crate::error::Result;
use crate::product::Geometry;
use crate::synthetic::Random;
use crate::{Context, Error, Format, Kernel, Matrix, Precision, Weights, prepare_all, reference};

/// Partial tiles of rows, and rows long enough for many threads to share one.
const SHAPE: [usize; 2] = [40, 2304];
/// The mat-vec kernels, and those for many columns with a partial group of them.
const COLUMNS: [usize; 2] = [1, 19];

/// What [`Context::self_test`] found. It prints as a one-line verdict.
#[derive(Clone, Debug, Default)]
pub struct SelfTest {
    kernels: usize,
    failures: Vec<String>,
    demoted: Vec<&'static str>,
    is_baseline_wrong: bool,
}

/// What a kernel needs beyond the baseline.
#[derive(Clone, Copy, PartialEq)]
enum Needs {
    Nothing,
    Subgroups,
    PackedDots,
    SubgroupsAndPackedDots,
    CooperativeMatrices,
}

impl Context {
    /// Runs every kind of kernel that this device would use on known answers, for each of `formats`. Where one is
    /// wrong or does not compile, ops that are prepared afterwards do without the feature that it needs.
    ///
    /// Drivers have faults, so call this once before preparing ops, with the formats of your model. It compiles
    /// about ten small pipelines a format.
    pub async fn self_test(&self, formats: &[Format]) -> Result<SelfTest> {
        let mut test = SelfTest::default();
        let mut wrong = Vec::new();
        for (kernel, format, is_right) in
            prepare_all(formats.iter().map(|&format| self.test_format(format))).await?.concat()
        {
            test.kernels += 1;
            if !is_right {
                test.failures.push(format!("{format} {}", kernel.name()));
                wrong.push(Needs::of(kernel));
            }
        }
        for (kernel, _) in crate::ssm::check_scan_kernels(self).await?.into_iter().filter(|&(_, is_right)| !is_right) {
            test.failures.push(format!("scan {}", kernel.name()));
            wrong.push(if kernel.is_cooperative() { Needs::CooperativeMatrices } else { Needs::Subgroups });
        }
        #[cfg(feature = "fp4")]
        for kernel in self.wrong_e2m1_kernels().await? {
            test.failures.push(format!("E2M1 {kernel}"));
            wrong.push(Needs::Nothing);
        }
        test.is_baseline_wrong = wrong.contains(&Needs::Nothing);
        test.demoted = demote(&mut lock(&self.0.traits), &wrong);
        Ok(test)
    }

    async fn test_format(&self, format: Format) -> Result<Vec<(Kernel, Format, bool)>> {
        let bytes = Random(1).blocks(format, SHAPE[0] * SHAPE[1], 0.05);
        let matrix = Matrix::new(format, &SHAPE, &bytes)?;
        let weights = self.upload(&matrix).await?;
        let cases = COLUMNS.iter().flat_map(|&columns| {
            self.matmul(&weights).tuned_for(&[columns]).kernels().into_iter().map(move |kernel| (kernel, columns))
        });
        let cases: Vec<_> = cases.collect();
        let verdicts =
            prepare_all(cases.iter().map(|&(kernel, columns)| self.is_right(&matrix, &weights, kernel, columns)))
                .await?;
        Ok(cases.into_iter().zip(verdicts).map(|((kernel, _), is_right)| (kernel, format, is_right)).collect())
    }

    async fn is_right(&self, matrix: &Matrix<'_>, weights: &Weights, kernel: Kernel, columns: usize) -> Result<bool> {
        let op = match self.matmul(weights).max_columns(columns).kernel(kernel).prepare().await {
            Err(Error::Device { .. }) => return Ok(false),
            other => other?,
        };
        let x = Random(2).values(columns * SHAPE[1]);
        let y = self.create_buffer(&vec![f32::NAN; columns * SHAPE[0]]).await?;
        self.submit(&op.bind(&self.create_buffer(&x).await?, &y, columns)?).await?;
        let is_exact = matches!(Needs::of(kernel), Needs::Nothing | Needs::Subgroups);
        let bound = if is_exact { Precision::Exact } else { Precision::Fast }.error_bound();
        Ok(reference::nmse(&self.read(&y).await?, &reference::matmul(matrix, &x, columns)?) <= bound)
    }
}

/// Takes away the features that the wrong kernels point to, and names them.
fn demote(traits: &mut DeviceTraits, wrong: &[Needs]) -> Vec<&'static str> {
    let blames_dots = wrong.contains(&Needs::PackedDots);
    let blames_subgroups =
        wrong.contains(&Needs::Subgroups) || wrong.contains(&Needs::SubgroupsAndPackedDots) && !blames_dots;
    let blames_matrices = wrong.contains(&Needs::CooperativeMatrices);
    traits.packed_dots &= !blames_dots;
    traits.subgroups &= !blames_subgroups;
    traits.cooperative_side = traits.cooperative_side.filter(|_| !blames_matrices);
    let blamed =
        [(blames_subgroups, "subgroups"), (blames_dots, "packed dots"), (blames_matrices, "cooperative matrices")];
    blamed.into_iter().filter_map(|(is_blamed, name)| is_blamed.then_some(name)).collect()
}

impl Needs {
    fn of(kernel: Kernel) -> Self {
        match kernel.0 {
            Geometry::Cooperative(_) => Self::CooperativeMatrices,
            Geometry::Tiled(tiled) => match (tiled.subgroups, tiled.dots == Dots::Floats) {
                (false, true) => Self::Nothing,
                (true, true) => Self::Subgroups,
                (false, false) => Self::PackedDots,
                (true, false) => Self::SubgroupsAndPackedDots,
            },
        }
    }
}

impl SelfTest {
    /// Whether every kernel was right.
    pub fn passed(&self) -> bool {
        self.failures.is_empty()
    }

    /// False if even a baseline kernel was wrong, so that nothing is left to fall back on. Do not use that device.
    pub fn is_usable(&self) -> bool {
        !self.is_baseline_wrong
    }

    /// The features that the context no longer uses, by name.
    pub fn demoted(&self) -> &[&'static str] {
        &self.demoted
    }
}

impl fmt::Display for SelfTest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.passed() {
            return write!(formatter, "all kernels are right ({} products among them)", self.kernels);
        }
        write!(formatter, "wrong: {}; ", self.failures.join(", "))?;
        if self.is_usable() {
            write!(formatter, "going on without {}", self.demoted.join(" and "))
        } else {
            write!(formatter, "this device cannot be used")
        }
    }
}
