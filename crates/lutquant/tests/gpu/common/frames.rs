//! An executor like an app's frame loop: it polls one step at a time, only once woken, and never polls the device.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::Duration;

pub struct Frames<F> {
    future: Pin<Box<F>>,
    waker: Waker,
    woken: Receiver<Thread>,
}

struct Alarm(SyncSender<Thread>);

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        _ = self.0.try_send(thread::current());
    }
}

impl<F: Future> Frames<F> {
    pub fn new(future: F) -> Self {
        let (alarm, woken) = sync_channel(1);
        let waker = Waker::from(Arc::new(Alarm(alarm)));
        waker.wake_by_ref();
        Self { future: Box::pin(future), waker, woken }
    }

    pub fn poll_when_woken(&mut self) -> Option<F::Output> {
        self.await_waking();
        self.poll()
    }

    /// Returns the thread that woke it.
    pub fn await_waking(&self) -> Thread {
        self.woken.recv_timeout(Duration::from_secs(300)).expect("the future was not woken")
    }

    pub fn poll(&mut self) -> Option<F::Output> {
        match self.future.as_mut().poll(&mut Context::from_waker(&self.waker)) {
            Poll::Ready(output) => Some(output),
            Poll::Pending => None,
        }
    }
}
