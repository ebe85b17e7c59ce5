//! Plain packed E2M1 to floats.

mod self_test;

use std::fmt;
use std::sync::Arc;

use lutquant_shaders::e2m1::{Convert, Method};

use crate::arena::Arena;
use crate::call::Step;
use crate::device::{DeviceTraits, Pipeline};
use crate::error::Result;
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
    output: FloatType,
    kernel: E2m1Kernel,
}

/// One way to convert E2M1. [`E2m1Builder::kernels`] lists those that suit a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct E2m1Kernel(Method);

#[derive(Debug)]
struct Prepared {
    context: Context,
    output: FloatType,
    kernel: Convert,
    pipeline: Pipeline,
    arena: Arena,
}

/// The first is the default: on an H100 it runs at the speed of memory. Neither needs an optional feature.
pub(crate) const METHODS: [Method; 2] = [Method::Arithmetic, Method::Table];

impl Context {
    /// Sets up a conversion of plain packed E2M1.
    pub fn convert_e2m1(&self) -> E2m1Builder {
        E2m1Builder { context: self.clone(), output: FloatType::F32, kernel: E2m1Kernel(METHODS[0]) }
    }
}

impl E2m1Builder {
    /// The type of the output: f32 by default.
    pub fn output_type(self, output: FloatType) -> Self {
        Self { output, ..self }
    }

    /// Uses `kernel` in place of the default.
    pub fn kernel(self, kernel: E2m1Kernel) -> Self {
        Self { kernel, ..self }
    }

    /// The kernels that suit this device. The first is the default.
    pub fn kernels(&self) -> Vec<E2m1Kernel> {
        METHODS.map(E2m1Kernel).into()
    }

    /// Compiles the op's kernel.
    #[cfg_attr(target_family = "wasm", allow(clippy::arc_with_non_send_sync, reason = "shared natively"))]
    pub async fn prepare(self) -> Result<ConvertE2m1> {
        let Self { context, output, kernel } = self;
        let kernel = kernel_for(kernel.0, output, &context.traits());
        let (pipeline, arena) = (context.pipeline(kernel.compose()).await?, Arena::new(&context).await?);
        Ok(ConvertE2m1(Arc::new(Prepared { context, output, kernel, pipeline, arena })))
    }
}

pub(crate) fn kernel_for(method: Method, output: FloatType, traits: &DeviceTraits) -> Convert {
    let threads = 1 << traits.max_threads.clamp(16, 256).ilog2();
    Convert { method, output: output.in_shaders(), threads, words: 8 }
}

impl ConvertE2m1 {
    /// Binds `packed`, which holds `count` elements, and `y`, which takes as many numbers. Strides play no part.
    ///
    /// Both ranges must reach to the end of the 4-byte word that their last element lies in. Whatever else that word
    /// of `y` holds is left alone.
    pub fn bind<'a>(&self, packed: impl Into<View<'a>>, y: impl Into<View<'a>>, count: usize) -> Result<Call> {
        let Prepared { context, output, kernel, pipeline, arena } = &*self.0;
        let (count, number_bytes) = (count as u64, output.size() as u64);
        let packed = packed.into().run("the packed E2M1", count.div_ceil(2))?;
        let y = y.into().run("y", count.saturating_mul(number_bytes))?;
        y.ensure_apart_from(&packed)?;

        let traits = Arena::traits(context, &packed, &y);
        let workgroup_bytes = 4 * u64::from(kernel.threads * kernel.words);
        let most_bytes = traits.reach().min(workgroup_bytes * u64::from(traits.max_workgroups));
        // Windows start at whole words of the input.
        let most = (most_bytes / number_bytes / 8).max(1) * 8;
        let step = |start: u64| {
            let end = count.min(start + most);
            let packed = packed.within_columns(start / 2..end.div_ceil(2));
            let y = y.within_columns(start * number_bytes..end * number_bytes);
            let pair = arena.pair(Some(&packed.bind(0..1, &traits)), &y.bind(0..1, &traits), y.column_bytes);
            let workgroups = [y.column_bytes.div_ceil(workgroup_bytes) as u32, 1, 1];
            vec![Step {
                pipeline,
                uniform: pair.uniform.into(),
                buffers: pair.bindings.into(),
                inputs: None,
                workgroups,
            }]
        };
        context.call((0..count).step_by(most as usize).map(step).collect())
    }

    /// The kernel that runs.
    pub fn kernel(&self) -> E2m1Kernel {
        E2m1Kernel(self.0.kernel.method)
    }
}

impl E2m1Kernel {
    /// `arithmetic`, or `table` for one in workgroup memory.
    pub fn name(&self) -> &'static str {
        match self.0 {
            Method::Arithmetic => "arithmetic",
            Method::Table => "table",
        }
    }
}

impl fmt::Display for E2m1Kernel {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}
