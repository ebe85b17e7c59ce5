// Nothing writes them. But compilers put off a load from read-only storage until its use, even across a barrier,
// and these loads are meant to be in flight meanwhile.
@group(0) @binding(1) var<storage, read_write> weights: array<vec4<u32>>;
