//! Cuts work on borrowed data, which no other thread can take over, into slices that a frame can spare.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Mutex;
use std::task::Poll;
use std::time::Duration;

use futures_util::future::join_all;
use web_time::Instant;

use super::lock;

/// The bytes that are copied between looks at the clock.
pub(crate) const STEP_BYTES: usize = 256 << 10;
const SLICE: Duration = Duration::from_millis(1);

/// The start of the current slice.
pub(crate) struct Pace(Instant);

impl Pace {
    pub fn start() -> Self {
        Self(Instant::now())
    }

    /// Hands control back to the executor, if the slice is used up.
    pub async fn keep(&mut self) {
        if self.is_used_up() {
            self.pause().await;
        }
    }

    pub async fn pause(&mut self) {
        yield_now().await;
        *self = Self::start();
    }

    fn is_used_up(&self) -> bool {
        self.0.elapsed() > SLICE
    }
}

pub(super) async fn yield_now() {
    let mut has_yielded = false;
    poll_fn(|task| if std::mem::replace(&mut has_yielded, true) { Poll::Ready(()) } else { come_back(task) }).await;
}

/// As `join_all`, but one `poll` serves only as many of the futures as fit a slice.
pub(crate) async fn join_in_slices<F: Future>(futures: impl IntoIterator<Item = F>) -> Vec<F::Output> {
    let pace = Mutex::new(Pace::start());
    let mut turns = Vec::new();
    for future in futures {
        turns.push(in_turn(future, &pace));
    }
    let mut all = pin!(join_all(turns));
    poll_fn(|task| {
        *lock(&pace) = Pace::start();
        all.as_mut().poll(task)
    })
    .await
}

async fn in_turn<F: Future>(future: F, pace: &Mutex<Pace>) -> F::Output {
    let mut future = pin!(future);
    poll_fn(|task| if lock(pace).is_used_up() { come_back(task) } else { future.as_mut().poll(task) }).await
}

fn come_back<T>(task: &mut std::task::Context<'_>) -> Poll<T> {
    task.waker().wake_by_ref();
    Poll::Pending
}
