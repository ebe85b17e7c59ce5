//! Work on other cores natively, and in place in a browser.

pub(crate) use platform::{BoxFuture, for_each_in_parallel, in_background};

#[cfg(not(target_family = "wasm"))]
mod platform {
    use std::sync::LazyLock;

    use futures_util::FutureExt;
    use rayon::prelude::*;

    use crate::Error;
    use crate::error::Result;

    pub(crate) type BoxFuture<'a, T> = futures_util::future::BoxFuture<'a, T>;

    /// Not rayon's global pool, all of whose threads may be the app's, blocked on our futures.
    static POOL: LazyLock<Option<rayon::ThreadPool>> = LazyLock::new(|| {
        // A panic drops its job's sender, which the waiting future reports.
        rayon::ThreadPoolBuilder::new()
            .thread_name(|index| format!("lutquant {index}"))
            .panic_handler(drop)
            .build()
            .ok()
    });

    /// Starts `work` at once.
    pub(crate) fn in_background<T: Send + 'static, F: Future<Output = Result<T>>>(
        work: impl FnOnce() -> F + Send + 'static,
    ) -> BoxFuture<'static, Result<T>> {
        let (sender, receiver) = futures_channel::oneshot::channel();
        let job = move || _ = sender.send(pollster::block_on(work()));
        match &*POOL {
            Some(pool) => pool.spawn(job),
            None => job(),
        }
        let panicked =
            || Error::Device { action: "compiling a shader".into(), message: "the compiler panicked".into() };
        receiver.map(move |result| result.unwrap_or_else(|_| Err(panicked()))).boxed()
    }

    pub(crate) fn for_each_in_parallel<T: Send>(items: Vec<T>, work: impl Fn(T) + Send + Sync) {
        match &*POOL {
            Some(pool) => pool.install(|| items.into_par_iter().for_each(work)),
            None => items.into_iter().for_each(work),
        }
    }
}

#[cfg(target_family = "wasm")]
mod platform {
    use futures_util::FutureExt;

    pub(crate) type BoxFuture<'a, T> = futures_util::future::LocalBoxFuture<'a, T>;

    /// Starts `work` at once. The browser compiles on threads of its own.
    pub(crate) fn in_background<F: Future + 'static>(work: impl FnOnce() -> F) -> BoxFuture<'static, F::Output> {
        work().boxed_local()
    }

    pub(crate) fn for_each_in_parallel<T>(items: Vec<T>, work: impl Fn(T)) {
        items.into_iter().for_each(work);
    }
}
