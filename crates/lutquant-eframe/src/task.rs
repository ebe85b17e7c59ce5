//! Polls a future on the thread that draws. On another thread, its submissions could collide with the resizing of the
//! window's surface.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::task::{Context, Wake, Waker};
use std::time::{Duration, Instant};

use eframe::egui;
use futures_util::FutureExt;

pub struct Task {
    future: Pin<Box<dyn Future<Output = ()>>>,
    waker: Waker,
    woken: Receiver<()>,
}

struct Alarm {
    egui: egui::Context,
    wake: SyncSender<()>,
}

impl Task {
    pub fn new(egui: &egui::Context, future: impl Future<Output = ()> + 'static) -> Self {
        let (wake, woken) = sync_channel(1);
        let waker = Waker::from(Arc::new(Alarm { egui: egui.clone(), wake }));
        waker.wake_by_ref();
        Self { future: Box::pin(future.fuse()), waker, woken }
    }

    /// Polls it whenever it is woken, for `budget`. A single poll in each frame would give about one token a frame.
    pub fn run_for(&mut self, budget: Duration) {
        let deadline = Instant::now() + budget;
        while self.woken.recv_timeout(deadline.saturating_duration_since(Instant::now())).is_ok() {
            _ = self.future.as_mut().poll(&mut Context::from_waker(&self.waker));
            if Instant::now() >= deadline {
                break;
            }
        }
    }
}

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        _ = self.wake.try_send(());
        self.egui.request_repaint();
    }
}
