//! Keeps the GPU at its full clock while kernels are timed.
//!
//! A GPU slows down within seconds of light load, as while kernels compile, and its memory does not slow with it. That
//! would favour the kernels that compute least.

use std::time::Duration;

use web_time::Instant;

use crate::error::Result;

/// An H100 needs about 200 ms.
const LONGEST: Duration = Duration::from_millis(250);
const LASTS_FOR: Duration = Duration::from_secs(1);

pub(super) struct WarmUp {
    length: Duration,
    last_end: Option<Instant>,
}

impl WarmUp {
    /// A small budget gets shorter warm-ups.
    pub fn within(budget: Duration) -> Self {
        Self { length: LONGEST.min(budget / 40), last_end: None }
    }

    /// Keeps the GPU busy with `work`, unless that has just been done.
    pub async fn run<Work: Future<Output = Result<Duration>>>(&mut self, work: impl Fn() -> Work) -> Result<()> {
        if self.last_end.is_some_and(|end| end.elapsed() < LASTS_FOR) {
            return Ok(());
        }
        let start = Instant::now();
        while start.elapsed() < self.length {
            work().await?;
        }
        self.last_end = Some(Instant::now());
        Ok(())
    }
}
