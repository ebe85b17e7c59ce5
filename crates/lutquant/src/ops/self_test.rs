//! Runs each kind of kernel of every op on known answers, and takes away what a driver gets wrong.

use std::collections::BTreeSet;
use std::fmt;

use super::{OPS, Problem};
use crate::device::{BoxFuture, Feature, lock};
use crate::error::Result;
use crate::{Context, Error, Format, prepare_all};

/// What [`Context::self_test`] found. It prints as a one-line verdict.
#[derive(Clone, Debug, Default)]
pub struct SelfTest {
    checks: usize,
    failures: Vec<String>,
    demoted: Vec<&'static str>,
    is_baseline_wrong: bool,
}

/// A run of one kernel on one sample, which gives nothing if the kernel is right.
pub(super) type Check<'a> = BoxFuture<'a, Result<Option<Failure>>>;

pub(super) struct Failure {
    name: String,
    needs: &'static [Feature],
}

impl Context {
    /// Runs every kind of kernel that this device could use, for every op, on known answers. Where one is wrong or does
    /// not compile, ops that are prepared afterwards do without the feature that it needs.
    ///
    /// Drivers have faults, so call this once before preparing ops, with the formats of your model. Matmul, dequantize
    /// and get_rows run in each of `formats`; experts, what is fused into matmuls, joins and 16-bit rows, whose own
    /// code is the same in all, run in the first. It compiles about ten small pipelines a format, and about fifty
    /// besides.
    pub async fn self_test(&self, formats: &[Format]) -> Result<SelfTest> {
        let checks: Vec<Check<'_>> = OPS.iter().flat_map(|op| (op.test)(self, formats)).collect();
        let mut test = SelfTest { checks: checks.len(), ..SelfTest::default() };
        let failures: Vec<Failure> = prepare_all(checks).await?.into_iter().flatten().collect();
        for feature in blame(&failures) {
            lock(&self.0.traits).remove(feature);
            test.demoted.push(feature.name());
        }
        for Failure { name, needs } in failures {
            test.is_baseline_wrong |= needs.is_empty();
            if !test.failures.contains(&name) {
                test.failures.push(name);
            }
        }
        Ok(test)
    }
}

pub(super) fn checks_of<'a, P: Problem>(context: &'a Context, formats: &[Format]) -> Vec<Check<'a>> {
    let mut checks: Vec<Check<'a>> = Vec::new();
    for sample in P::samples(formats) {
        for kernel in sample.kernels(&context.traits()) {
            let kind = P::kind(&kernel);
            let failure = Failure { name: format!("{} {}", sample.label(), kind.name()), needs: kind.needs() };
            checks.push(Box::pin(async move {
                match sample.is_right(context, kernel).await {
                    Ok(true) => Ok(None),
                    Ok(false) | Err(Error::Device { .. }) => Ok(Some(failure)),
                    Err(other) => Err(other),
                }
            }));
        }
    }
    checks
}

/// Features without which no failing kernel is left. Kernels that need fewer come first, as they point more exactly.
fn blame(failures: &[Failure]) -> BTreeSet<Feature> {
    let mut needs: Vec<&[Feature]> = failures.iter().map(|failure| failure.needs).collect();
    needs.sort_by_key(|needs| needs.len());
    let mut blamed = BTreeSet::new();
    for needs in needs {
        if !needs.iter().any(|feature| blamed.contains(feature)) {
            blamed.extend(needs.first());
        }
    }
    blamed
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
            return write!(formatter, "all kernels are right ({} checks)", self.checks);
        }
        write!(formatter, "wrong: {}; ", self.failures.join(", "))?;
        if self.is_usable() {
            write!(formatter, "going on without {}", self.demoted.join(" and "))
        } else {
            write!(formatter, "this device cannot be used")
        }
    }
}
