use futures_util::future::try_join;
use lutquant::wgpu::Buffer;

use super::projection::Projections;
use super::{Block, Loaded, Memory, loaded};
use crate::attention::{Buffers, Geometry, Op, Pairs, Rotary, Shape};
use crate::blueprint::{Reader, Vector};
use crate::error::{Result, malformed};
use crate::load::{Loader, Sizes};
use crate::tasks::{BoxFuture, in_background};

const MAX_HEADS: usize = 4096;

/// Grouped-query attention.
pub struct Attention {
    shape: Shape,
    rotary: Rotary,
    projections: Projections,
    /// Of the queries, and of the keys.
    gains: [Option<Vector>; 2],
    sinks: Option<Vector>,
}

impl Attention {
    pub fn read(layer: &Reader<'_>, rotary: &Rotary) -> Result<Self> {
        Self::new(layer, rotary, false)
    }

    /// Each head's query is followed by gates, whose sigmoids multiply the head's result.
    pub fn gated(layer: &Reader<'_>, rotary: &Rotary) -> Result<Self> {
        Self::new(layer, rotary, true)
    }

    pub fn with_head_norms(self, layer: &Reader<'_>) -> Result<Self> {
        let gains = |name: &str| layer.vector(name, &[self.shape.head_size]).map(Some);
        let gains = [gains("attn_q_norm.weight")?, gains("attn_k_norm.weight")?];
        Ok(Self { shape: Shape { norm_epsilon: Some(layer.epsilon), ..self.shape }, gains, ..self })
    }

    /// A sink is a score that belongs to no position, so that a head may attend to nothing.
    pub fn with_sinks(self, layer: &Reader<'_>) -> Result<Self> {
        let sinks = Some(layer.vector("attn_sinks.weight", &[self.shape.heads])?);
        Ok(Self { shape: Shape { has_sinks: true, ..self.shape }, sinks, ..self })
    }

    pub fn with_window(self, window: Option<usize>) -> Self {
        Self { shape: Shape { window, ..self.shape }, ..self }
    }

    /// In place of one over the root of the head size.
    pub fn with_scale(self, scale: Option<f32>) -> Self {
        Self { shape: Shape { scale: scale.unwrap_or(self.shape.scale), ..self.shape }, ..self }
    }

    fn new(layer: &Reader<'_>, rotary: &Rotary, has_gates: bool) -> Result<Self> {
        const KV_HEADS: &str = "attention.head_count_kv";
        let (heads, head_size) = (layer.size_up_to("attention.head_count", MAX_HEADS)?, rotary.head_size);
        let shape = Shape {
            heads,
            kv_heads: if layer.value(KV_HEADS).is_some() { layer.divisor(KV_HEADS, heads, "heads")? } else { heads },
            head_size,
            halves: if rotary.layout == Pairs::Halves { rotary.pairs } else { 0 },
            scale: (head_size as f32).sqrt().recip(),
            window: None,
            norm_epsilon: None,
            has_sinks: false,
            has_gates,
        };
        let ([q, k, v], width) = (shape.qkv_lengths(), layer.width);
        let inputs = if layer.has("attn_qkv.weight") {
            vec![layer.matrix("attn_qkv", &[q + k + v, width])?]
        } else {
            let matrix = |(name, rows): (&str, usize)| layer.matrix(name, &[rows, width]);
            [("attn_q", q), ("attn_k", k), ("attn_v", v)].map(matrix).into_iter().collect::<Result<_>>()?
        };
        let (norm, output) = (layer.norm("attn_norm")?, layer.matrix("attn_output", &[width, heads * head_size])?);
        let projections = Projections { norm, inputs, output };
        Ok(Self { shape, rotary: rotary.clone(), projections, gains: [None, None], sinks: None })
    }

    async fn rotations(&self, loader: &Loader<'_>) -> Result<Buffer> {
        let divisors = loader.optional_vector(self.rotary.divisors.as_ref()).await?;
        if divisors.contains(&0.0) {
            return Err(malformed("tensor rope_freqs.weight holds a divisor of 0"));
        }
        let (rotary, context) = (self.rotary.clone(), loader.sizes.context);
        loader.resources.filled(&in_background(move || rotary.table(context, &divisors)).await).await
    }

    async fn prepare(&self, loader: &Loader<'_>, pages: Vec<Buffer>) -> Result<Op> {
        let [query_gains, key_gains] = &self.gains;
        let constants = self.shape.constants(
            &loader.optional_vector(query_gains.as_ref()).await?,
            &loader.optional_vector(key_gains.as_ref()).await?,
            &loader.optional_vector(self.sinks.as_ref()).await?,
        );
        let buffers = Buffers {
            batch: loader.ports.batch.clone(),
            constants: loader.resources.filled(&constants).await?,
            rotations: loader.resources.shared("rotations", 0, self.rotations(loader)).await?,
            qkv: self.projections.projected(loader).await?,
            pages,
            attended: self.projections.mixed(loader).await?,
        };
        Op::prepare(loader.resources, self.shape, loader.sizes, buffers).await
    }
}

impl Block for Attention {
    fn memory(&self, sizes: Sizes) -> Memory {
        let geometry = Geometry::new(&self.shape, sizes);
        Memory { bytes: vec![geometry.page_bytes; 2 * geometry.pages], is_overwritten: geometry.is_ring }
    }

    fn fits(&self, sizes: Sizes) -> bool {
        let geometry = Geometry::new(&self.shape, sizes);
        geometry.fits(&self.shape, sizes.binding_bytes) && self.rotary.table_bytes(sizes.context) <= sizes.binding_bytes
    }

    fn load<'a>(&'a self, loader: &'a Loader<'_>, pages: Vec<Buffer>) -> BoxFuture<'a, Result<Loaded>> {
        Box::pin(async move {
            let (projector, attention) = try_join(self.projections.load(loader), self.prepare(loader, pages)).await?;
            loaded(move |pass| {
                pass.push("qkv", projector.bind_inputs(pass)?);
                pass.push("attention", attention.bind(pass.gpu, pass.count));
                pass.push("attention_output", projector.bind_output(pass)?);
                Ok(())
            })
        })
    }
}
