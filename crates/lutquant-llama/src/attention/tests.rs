//! Every attention kernel against its formula in f64. These tests fail where there is no adapter.

use lutquant::reference::nmse;
use lutquant::synthetic::Random;
use lutquant::{Context, DeviceRequest, Precision, wgpu};
use lutquant_testkit::shaders::{assert_fragments_are_aligned, assert_matches_host, parse, workgroup_bytes};
use pollster::block_on;

use super::*;
use crate::gpu::{Batch, uniform_buffer};

const PLAIN: Shape = Shape {
    heads: 4,
    kv_heads: 2,
    head_size: 32,
    halves: 0,
    scale: 0.4,
    window: None,
    norm_epsilon: None,
    has_sinks: false,
    has_gates: false,
};
/// As in Qwen3.5, with a group that does not divide among workgroups.
const GATED: Shape =
    Shape { heads: 7, kv_heads: 1, head_size: 48, halves: 16, norm_epsilon: Some(0.1), has_gates: true, ..PLAIN };
/// As in gpt-oss.
const WINDOWED: Shape = Shape { halves: 16, window: Some(12), has_sinks: true, ..PLAIN };

/// Batches end partway through tiles, and single tokens come both first and on either side of a split's end.
const SHORT: &[usize] = &[1, 1, 70, 1, 3, 70, 70, 38, 1, 1, 1, 5, 1];
const LONG: &[usize] = &[1, 150, 150, 150, 150, 150, 150, 122, 1, 1, 20, 1, 150, 2, 1];

#[derive(Clone, Copy)]
struct Case {
    shape: Shape,
    counts: &'static [usize],
    precision: Precision,
    /// The positions that a binding holds.
    page: usize,
    has_mma: bool,
    /// What the keys grow by, from the first position to the last.
    growth: f32,
}

const CASE: Case =
    Case { shape: PLAIN, counts: SHORT, precision: Precision::Exact, page: 1 << 16, has_mma: false, growth: 1.0 };
const ON_MMA: Case = Case { precision: Precision::Fast, has_mma: true, ..CASE };

#[test]
fn plain_attention_at_both_precisions() {
    check(CASE);
    check(Case { precision: Precision::Fast, ..CASE });
}

#[test]
fn the_smallest_and_the_largest_heads_fit_webgpus_limits() {
    for head_size in [8, 80, 256] {
        check(Case { shape: Shape { heads: 2, head_size, scale: 0.2, ..PLAIN }, counts: &[1, 70, 1, 3], ..CASE });
    }
}

#[test]
fn head_norms_gates_and_a_partial_rotation_behind_a_long_context() {
    check(Case { shape: GATED, counts: LONG, ..CASE });
}

#[test]
fn heads_share_the_cache_as_far_as_workgroup_memory_allows() {
    let shape = Shape { heads: 4, kv_heads: 1, head_size: 256, norm_epsilon: Some(0.1), ..PLAIN };
    let geometry = Geometry::new(&shape, sizes(Case { shape, ..CASE }, None));
    for (precision, kib, heads) in [(Precision::Exact, 16, 2), (Precision::Fast, 16, 2), (Precision::Fast, 26, 4)] {
        let shaders = Shaders { shape: &shape, geometry, precision, workgroup_bytes: kib << 10 };
        assert_eq!(shaders.sharing_heads(), heads);
        assert!(workgroup_bytes(&parse(&shaders.token(heads).shader).1) as usize <= kib << 10);
    }
}

#[test]
fn a_window_keeps_only_a_ring() {
    let geometry = check(Case { shape: WINDOWED, ..CASE });
    assert_eq!((geometry.is_ring, geometry.capacity), (true, (12 + 70 - 1usize).next_multiple_of(8)));
}

#[test]
fn a_ring_of_several_splits() {
    assert!(check(Case { shape: Shape { window: Some(300), ..WINDOWED }, counts: LONG, ..CASE }).is_ring);
}

#[test]
fn a_cache_beyond_one_binding_has_pages() {
    assert_eq!(check(Case { counts: LONG, page: 300, ..CASE }).pages, 5);
    assert_eq!(check(Case { shape: Shape { window: Some(100), ..WINDOWED }, page: 100, ..CASE }).pages, 3);
}

#[test]
fn cooperative_matrices_with_every_option() {
    check(Case { shape: GATED, page: 100, ..ON_MMA });
    check(Case { shape: WINDOWED, ..ON_MMA });
}

#[test]
fn cooperative_matrices_follow_scores_that_keep_rising() {
    check(Case { shape: Shape { head_size: 48, ..PLAIN }, growth: 20.0, ..ON_MMA });
}

#[test]
fn every_kernel_is_what_the_host_takes_it_for() {
    for (dim, width, head_size) in [(16, 32, 64), (16, 32, 128), (16, 32, 256), (16, 64, 80), (8, 32, 128)] {
        let shape = Shape { head_size, ..GATED };
        let geometry = Geometry::new(&shape, sizes(Case { shape, ..ON_MMA }, None));
        let shaders = Shaders { shape: &shape, geometry, precision: Precision::Fast, workgroup_bytes: 48 << 10 };
        let on_mma = shaders.prompt_mma(Mma { dim, width }).unwrap();
        assert_fragments_are_aligned(&parse(&on_mma.shader).1);
        for tiled in [shaders.token(4), shaders.rotate_and_cache(), shaders.prompt(), on_mma, shaders.merge()] {
            assert_matches_host(&tiled.shader);
        }
    }
}

fn sizes(Case { shape, counts, precision, page, .. }: Case, mma: Option<Mma>) -> Sizes {
    let binding_bytes =
        (page * shape.kv_heads * shape.head_size * if precision == Precision::Exact { 4 } else { 2 }) as u64;
    Sizes {
        context: counts.iter().sum(),
        batch: *counts.iter().max().unwrap(),
        outputs: 1,
        precision,
        binding_bytes,
        mma,
    }
}

fn open(has_mma: bool) -> (Context, Option<Mma>) {
    // SAFETY: the token admits cooperative matrices, and only the shapes that the adapter lists are used.
    let request = DeviceRequest::new().experimental_features(unsafe { wgpu::ExperimentalFeatures::enabled() });
    let gpu = block_on(request.webgpu_limits(!has_mma).open()).unwrap();
    let (info, dim) = (gpu.device().adapter_info(), gpu.cooperative_matrix_size());
    let width = info.subgroup_max_size as usize;
    let mma = dim.filter(|_| info.subgroup_min_size as usize == width).map(|dim| Mma { dim: dim as usize, width });
    if has_mma && mma.is_none() {
        // An older lavapipe, such as Debian 12's, lacks the feature.
        let has_feature = gpu.device().features().contains(wgpu::Features::EXPERIMENTAL_COOPERATIVE_MATRIX);
        assert!(
            !has_feature || info.device_type != wgpu::DeviceType::Cpu,
            "lavapipe's cooperative matrices should suit"
        );
        eprintln!("{} has no cooperative matrices that attention uses, so the plain kernel stands in.", info.name);
    }
    (gpu, mma)
}

struct Inputs {
    qkv: Vec<f32>,
    gains: [Vec<f32>; 2],
    sinks: Vec<f32>,
    rotary: Rotary,
}

fn check(case: Case) -> Geometry {
    let (Case { shape, counts, .. }, (gpu, mma)) = (case, open(case.has_mma));
    let (sizes, inputs) = (sizes(case, mma), Inputs::new(case));
    let (geometry, resources) = (Geometry::new(&shape, sizes), Resources::new(&gpu));
    let zeros = |numbers: usize| block_on(resources.zeros(4 * numbers as u64)).unwrap();
    let (length, result_length) = (shape.qkv_length(), shape.heads * shape.head_size);
    // Whatever an earlier text has left in the cache must not show.
    let stale = || block_on(resources.filled(&vec![u32::MAX; geometry.page_bytes as usize / 4])).unwrap();
    let buffers = Buffers {
        batch: uniform_buffer(&gpu, Batch::default()),
        constants: block_on(resources.filled(&shape.constants(&inputs.gains[0], &inputs.gains[1], &inputs.sinks)))
            .unwrap(),
        rotations: block_on(resources.filled(&inputs.rotary.table(sizes.context, &[]))).unwrap(),
        qkv: zeros(sizes.batch * length),
        pages: (0..2 * geometry.pages).map(|_| stale()).collect(),
        attended: zeros(sizes.batch * result_length),
    };
    let op = block_on(Op::prepare(&resources, shape, sizes, buffers)).unwrap();
    if let Some(Mma { dim, .. }) = mma {
        let shaders = Shaders { shape: &shape, geometry, precision: case.precision, workgroup_bytes: 32 << 10 };
        block_on(resources.kernel(shaders.prompt_mma(mma.unwrap()).unwrap().shader)).unwrap();
        assert_eq!(op.prompt.as_ref().unwrap().1.per_workgroup, 4 * dim);
    }

    let (expected, mut position) = (inputs.attend(&shape), 0);
    for (index, &count) in counts.iter().enumerate() {
        let end = position + count;
        let batch = Batch { position: position as u32, count: count as u32 };
        gpu.queue().write_buffer(&op.buffers.batch, 0, bytemuck::bytes_of(&batch));
        gpu.queue().write_buffer(
            &op.buffers.qkv,
            0,
            bytemuck::cast_slice(&inputs.qkv[position * length..end * length]),
        );
        let mut encoder = gpu.device().create_command_encoder(&Default::default());
        // A pass that is recorded by hand does not know where it ends.
        op.bind(&gpu, count)
            .record(&mut encoder.begin_compute_pass(&Default::default()), Some(end).filter(|_| index % 3 != 2));
        gpu.queue().submit([encoder.finish()]);
        let actual = block_on(gpu.read(op.buffers.attended.slice(..4 * (count * result_length) as u64))).unwrap();
        let error = nmse(&actual, &expected[position * result_length..end * result_length]);
        // f16 has 11 bits, and a score's error grows with the score.
        let bound = if case.precision == Precision::Exact { 1e-10 } else { 1e-6 * f64::from(case.growth) };
        assert!(error <= bound, "{count} tokens up to {end}: {error:e}");
        position = end;
    }
    geometry
}

impl Inputs {
    fn new(Case { shape, counts, growth, .. }: Case) -> Self {
        let (mut random, context, [q, k, _]) = (Random(1), counts.iter().sum::<usize>(), shape.qkv_lengths());
        let mut qkv = random.values(context * shape.qkv_length());
        for (position, token) in qkv.chunks_mut(shape.qkv_length()).enumerate() {
            token[q..q + k]
                .iter_mut()
                .for_each(|key| *key *= 2.0 + 2.0 * (growth - 1.0) * position as f32 / context as f32);
        }
        let mut around_one = |is_used: bool, count: usize| {
            random.values(if is_used { count } else { 0 }).into_iter().map(|draw| 1.0 + draw / 2.0).collect()
        };
        let (layout, pairs) =
            if shape.halves > 0 { (Pairs::Halves, shape.halves) } else { (Pairs::Adjacent, shape.head_size / 2 - 1) };
        let frequencies = (0..pairs).map(|pair| 0.7f64.powi(pair as i32)).collect();
        Self {
            qkv,
            gains: [(); 2].map(|()| around_one(shape.norm_epsilon.is_some(), shape.head_size)),
            sinks: around_one(shape.has_sinks, shape.heads),
            rotary: Rotary { head_size: shape.head_size, layout, pairs, frequencies, magnitude: 1.1, divisors: None },
        }
    }

    fn attend(&self, shape: &Shape) -> Vec<f32> {
        let (size, [q, k, _]) = (shape.head_size, shape.qkv_lengths());
        let tokens: Vec<&[f32]> = self.qkv.chunks(shape.qkv_length()).collect();
        let keys: Vec<Vec<Vec<f64>>> = (0..tokens.len())
            .map(|position| {
                tokens[position][q..q + k].chunks(size).map(|key| self.prepare(shape, key, 1, position)).collect()
            })
            .collect();
        let mut results = Vec::new();
        for (now, token) in tokens.iter().enumerate() {
            for (head, numbers) in token[..q].chunks(q / shape.heads).enumerate() {
                let (query, kv_head) = (self.prepare(shape, &numbers[..size], 0, now), head / shape.group());
                let mut total = self.sinks.get(head).map_or(0.0, |&sink| f64::from(sink).exp());
                let mut sums = vec![0.0; size];
                for position in (now + 1).saturating_sub(shape.window.unwrap_or(usize::MAX))..=now {
                    let score: f64 = query.iter().zip(&keys[position][kv_head]).map(|(a, b)| a * b).sum();
                    let weight = (score * f64::from(shape.scale)).exp();
                    total += weight;
                    let values = &tokens[position][q + k + kv_head * size..];
                    sums.iter_mut().zip(values).for_each(|(sum, &value)| *sum += weight * f64::from(value));
                }
                let gate = |at: usize| numbers.get(size + at).map_or(1.0, |&gate| 1.0 / (1.0 + f64::from(-gate).exp()));
                results.extend(sums.iter().enumerate().map(|(at, sum)| (sum / total * gate(at)) as f32));
            }
        }
        results
    }

    /// `gains` is 0 for a query and 1 for a key.
    fn prepare(&self, shape: &Shape, head: &[f32], gains: usize, position: usize) -> Vec<f64> {
        let mut head: Vec<f64> = head.iter().copied().map(f64::from).collect();
        if let Some(epsilon) = shape.norm_epsilon {
            let rms = (head.iter().map(|x| x * x).sum::<f64>() / head.len() as f64 + f64::from(epsilon)).sqrt();
            head.iter_mut().zip(&self.gains[gains]).for_each(|(x, &gain)| *x *= f64::from(gain) / rms);
        }
        for (pair, frequency) in self.rotary.frequencies.iter().enumerate() {
            let (first, second) = if shape.halves > 0 { (pair, pair + shape.halves) } else { (2 * pair, 2 * pair + 1) };
            let ((sin, cos), x, y) = ((position as f64 * frequency).sin_cos(), head[first], head[second]);
            (head[first], head[second]) =
                (self.rotary.magnitude * (x * cos - y * sin), self.rotary.magnitude * (x * sin + y * cos));
        }
        head
    }
}
