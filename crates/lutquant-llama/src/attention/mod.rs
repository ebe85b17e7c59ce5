//! Causal attention over a cache, from the projected queries, keys and values to the weighted sums.
//!
//! | Tokens | Dispatches for each page | Then, with more than one split |
//! |---|---|---|
//! | One | token.wgsl | merge.wgsl |
//! | Several | rotate_and_cache.wgsl, and prompt.wgsl or prompt_mma.wgsl | merge.wgsl |

mod call;
mod geometry;
mod rotary;
mod shaders;
#[cfg(test)]
mod tests;

pub use call::Call;
use futures_util::future::{try_join, try_join3};
pub use geometry::Geometry;
use lutquant::wgpu::Buffer;
pub use rotary::{Pairs, Rotary};
pub use shaders::{Mma, Shaders};

use self::shaders::Tiled;
use crate::error::{Error, Result};
use crate::gpu::{Kernel, Resources};
use crate::load::Sizes;
use crate::tasks::only_with;

/// Beyond this many splits, one token's heads share their reads of the cache. Before, they would leave the GPU idle.
const MOST_UNSHARED_SPLITS: usize = 4;

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub heads: usize,
    pub kv_heads: usize,
    pub head_size: usize,
    /// If the rotary pairs lie in two halves, the numbers in each, and otherwise 0.
    pub halves: usize,
    /// The factor on the scores.
    pub scale: f32,
    /// The positions that a token sees, with its own, unless it sees all.
    pub window: Option<usize>,
    /// If each head of the queries and keys is normed.
    pub norm_epsilon: Option<f32>,
    pub has_sinks: bool,
    /// Whether each head's query is followed by gates for its result.
    pub has_gates: bool,
}

pub struct Buffers {
    /// A [`Batch`](crate::gpu::Batch).
    pub batch: Buffer,
    /// See [`Shape::constants`].
    pub constants: Buffer,
    /// See [`Rotary::table`].
    pub rotations: Buffer,
    /// Each token's queries, keys and values. Attention overwrites the queries.
    pub qkv: Buffer,
    /// The keys and the values of each page in turn.
    pub pages: Vec<Buffer>,
    pub attended: Buffer,
}

/// One layer's attention, compiled.
pub struct Op {
    shape: Shape,
    geometry: Geometry,
    buffers: Buffers,
    partials: Buffer,
    token: Compiled,
    sharing_token: Option<Compiled>,
    /// The one that caches, and the one that attends.
    prompt: Option<(Compiled, Compiled)>,
    merge: Option<Compiled>,
}

struct Compiled {
    kernel: Kernel,
    /// Heads, or rows.
    per_workgroup: usize,
}

impl Shape {
    /// The numbers in a token's queries with their gates, in its keys, and in its values.
    pub fn qkv_lengths(&self) -> [usize; 3] {
        [self.heads * (1 + usize::from(self.has_gates)), self.kv_heads, self.kv_heads]
            .map(|heads| heads * self.head_size)
    }

    /// What layout.wgsl expects of the gains of queries and keys, and of the sinks. Each may be empty.
    pub fn constants(&self, query_gains: &[f32], key_gains: &[f32], sinks: &[f32]) -> Vec<f32> {
        let mut constants = [query_gains, key_gains].concat();
        constants.resize(2 * self.head_size, 1.0);
        constants.extend(sinks.iter().flat_map(|sink| [sink * std::f32::consts::LOG2_E; 4]));
        constants
    }

    fn qkv_length(&self) -> usize {
        self.qkv_lengths().iter().sum()
    }

    /// The query heads that share one head of keys and values.
    fn group(&self) -> usize {
        self.heads / self.kv_heads
    }
}

impl Op {
    /// Compiles only the kernels that `sizes` can call for.
    pub async fn prepare(resources: &Resources, shape: Shape, sizes: Sizes, buffers: Buffers) -> Result<Self> {
        let geometry = Geometry::new(&shape, sizes);
        let workgroup_bytes = resources.gpu.device().limits().max_compute_workgroup_storage_size as usize;
        let shaders = Shaders { shape: &shape, geometry, precision: sizes.precision, workgroup_bytes };
        let compile = |Tiled { shader, per_workgroup }| async move {
            Ok::<_, Error>(Compiled { kernel: resources.kernel(shader).await?, per_workgroup })
        };
        let attend_to_prompt = async {
            match only_with(sizes.mma.and_then(|mma| shaders.prompt_mma(mma)).map(compile)).await {
                Ok(Some(compiled)) => Ok(compiled),
                Ok(None) | Err(Error::Gpu { .. }) => compile(shaders.prompt()).await,
                Err(error) => Err(error),
            }
        };
        let sharing = shaders.sharing_heads();
        let is_shared = sharing > 1 && geometry.split_count(1, None) > MOST_UNSHARED_SPLITS;
        let ((token, sharing_token), prompt, merge) = try_join3(
            try_join(compile(shaders.token(1)), only_with(is_shared.then(|| compile(shaders.token(sharing))))),
            only_with((sizes.batch > 1).then(|| try_join(compile(shaders.rotate_and_cache()), attend_to_prompt))),
            only_with(geometry.needs_merging().then(|| compile(shaders.merge()))),
        )
        .await?;
        let partials = resources.scratch("partials", geometry.partial_bytes(&shape)).await?;
        Ok(Self { shape, geometry, buffers, partials, token, sharing_token, prompt, merge })
    }
}
