//! Futures for wgpu's callbacks, which are woken whether or not the app polls the device.

use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use futures_channel::oneshot;
use web_time::Instant;

use super::lock;
use super::pace::yield_now;
use crate::error::Result;
use crate::{Context, Error};

/// A small read-back is over in this time. Handing it to the poller and back would make it a third slower.
const BRIEF: Duration = Duration::from_micros(100);

type Slot = Mutex<Option<oneshot::Sender<Instant>>>;
/// A signal, for as long as wgpu holds it. Emptying it says that the device is lost.
pub(crate) type Watched = Weak<Slot>;

/// What a callback holds. Dropping it unsent says that the device is lost.
pub(super) struct Signal(Arc<Slot>);

/// Work that the GPU has been given.
pub(crate) struct Completion {
    context: Context,
    end: oneshot::Receiver<Instant>,
    /// Until the poller has it.
    signal: Watched,
}

impl Context {
    /// The end of everything that has been submitted so far, which the poller watches for from now on.
    pub(crate) fn submitted_work(&self) -> Completion {
        let mut work = self.end_of_submissions();
        // An error recurs in `end`.
        _ = work.hand_over();
        work
    }

    pub(super) fn end_of_submissions(&self) -> Completion {
        self.completion(|signal| self.queue().on_submitted_work_done(|| signal.send()))
    }

    pub(super) fn completion(&self, register: impl FnOnce(Signal)) -> Completion {
        let (sender, end) = oneshot::channel();
        let slot = Arc::new(Mutex::new(Some(sender)));
        let signal = Arc::downgrade(&slot);
        register(Signal(slot));
        Completion { context: self.clone(), end, signal }
    }
}

impl Signal {
    pub fn send(self) {
        _ = lock(&self.0).take().map(|sender| sender.send(Instant::now()));
    }
}

impl Completion {
    /// When it ended. An app may poll this future a whole frame later.
    pub async fn end(mut self) -> Result<Instant> {
        let start = Instant::now();
        while cfg!(not(target_family = "wasm")) && self.is_ours() && start.elapsed() < BRIEF {
            yield_now().await;
            self.context.poll_device();
        }
        self.hand_over()?;
        (&mut self.end).await.map_err(|_| Error::DeviceLost)
    }

    fn is_ours(&self) -> bool {
        self.signal.strong_count() > 0
    }

    fn hand_over(&mut self) -> Result<()> {
        if self.is_ours() {
            self.context.keep_polling_for(self.signal.clone())?;
            self.signal = Watched::new();
        }
        Ok(())
    }
}

impl Drop for Completion {
    /// The work's memory is freed only by a poll after its end.
    fn drop(&mut self) {
        _ = self.hand_over();
    }
}
