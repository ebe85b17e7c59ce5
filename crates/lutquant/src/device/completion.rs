//! Futures for wgpu's callbacks, which are woken whether or not the app polls the device.

use std::sync::{Arc, Mutex};

use futures_channel::oneshot;
use web_time::Instant;

use super::lock;
use crate::error::Result;
use crate::{Context, Error};

pub(super) type Slot = Mutex<Option<oneshot::Sender<Instant>>>;

/// What a callback holds. Dropping it unsent, or emptying it, says that the device is lost.
pub(crate) struct Signal(pub Arc<Slot>);

/// Work that the GPU has been given.
pub(crate) struct Completion(Result<oneshot::Receiver<Instant>>);

impl Context {
    /// The end of everything that has been submitted so far.
    pub(crate) fn submitted_work(&self) -> Completion {
        self.completion(|signal| self.queue().on_submitted_work_done(|| signal.send()))
    }

    pub(super) fn completion(&self, register: impl FnOnce(Signal)) -> Completion {
        let (sender, receiver) = oneshot::channel();
        let signal = Signal(Arc::new(Mutex::new(Some(sender))));
        let polled = self.poll_for(&signal);
        register(signal);
        Completion(polled.map(|()| receiver))
    }
}

impl Signal {
    pub fn send(self) {
        _ = lock(&self.0).take().map(|sender| sender.send(Instant::now()));
    }
}

impl Completion {
    /// When it ended. An app may poll this future a whole frame later.
    pub async fn end(self) -> Result<Instant> {
        self.0?.await.map_err(|_| Error::DeviceLost)
    }
}
