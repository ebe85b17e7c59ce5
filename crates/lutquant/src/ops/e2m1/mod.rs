//! Plain packed E2M1 to floats.

mod kernel;
pub(crate) mod reference;

use std::sync::Arc;

pub use kernel::E2m1Kernel;
pub(crate) use kernel::E2m1Problem;

use crate::call::{InPlace, Plan};
use crate::error::Result;
use crate::ops::{Compiled, Problem};
use crate::{Call, Context, FloatType, View};

/// Converts a buffer of plain packed E2M1, the four-bit float of MXFP4 and NVFP4, to wider floats. It is cheap to clone.
///
/// Even elements take the low nibbles and odd elements the high ones. The conversion is exact, and code 8 is −0.
///
/// ```
/// # pollster::block_on(async {
/// let gpu = lutquant::Context::request().await?;
/// let (packed, y) = (gpu.create_buffer(&[0xF1u8, 0x03]).await?, gpu.create_zeroed_buffer(4 * 3).await?);
/// gpu.submit(&gpu.convert_e2m1().prepare().await?.bind(&packed, &y, 3)?).await?;
/// assert_eq!(gpu.read::<f32>(&y).await?, [0.5, -6.0, 1.5]);
/// # Ok::<(), lutquant::Error>(()) }).unwrap();
/// ```
#[derive(Clone, Debug)]
pub struct ConvertE2m1(Arc<Prepared>);

/// The options of a [`ConvertE2m1`].
#[derive(Clone, Debug)]
#[must_use]
pub struct E2m1Builder {
    context: Context,
    problem: E2m1Problem,
    kernel: Option<E2m1Kernel>,
}

#[derive(Debug)]
struct Prepared {
    context: Context,
    compiled: Compiled<E2m1Problem>,
    in_place: InPlace,
}

impl Context {
    /// Sets up a conversion of plain packed E2M1.
    pub fn convert_e2m1(&self) -> E2m1Builder {
        E2m1Builder { context: self.clone(), problem: E2m1Problem { output: FloatType::F32 }, kernel: None }
    }
}

impl E2m1Builder {
    /// The type of the output: f32 by default.
    pub fn output_type(self, output: FloatType) -> Self {
        Self { problem: E2m1Problem { output }, ..self }
    }

    /// Uses `kernel` in place of the default.
    pub fn kernel(self, kernel: E2m1Kernel) -> Self {
        Self { kernel: Some(kernel), ..self }
    }

    /// The kernels that suit this device. The first is the default.
    pub fn kernels(&self) -> Vec<E2m1Kernel> {
        self.problem.kernels(&self.context.traits())
    }

    /// Compiles the op's kernel.
    pub async fn prepare(self) -> Result<ConvertE2m1> {
        let Self { context, problem, kernel } = self;
        let (compiled, in_place) = (Compiled::new(&context, problem, kernel).await?, InPlace::new(&context).await?);
        Ok(ConvertE2m1(Arc::new(Prepared { context, compiled, in_place })))
    }
}

impl ConvertE2m1 {
    /// Binds `packed`, which holds `count` elements, and `y`, which takes as many numbers. Strides play no part.
    ///
    /// Both ranges must reach to the end of the 4-byte word that their last element lies in. Whatever else that word
    /// of `y` holds is left alone.
    pub fn bind<'a>(&self, packed: impl Into<View<'a>>, y: impl Into<View<'a>>, count: usize) -> Result<Call> {
        let Prepared { context, compiled, in_place } = &*self.0;
        let (count, number_bytes) = (count as u64, compiled.problem.output.size() as u64);
        let packed = packed.into().contiguous("the packed E2M1", count.div_ceil(2))?;
        let y = y.into().contiguous("y", count.saturating_mul(number_bytes))?;
        y.ensure_apart_from(&packed)?;

        let mut plan = Plan::new(context, Vec::new());
        let device = InPlace::limits(plan.device, &packed, &y);
        let per_workgroup = compiled.kernel.output_bytes_per_workgroup();
        let most_bytes = device.bindable_bytes().min(per_workgroup * u64::from(device.max_workgroups));
        // Windows start at whole words of the input.
        let most = (most_bytes / number_bytes / 8).max(1) * 8;
        for start in (0..count).step_by(most as usize) {
            let end = count.min(start + most);
            let packed = packed.within_columns(start / 2..end.div_ceil(2));
            let y = y.within_columns(start * number_bytes..end * number_bytes);
            let (args, buffers) = in_place.bind(Some(packed.bind_all(&device)), y.bind_all(&device), y.column_bytes);
            plan.start_part();
            plan.dispatch(&compiled.program, args, buffers, [y.column_bytes.div_ceil(per_workgroup) as u32, 1, 1]);
        }
        plan.finish()
    }

    /// The kernel that runs.
    pub fn kernel(&self) -> E2m1Kernel {
        self.0.compiled.kernel
    }
}
