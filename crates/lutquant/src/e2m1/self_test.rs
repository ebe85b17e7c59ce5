//! The conversion's part of the device's self-test.

use super::E2m1Kernel;
use crate::error::Result;
use crate::{Context, Error, FloatType, reference};

impl Context {
    /// The E2M1 kernels that do not compile here or convert some byte wrongly.
    pub(crate) async fn wrong_e2m1_kernels(&self) -> Result<Vec<E2m1Kernel>> {
        let mut wrong = Vec::new();
        for kernel in self.convert_e2m1().kernels() {
            match self.converts_every_byte(kernel).await {
                Ok(true) => {}
                Ok(false) | Err(Error::Device { .. }) => wrong.push(kernel),
                Err(error) => return Err(error),
            }
        }
        Ok(wrong)
    }

    async fn converts_every_byte(&self, kernel: E2m1Kernel) -> Result<bool> {
        let (packed, output): (Vec<u8>, _) = ((0..=u8::MAX).collect(), FloatType::Bf16);
        let count = 2 * packed.len();
        let op = self.convert_e2m1().output_type(output).kernel(kernel).prepare().await?;
        let y = self.create_buffer(&vec![u16::MAX; count]).await?;
        self.submit(&op.bind(&self.create_buffer(&packed).await?, &y, count)?).await?;
        let found = reference::widen(&self.read(&y).await?, output).into_iter().map(f32::to_bits);
        Ok(found.eq(reference::convert_e2m1(&packed, count)?.into_iter().map(f32::to_bits)))
    }
}
