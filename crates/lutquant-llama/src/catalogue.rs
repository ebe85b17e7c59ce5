//! This crate's own shaders, for tests of other compilers.

use lutquant::Precision;
use lutquant_shaders::Shader;

use crate::attention::{Geometry, Shaders, Shape};
use crate::load::Sizes;
use crate::sampler;

const PLAIN: Shape = Shape {
    heads: 32,
    kv_heads: 8,
    head_size: 128,
    halves: 0,
    scale: 0.1,
    window: None,
    norm_epsilon: None,
    has_sinks: false,
    has_gates: false,
};
const GATED: Shape = Shape { head_size: 256, halves: 32, norm_epsilon: Some(1e-6), has_gates: true, ..PLAIN };
const WINDOWED: Shape = Shape { head_size: 64, halves: 32, window: Some(128), has_sinks: true, ..PLAIN };

/// Each kernel that needs no feature, with each of its options, for a device with `workgroup_bytes`.
pub fn shaders(workgroup_bytes: usize) -> Vec<Shader> {
    let mut all = sampler::KERNELS.map(|kernel| sampler::shader(kernel, 150_000)).to_vec();
    for (shape, precision) in [(GATED, Precision::Fast), (WINDOWED, Precision::Fast), (PLAIN, Precision::Exact)] {
        let sizes = Sizes { context: 8192, batch: 512, outputs: 1, precision, binding_bytes: 1 << 27, mma: None };
        let of = Shaders { shape: &shape, geometry: Geometry::new(&shape, sizes), precision, workgroup_bytes };
        let kernels = [of.token(of.sharing_heads()), of.token(1), of.rotate_and_cache(), of.prompt(), of.merge()];
        all.extend(kernels.map(|kernel| kernel.shader));
    }
    all
}
