//! The kernels of e2m1/convert.wgsl.

use std::fmt;

use lutquant_shaders::Shader;

use super::reference::convert_e2m1;
use crate::call::Arena;
use crate::device::DeviceTraits;
use crate::error::Result;
use crate::ops::{KernelKind, Problem};
use crate::reference::widen;
use crate::{Context, FloatType, Format};

/// The words of output that a thread makes.
const THREAD_WORDS: u32 = 8;

#[derive(Clone, Copy, Debug)]
pub(crate) struct E2m1Problem {
    pub output: FloatType,
}

/// One way to convert E2M1. [`E2m1Builder::kernels`](crate::E2m1Builder::kernels) lists those that suit a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct E2m1Kernel {
    uses_table: bool,
    threads: u32,
}

impl E2m1Kernel {
    /// `arithmetic`, or `table` for one in workgroup memory.
    pub fn name(&self) -> &'static str {
        if self.uses_table { "table" } else { "arithmetic" }
    }

    pub(super) fn output_bytes_per_workgroup(&self) -> u64 {
        4 * u64::from(self.threads * THREAD_WORDS)
    }
}

impl fmt::Display for E2m1Kernel {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl Problem for E2m1Problem {
    type Kernel = E2m1Kernel;

    fn kind(kernel: &E2m1Kernel) -> &dyn KernelKind<Self> {
        kernel
    }

    /// The baseline is also the best: on an H100 it runs at the speed of memory.
    fn kernels(&self, device: &DeviceTraits) -> Vec<E2m1Kernel> {
        let threads = 1 << device.max_threads.clamp(16, 256).ilog2();
        [false, true].map(|uses_table| E2m1Kernel { uses_table, threads }).into()
    }

    fn label(&self) -> String {
        "E2M1".into()
    }

    fn samples(_: &[Format]) -> Vec<Self> {
        vec![Self { output: FloatType::Bf16 }]
    }

    async fn is_right(self, context: &Context, kernel: E2m1Kernel) -> Result<bool> {
        let packed: Vec<u8> = (0..=u8::MAX).collect();
        let count = 2 * packed.len();
        let op = context.convert_e2m1().output_type(self.output).kernel(kernel).prepare().await?;
        let y = context.create_buffer(&vec![u8::MAX; count * self.output.size()]).await?;
        context.submit(&op.bind(&context.create_buffer(&packed).await?, &y, count)?).await?;
        let found = widen(&context.read(&y).await?, self.output).into_iter().map(f32::to_bits);
        Ok(found.eq(convert_e2m1(&packed, count)?.into_iter().map(f32::to_bits)))
    }

    #[cfg(feature = "test-hooks")]
    fn catalogue(_: usize) -> Vec<Self> {
        [FloatType::F32, FloatType::F16, FloatType::Bf16].map(|output| Self { output }).into()
    }
}

impl KernelKind<E2m1Problem> for E2m1Kernel {
    fn name(&self) -> &'static str {
        self.name()
    }

    fn threads(&self) -> u32 {
        self.threads
    }

    fn workgroup_bytes(&self, _: &E2m1Problem) -> u32 {
        4 * 16
    }

    fn shaders(&self, problem: &E2m1Problem) -> Vec<Shader> {
        let shader = Shader::new::<Arena>("e2m1/convert")
            .slot("method", "e2m1/methods")
            .param("THREADS", self.threads)
            .param("THREAD_WORDS", THREAD_WORDS)
            .param("OUTPUT", problem.output.in_wgsl())
            .param("USES_TABLE", self.uses_table);
        vec![shader]
    }
}
