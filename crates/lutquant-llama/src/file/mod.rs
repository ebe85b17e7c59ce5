//! A model's file, wherever its bytes come from.

mod header;
mod source;
mod store;

use std::fmt;
use std::sync::Arc;

pub use header::Header;
pub use source::Source;
pub use store::Store;

use crate::Config;
use crate::blueprint::Blueprint;
use crate::error::Result;

/// A GGUF model whose header has been read and found runnable. It is cheap to clone.
#[derive(Clone)]
pub struct ModelFile {
    pub(crate) store: Store<'static>,
    pub(crate) blueprint: Arc<Blueprint>,
}

impl ModelFile {
    /// Opens a file, or any shard of a model. Its weights are read when the model is loaded.
    #[cfg(not(target_family = "wasm"))]
    pub async fn open(path: impl AsRef<std::path::Path>) -> Result<Self> {
        let path = path.as_ref().to_owned();
        let open = || Self::of(Store::Mapped(lutquant::files::Model::open(path)?.into()));
        crate::tasks::in_background(open).await
    }

    /// Opens one file, or all shards of a model in any order.
    pub async fn from_sources(sources: Vec<impl Source>) -> Result<Self> {
        let store = Store::of_sources(sources).await?;
        crate::tasks::in_background(|| Self::of(store)).await
    }

    /// The model's sizes.
    pub fn config(&self) -> Config {
        Config::of_blueprint(&self.blueprint)
    }

    fn of(store: Store<'static>) -> Result<Self> {
        Ok(Self { blueprint: Blueprint::read(store.header())?.into(), store })
    }
}

impl fmt::Debug for ModelFile {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("ModelFile").field("config", &self.config()).finish_non_exhaustive()
    }
}
