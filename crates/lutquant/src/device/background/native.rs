//! A pool that compiles and repacks, and a thread that polls the device.

use std::sync::{Arc, Mutex, mpsc};
use std::thread::{self, JoinHandle};

use futures_channel::oneshot::{self, Canceled};
use futures_util::FutureExt;
use futures_util::future::Map;
use rayon::prelude::*;

use super::poller;
use crate::device::completion::Watched;
use crate::device::lock;
use crate::error::Result;
use crate::{Context, Error};

pub(crate) type BoxFuture<'a, T> = futures_util::future::BoxFuture<'a, T>;

/// Work that has been started.
pub(crate) type Task<T> = Map<oneshot::Receiver<Result<T>>, fn(Result<Result<T>, Canceled>) -> Result<T>>;

/// A context's threads. A failure to start them is reported at each use.
pub(crate) struct Background {
    /// Rayon's global pool may be all the app's, and blocked on our futures.
    pool: Result<(rayon::ThreadPool, Threads)>,
    poller: Result<(mpsc::Sender<Watched>, Threads)>,
}

/// Threads that end when the pool or sender before them is dropped, and are then joined. A process that exits while one of
/// them is still in the driver may crash.
#[derive(Default)]
struct Threads(Vec<JoinHandle<()>>);

impl Background {
    /// Starting the threads takes longer than a `poll` may, so it is not left to the first use.
    pub fn start(device: &wgpu::Device) -> Self {
        Self { pool: start_pool(), poller: start_poller(device.clone()) }
    }
}

impl Context {
    /// Queues `work` at once. It is skipped if the context is dropped before its turn.
    pub(crate) fn in_background<T: Send + 'static, F: Future<Output = Result<T>>>(
        &self,
        work: impl FnOnce(Context) -> F + Send + 'static,
    ) -> Task<T> {
        let ((sender, receiver), state) = (oneshot::channel(), Arc::downgrade(&self.0));
        match &self.0.background.pool {
            Err(error) => _ = sender.send(Err(error.clone())),
            Ok((pool, _)) => pool.spawn(move || {
                let result = state.upgrade().map(|state| pollster::block_on(work(Context(state))));
                _ = result.map(|result| sender.send(result));
            }),
        }
        receiver.map(or_panicked as fn(_) -> _)
    }

    /// Keeps the device polled until wgpu has called or dropped the callback that holds `signal`.
    pub(crate) fn keep_polling_for(&self, signal: Watched) -> Result<()> {
        let (watched, _) = self.0.background.poller.as_ref().map_err(Error::clone)?;
        watched.send(signal).map_err(|_| Error::DeviceLost)
    }

    /// Runs the callbacks of finished submissions and frees what only they still hold, without waiting.
    pub(crate) fn poll_device(&self) {
        if !self.0.loss.is_known() && !poller::poll(self.device()) {
            self.0.loss.note(true);
        }
    }
}

fn start_pool() -> Result<(rayon::ThreadPool, Threads)> {
    let mut threads = Threads::default();
    // A panic drops its job's sender, which the waiting future reports.
    let builder = rayon::ThreadPoolBuilder::new().num_threads(workers()).panic_handler(drop);
    let pool = builder.spawn_handler(|worker| threads.spawn("lutquant worker", || worker.run())).build();
    Ok((pool.map_err(|_| no_thread())?, threads))
}

/// With a compiler on every core, the system takes the app's own thread off its core for milliseconds at a time.
fn workers() -> usize {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    cores - cores / 4
}

fn start_poller(device: wgpu::Device) -> Result<(mpsc::Sender<Watched>, Threads)> {
    let ((sender, receiver), mut threads) = (mpsc::channel(), Threads::default());
    threads.spawn("lutquant poller", move || poller::run(&device, &receiver)).map_err(|_| no_thread())?;
    Ok((sender, threads))
}

fn no_thread() -> Error {
    Error::OutOfMemory { action: "starting a thread".into(), on_host: true }
}

fn or_panicked<T>(result: Result<Result<T>, Canceled>) -> Result<T> {
    let action = "compiling or repacking".into();
    result.unwrap_or(Err(Error::Device { action, message: "the thread panicked".into() }))
}

impl Threads {
    fn spawn(&mut self, name: &str, run: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
        thread::Builder::new().name(name.into()).spawn(run).map(|thread| self.0.push(thread))
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        // One of them may hold the last handle, after its future was dropped. The others end once it has.
        if self.0.iter().all(|thread| thread.thread().id() != thread::current().id()) {
            self.0.drain(..).for_each(|thread| _ = thread.join());
        }
    }
}

/// On the pool that this thread belongs to. The CPU reference has no context, so it gets threads for the one call.
pub(crate) fn for_each_in_parallel<T: Send>(items: Vec<T>, work: impl Fn(T) + Send + Sync) {
    const ITEMS_PER_THREAD: usize = 8;
    if rayon::current_thread_index().is_some() {
        return items.into_par_iter().for_each(work);
    }
    let threads = thread::available_parallelism().map_or(1, usize::from).min(items.len() / ITEMS_PER_THREAD);
    let items = Mutex::new(items.into_iter());
    let take_turns = || std::iter::from_fn(|| lock(&items).next()).for_each(&work);
    thread::scope(|scope| {
        (1..threads).for_each(|_| _ = thread::Builder::new().spawn_scoped(scope, take_turns));
        take_turns();
    });
}
