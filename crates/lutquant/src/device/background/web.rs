//! A page has one thread. The browser compiles on its own, and its event loop runs wgpu's callbacks.

use futures_util::FutureExt;

use crate::Context;
use crate::device::completion::Watched;
use crate::error::Result;

pub(crate) type BoxFuture<'a, T> = futures_util::future::LocalBoxFuture<'a, T>;
pub(crate) type Task<T> = BoxFuture<'static, Result<T>>;

impl Context {
    pub(crate) fn in_background<T, F: Future<Output = Result<T>> + 'static>(
        &self,
        work: impl FnOnce(Context) -> F,
    ) -> Task<T> {
        work(self.clone()).boxed_local()
    }

    pub(crate) fn keep_polling_for(&self, _: Watched) -> Result<()> {
        Ok(())
    }

    pub(crate) fn poll_device(&self) {}
}

pub(crate) fn for_each_in_parallel<T>(items: Vec<T>, work: impl Fn(T)) {
    items.into_iter().for_each(work);
}
