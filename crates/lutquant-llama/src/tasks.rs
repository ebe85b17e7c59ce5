//! What keeps futures short, and `Send` wherever wgpu's types are.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_lock::OnceCell;
use futures_util::future::OptionFuture;
#[cfg(not(target_family = "wasm"))]
pub use futures_util::{future::BoxFuture, stream::BoxStream};
#[cfg(target_family = "wasm")]
pub use futures_util::{future::LocalBoxFuture as BoxFuture, stream::LocalBoxStream as BoxStream};
use lutquant::wgpu::WasmNotSend;
use web_time::Instant;

/// Runs `work` on another thread. A page has none, so there it runs in place.
pub async fn in_background<T: WasmNotSend + 'static>(work: impl FnOnce() -> T + WasmNotSend + 'static) -> T {
    #[cfg(not(target_family = "wasm"))]
    return blocking::unblock(work).await;
    #[cfg(target_family = "wasm")]
    return work();
}

/// The result of `work`, if there is any.
pub async fn only_with<T, E>(work: Option<impl Future<Output = Result<T, E>>>) -> Result<Option<T>, E> {
    OptionFuture::from(work).await.transpose()
}

/// Cuts work that no other thread can take over into slices that a frame can spare.
pub struct Pace(Instant);

impl Pace {
    pub fn start() -> Self {
        Self(Instant::now())
    }

    pub async fn keep(&mut self) {
        if self.0.elapsed() > Duration::from_millis(1) {
            futures_lite::future::yield_now().await;
            *self = Self::start();
        }
    }
}

/// Values that are made once, however many tasks ask for them at a time.
pub struct Memo<Key, Value>(Mutex<HashMap<Key, Arc<OnceCell<Value>>>>);

impl<Key: Eq + Hash, Value: Clone> Memo<Key, Value> {
    pub fn new() -> Self {
        Self(Mutex::default())
    }

    pub async fn get(&self, key: Key, make: impl Future<Output = Value>) -> Value {
        let cell = lock(&self.0).entry(key).or_default().clone();
        cell.get_or_init(|| make).await.clone()
    }
}

/// What our locks guard is whole between any two statements, so a panic elsewhere does not spoil it.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
