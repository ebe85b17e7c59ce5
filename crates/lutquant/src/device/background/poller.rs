//! Natively, wgpu runs its callbacks only when the device is polled. This does that while one of ours is due.
//!
//! It never waits inside wgpu, which would hold a lock that the app needs to present a frame or destroy a buffer.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use crate::device::completion::Watched;
use crate::device::lock;

/// Short work is over sooner than a thread can sleep and wake.
const BUSY_FOR: Duration = Duration::from_micros(200);
const LONGEST_SLEEP: Duration = Duration::from_millis(1);

/// Returns once the sender is dropped.
pub(super) fn run(device: &wgpu::Device, incoming: &Receiver<Watched>) {
    let (mut due, mut newest) = (Vec::<Watched>::new(), Instant::now());
    loop {
        let next = match newest.elapsed() {
            _ if due.is_empty() => incoming.recv().map_err(RecvTimeoutError::from),
            waited if waited < BUSY_FOR => incoming.recv_timeout(Duration::ZERO),
            // A wait grows by about a hundredth, which the tuner's timings can bear.
            waited => incoming.recv_timeout((waited / 64).min(LONGEST_SLEEP)),
        };
        match next {
            Ok(signal) => {
                due.push(signal);
                newest = Instant::now();
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
        if !poll(device) {
            due.drain(..).filter_map(|signal| signal.upgrade()).for_each(|slot| *lock(&slot) = None);
        }
        due.retain(|signal| signal.strong_count() > 0);
    }
}

/// Returns false if the driver has lost the device, which wgpu reports by a panic.
pub(super) fn poll(device: &wgpu::Device) -> bool {
    catch_unwind(AssertUnwindSafe(|| device.poll(wgpu::PollType::Poll))).is_ok_and(|status| status.is_ok())
}
