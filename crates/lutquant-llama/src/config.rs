use lutquant::files;

use crate::blueprint::Blueprint;
use crate::file::Header;

/// The sizes of a model.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// The most tokens that the model was trained to look back on.
    pub context: usize,
    /// The number of different tokens.
    pub vocabulary: usize,
}

impl Config {
    /// Refuses what [`ModelFile`](crate::ModelFile) does.
    pub fn of(file: &files::Model) -> anyhow::Result<Self> {
        Ok(Self::of_blueprint(&Blueprint::read(Header::Mapped(file))?))
    }

    pub(crate) fn of_blueprint(blueprint: &Blueprint) -> Self {
        Self { context: blueprint.context, vocabulary: blueprint.vocabulary }
    }
}
