//! All that differs between the versions of wgpu that this source is built on. lutquant-wgpu30 sets `wgpu_30`.

/// Whether WGSL's `bitcast` can turn a word into two f16 numbers.
pub(crate) const BITCASTS_HALVES: bool = !cfg!(wgpu_30);
