//! Wild sizes, usages, offsets and strides: each call either works or is refused, and none panics.

use lutquant::wgpu::BufferUsages;
use lutquant::{Descriptor, Error, Format, Matrix, View, reference};
use lutquant_testkit::for_all;
use pollster::block_on;
use proptest::prelude::*;
use proptest::sample::select;

use crate::common::{Device, Wait, assert_works, buffer_with, upload_ones};

const BUFFER_BYTES: u64 = 4096;

fn sizes() -> impl Strategy<Value = usize> + Clone {
    let edges = (0..usize::BITS, 0..3usize).prop_map(|(bit, step)| (1usize << bit) - 1 + step);
    prop_oneof![6 => 0..5usize, 2 => select(&[31, 32, 33, 64, 256][..]), 2 => edges, 1 => Just(usize::MAX)]
}

/// Asserts that an error is one of ours. One from wgpu means that our checks let something through.
#[track_caller]
fn ours<T>(result: Result<T, Error>) -> Option<T> {
    if let Err(error) = &result {
        assert!(!matches!(error, Error::Device { .. } | Error::DeviceLost), "{error}");
    }
    result.ok()
}

#[derive(Clone, Copy, Debug)]
struct Place {
    /// The last buffer is no storage buffer.
    buffer: usize,
    offset: u64,
    size: u64,
    stride: Option<usize>,
}

impl Place {
    /// The bytes that such columns span, if they may lie here.
    fn span(&self, count: usize, length: usize) -> Option<std::ops::Range<u128>> {
        let stride = self.stride.unwrap_or(length);
        let numbers = if count == 0 { 0 } else { (count as u128 - 1) * stride as u128 + length as u128 };
        let fits = numbers <= u128::from(self.size / 4) && stride >= length;
        let start = u128::from(self.offset);
        (fits && self.buffer < 3 && self.offset.is_multiple_of(4)).then(|| start..start + 4 * numbers)
    }
}

fn places() -> impl Strategy<Value = Place> {
    let offsets = prop_oneof![8 => (0..400u64).prop_map(|words| 4 * words), 1 => 0..BUFFER_BYTES];
    let sizes_and_strides = (prop::option::weighted(0.2, 0..600u64), prop::option::weighted(0.4, sizes()));
    (prop_oneof![12 => 0..3usize, 1 => Just(3)], offsets, sizes_and_strides).prop_map(
        |(buffer, offset, (size, stride))| Place {
            buffer,
            offset,
            size: size.unwrap_or(u64::MAX).min(BUFFER_BYTES - offset),
            stride,
        },
    )
}

#[test]
fn binding_works_exactly_when_the_views_are_sound() {
    let gpu = Device::Tiny.shared();
    let weights = upload_ones(gpu, &[3, 32]);
    let matmul = gpu.matmul(&weights).tuned_for(&[1, usize::MAX]).prepare().wait();
    let experts = gpu.experts(&upload_ones(gpu, &[2, 3, 32]), 2).tuned_for(&[1, usize::MAX]).prepare().wait();
    let usages = [BufferUsages::STORAGE, BufferUsages::STORAGE, BufferUsages::STORAGE, BufferUsages::COPY_DST];
    let buffers = usages.map(|usage| buffer_with(gpu, BUFFER_BYTES, usage));
    let view = |place: Place| {
        let slice = buffers[place.buffer].slice(place.offset..place.offset + place.size);
        place.stride.map_or(slice.into(), |stride| View::strided(slice, stride))
    };
    // Each operand is a place, a count and a length. The output comes first.
    let is_sound = |operands: &[(Place, usize, usize)]| {
        let spans: Option<Vec<_>> = operands.iter().map(|(place, count, length)| place.span(*count, *length)).collect();
        spans.is_some_and(|spans| {
            let is_apart = |i: usize| spans[0].start.max(spans[i].start) >= spans[0].end.min(spans[i].end);
            (1..spans.len()).all(|i| operands[i].0.buffer != operands[0].0.buffer || is_apart(i))
        })
    };
    let accepted = std::cell::Cell::new(0);
    let batches = prop_oneof![Just([1, 1]), [sizes(), sizes()]];
    for_all(1000, (prop::array::uniform3(places()), sizes(), batches), |([x, ids, y], n, batches)| {
        let count = n.saturating_mul(batches[0]).saturating_mul(batches[1]);
        let plain = ours(matmul.bind_batched(view(x), view(y), n, batches));
        assert_eq!(plain.is_some(), is_sound(&[(y, count, 3), (x, count, 32)]));
        let mixture = ours(experts.bind(view(x), view(ids), view(y), n));
        assert_eq!(mixture.is_some(), is_sound(&[(y, n.saturating_mul(2), 3), (x, n, 32), (ids, n, 2)]));
        for call in plain.iter().chain(&mixture) {
            gpu.submit(call).wait();
            accepted.set(accepted.get() + call.dispatch_count().min(1));
        }
    });
    assert!(accepted.get() > 100, "only {} calls ran", accepted.get());
    assert_works(gpu);
}

#[test]
fn preparing_takes_any_counts() {
    let gpu = Device::Tiny.shared();
    let all = [[1, 3, 32], [2, 3, 32], [2, 0, 32], [2, 3, 0], [0, 3, 32]].map(|shape| upload_ones(gpu, &shape));
    let [x, ids, y] = [(); 3].map(|()| buffer_with(gpu, BUFFER_BYTES, BufferUsages::STORAGE));
    let counts = (prop::array::uniform4(sizes()), prop::collection::vec(sizes(), 0..3), any::<bool>());
    for_all(200, (select(all.to_vec()), counts), |(weights, ([most, per_part, slots, n], tuned, input_per_slot))| {
        let matmul = gpu.matmul(&weights).max_columns(most).tuned_for(&tuned).columns_per_part(per_part);
        assert!(!matmul.kernels().is_empty());
        ours(matmul.prepare().wait().bind(&x, &y, n));
        let experts = gpu.experts(&weights, slots).max_columns(most).tuned_for(&tuned).columns_per_part(per_part);
        assert!(!experts.kernels().is_empty());
        if let Some(op) = ours(block_on(experts.input_per_slot(input_per_slot).prepare())) {
            ours(op.bind(&x, &ids, &y, n));
        }
    });
    assert_works(gpu);
}

#[test]
fn shapes_of_any_size_are_described_or_refused() {
    let gpu = Device::Tiny.shared();
    let shapes = (select(Format::ALL), prop::collection::vec(sizes(), 0..6), prop::array::uniform4(sizes()));
    for_all(2000, shapes, |(format, shape, [a, b, c, d])| {
        let Some(descriptor) = ours(Descriptor::new(format, &shape)) else { return };
        let weights = shape.iter().fold(1u128, |count, &size| count * size as u128);
        let blocks = weights / format.block_weights() as u128;
        assert_eq!(u128::from(descriptor.size_in_bytes()), blocks * format.block_bytes() as u128);
        if descriptor.size_in_bytes() > 1 << 16 || descriptor.matrices() * descriptor.rows() > 1 << 12 {
            return;
        }
        let bytes = vec![0; descriptor.size_in_bytes() as usize];
        let matrix = Matrix::new(format, &shape, &bytes).unwrap();
        ours(block_on(gpu.upload(&matrix)));
        ours(Matrix::rows_of(&matrix, a..b));
        ours(Matrix::gate_and_up(&matrix, &matrix));
        ours(reference::dequantize(&matrix, a..b));
        ours(reference::experts(&matrix, &[], &[0, -1][..a.min(2)], b));
        // Empty rows would make any number of columns a valid request, for gigabytes of zeros.
        if descriptor.row_length() > 0 || descriptor.rows() == 0 {
            ours(reference::matmul_batched(&matrix, &[], b, [c, d]));
        }
    });
    assert_works(gpu);
}
