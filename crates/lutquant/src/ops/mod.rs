//! The ops, and the frame that they share.
//!
//! An op describes its work as a [`Problem`], and each way to do that work as a [`KernelKind`]. From those two, the
//! frame compiles with fallback, fills buckets, runs the self-test, lists the catalogue and tunes. How a call is cut
//! into dispatches is the op's own affair.

#[cfg(feature = "test-hooks")]
#[doc(hidden)]
pub mod catalogue;
#[cfg(test)]
mod choices;
mod compile;
pub(crate) mod conv;
pub(crate) mod delta_net;
#[cfg(feature = "fp4")]
pub(crate) mod e2m1;
mod join;
pub(crate) mod matmul;
pub(crate) mod norm;
pub(crate) mod router;
pub(crate) mod rows;
pub(crate) mod scan;
pub(crate) mod self_test;
pub(crate) mod sequences;

use std::fmt;

pub(crate) use compile::{Buckets, Compiled, kernels_for};
use lutquant_shaders::Shader;
use wgpu::{WasmNotSend, WasmNotSendSync};

use crate::device::{DeviceTraits, Feature};
use crate::error::Result;
use crate::{Context, Error, Format, Precision};

/// Every op.
const OPS: &[Op] = &[
    Op::of::<matmul::MatmulProblem>(),
    Op::of::<rows::RowsProblem>(),
    #[cfg(feature = "fp4")]
    Op::of::<e2m1::E2m1Problem>(),
    Op::of::<scan::ScanProblem>(),
    Op::of::<conv::ConvProblem>(),
    Op::of::<delta_net::DeltaNetProblem>(),
    Op::of::<norm::NormProblem>(),
    Op::of::<router::RouterProblem>(),
    Op::of::<join::JoinProblem>(),
];

/// All that choosing and compiling a kernel needs to know about a use of an op.
pub(crate) trait Problem: Copy + fmt::Debug + WasmNotSendSync + 'static {
    /// Any of the op's kinds of kernel, with its geometry.
    type Kernel: Copy + Eq + fmt::Debug + WasmNotSendSync;

    fn kind(kernel: &Self::Kernel) -> &dyn KernelKind<Self>;

    /// One kernel of each kind that could serve on the device. The first is the baseline, which needs no feature.
    fn kernels(&self, device: &DeviceTraits) -> Vec<Self::Kernel>;

    /// The kernel that runs, unless a profile or the caller says otherwise.
    fn best(&self, device: &DeviceTraits) -> Self::Kernel {
        self.baseline(device)
    }

    /// The kernel that the context's profile holds for this problem.
    fn tuned(&self, _: &Context) -> Option<Self::Kernel> {
        None
    }

    fn precision(&self) -> Precision {
        Precision::Exact
    }

    /// What errors, the self-test and the catalogue call this problem.
    fn label(&self) -> String;

    /// Small problems that together reach all of the op's code for `formats`.
    fn samples(formats: &[Format]) -> Vec<Self>;

    /// Runs `kernel` on one of the samples, and compares its result with the CPU reference's.
    fn is_right(self, context: &Context, kernel: Self::Kernel) -> impl Future<Output = Result<bool>> + WasmNotSend;

    /// Usual, odd and extreme problems, whose shaders are put through other compilers. They may vary with `seed`.
    #[cfg(feature = "test-hooks")]
    fn catalogue(seed: usize) -> Vec<Self>;

    /// Whether models have such sizes. Others may spill registers.
    #[cfg(feature = "test-hooks")]
    fn is_common(&self) -> bool {
        true
    }

    fn baseline(&self, device: &DeviceTraits) -> Self::Kernel {
        self.kernels(device)[0]
    }

    /// Whether `kernel` can solve the problem on the device.
    fn fits(&self, kernel: Self::Kernel, device: &DeviceTraits) -> bool {
        let kind = Self::kind(&kernel);
        kind.needs().iter().all(|&feature| device.has(feature))
            && (!kind.rounds() || self.precision() == Precision::Fast)
            && kind.suits(self, device)
            && kind.threads() <= device.max_threads
            && kind.workgroup_bytes(self) <= device.workgroup_bytes
    }

    fn ensure_fits(&self, kernel: Self::Kernel, device: &DeviceTraits) -> Result<()> {
        let (kind, label, precision) = (Self::kind(&kernel), self.label(), self.precision());
        let reason = format!("the kernel {kind} on this device, for {label} at {precision:?}");
        if self.fits(kernel, device) { Ok(()) } else { Err(Error::Unsupported { reason }) }
    }
}

/// One kind of kernel, in some geometry. It prints as its name and that geometry, such as `int8:1.4.16.1.8`.
pub(crate) trait KernelKind<P: Problem> {
    fn name(&self) -> &'static str;

    fn geometry(&self) -> Vec<u32> {
        vec![self.threads()]
    }

    /// If the kernel is wrong and no simpler one explains why, the self-test takes the first of these away.
    fn needs(&self) -> &'static [Feature] {
        &[]
    }

    /// Whether it rounds operands, which only [`Precision::Fast`] allows.
    fn rounds(&self) -> bool {
        false
    }

    /// Any further condition on the geometry, the problem or the device.
    fn suits(&self, _: &P, _: &DeviceTraits) -> bool {
        true
    }

    fn threads(&self) -> u32;

    /// At least the workgroup memory that it takes.
    fn workgroup_bytes(&self, problem: &P) -> u32;

    /// Its own shader, and then those of the passes that prepare its operands.
    fn shaders(&self, problem: &P) -> Vec<Shader>;

    /// The kernels that differ from it a little, for the tuner to try. They need not fit.
    fn neighbours(&self) -> Vec<P::Kernel> {
        Vec::new()
    }
}

impl<P: Problem> fmt::Display for dyn KernelKind<P> + '_ {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let numbers: Vec<String> = self.geometry().iter().map(u32::to_string).collect();
        formatter.pad(&format!("{}:{}", self.name(), numbers.join(".")))
    }
}

/// An op with its types erased.
struct Op {
    test: for<'a> fn(&'a Context, &[Format]) -> Vec<self_test::Check<'a>>,
    #[cfg(feature = "test-hooks")]
    catalogue: fn(catalogue::DeviceClass) -> Vec<catalogue::Entry>,
    #[cfg(feature = "test-hooks")]
    defaults: fn(&Context) -> Vec<catalogue::Compiling<'_>>,
}

impl Op {
    const fn of<P: Problem>() -> Self {
        Self {
            test: self_test::checks_of::<P>,
            #[cfg(feature = "test-hooks")]
            catalogue: catalogue::entries_of::<P>,
            #[cfg(feature = "test-hooks")]
            defaults: catalogue::defaults_of::<P>,
        }
    }
}
