//! Calls as an app makes them: kept, many to a pass, sharing inputs and buffers, and from several threads.

use lutquant::synthetic::Random;
use lutquant::{Context, FloatType, Format, Matmul, Matrix, View, Weights};

use crate::common::{Device, Wait, assert_near, assert_works, submit_pass, upload_ones};
use crate::harness::guarded::Columns;
use crate::harness::matmul::{Case, Expected, OperandType};

const K: usize = 96;

fn rising_columns(n: usize, length: usize, step: f32) -> Vec<f32> {
    (1..=n).flat_map(|column| vec![column as f32 * step; length]).collect()
}

#[test]
fn bindings_of_one_op_share_a_pass_and_can_be_recorded_again() {
    let gpu = Device::Full.shared();
    let op = gpu.matmul(&upload_ones(gpu, &[5, K])).accumulate(true).tuned_for(&[1, 8, 65]).prepare().wait();
    let bound = [(1, 1.0), (1, 2.0), (65, 3.0), (3, 4.0), (8, 5.0), (20, 6.0)].map(|(n, step)| {
        let x = Columns::input(&rising_columns(n, K, step), n, FloatType::F32).place(gpu).wait();
        let y = Columns::output(n, 5, FloatType::F32).holding(&vec![0.0; 5 * n]).place(gpu).wait();
        (op.bind(x.view(), y.view(), n).unwrap(), y, rising_columns(n, 5, 2.0 * step * K as f32))
    });
    for _ in 0..2 {
        submit_pass(gpu, |pass| bound.iter().for_each(|(call, ..)| call.record(pass)));
    }
    bound.iter().for_each(|(_, y, expected)| assert_near(&y.read().wait(), expected));
}

#[test]
fn one_output_feeds_the_next_op_of_the_pass() {
    let gpu = Device::Full.shared();
    let op = gpu.matmul(&upload_ones(gpu, &[K, K])).tuned_for(&[8]).prepare().wait();
    let arena = gpu.create_buffer(&[rising_columns(8, K, 1.0), vec![f32::NAN; 8 * K]].concat()).wait();
    let (first, second) = (arena.slice(..arena.size() / 2), arena.slice(arena.size() / 2..));
    let calls = [op.bind(first, second, 8).unwrap(), op.bind(second, first, 8).unwrap()];
    submit_pass(gpu, |pass| calls.iter().for_each(|call| call.record(pass)));
    assert_near(&gpu.read(first).wait(), &rising_columns(8, K, (K * K) as f32));
}

#[test]
fn other_work_and_a_growing_workspace_may_come_between_the_parts_of_a_call() {
    let gpu = Device::Full.open();
    let weights = upload_ones(&gpu, &[5, K]);
    let op = gpu.matmul(&weights).tuned_for(&[8]).columns_per_part(3).input_type(FloatType::F16).prepare().wait();
    let x = Columns::input(&rising_columns(8, K, 1.0), 8, FloatType::F16).place(&gpu).wait();
    let y = Columns::output(8, 5, FloatType::F32).place(&gpu).wait();
    let parts = op.bind(x.view(), y.view(), 8).unwrap().parts();
    assert_eq!(parts.len(), 3);
    for (part, n) in parts.iter().zip([100, 200, 400]) {
        // Recorded with one workspace, and submitted when there is another.
        let mut encoder = gpu.device().create_command_encoder(&Default::default());
        part.record(&mut encoder.begin_compute_pass(&Default::default()));
        let before = gpu.workspace_bytes();
        assert_near(&gpu.multiply(&weights, &vec![-1.0; n * K]).wait(), &vec![-(K as f32); 5 * n]);
        assert!(gpu.workspace_bytes() > before);
        gpu.queue().submit([encoder.finish()]);
    }
    assert_near(&y.read().wait(), &rising_columns(8, 5, K as f32));
}

#[test]
fn matmuls_that_share_x_fill_one_interleaved_output() {
    // F32 weights need their activations in another layout than the others do.
    let layers = [(Format::Iq4Nl, 21), (Format::Q4_0, 700), (Format::F32, 3)];
    let stride: usize = layers.iter().map(|layer| layer.1).sum();
    for (device, n) in [(Device::Full, 1), (Device::Full, 8), (Device::Tiny, 8), (Device::Tiny, 70)] {
        let (gpu, x) = (device.shared(), Random(1).values(n * K));
        let ops = layers.map(|(format, m)| {
            let blocks = Random(2).blocks(format, m * K, 0.01);
            let matrix = Matrix::new(format, &[m, K], &blocks).unwrap();
            let expected = Expected::matmul(&matrix, &x, n);
            (gpu.matmul(&gpu.upload(&matrix).wait()).tuned_for(&[n]).prepare().wait(), expected)
        });
        let (x, y) = (gpu.create_buffer(&x).wait(), gpu.create_buffer(&vec![f32::NAN; n * stride]).wait());
        let starts = [0, 21, 721];
        let outputs = [0, 1, 2].map(|i| (&ops[i].0, View::strided(y.slice(4 * starts[i] as u64..), stride)));
        gpu.submit(&Matmul::bind_shared(&x, &outputs, n).unwrap()).wait();
        let y: Vec<f32> = gpu.read(&y).wait();
        for (((op, expected), start), (format, m)) in ops.iter().zip(starts).zip(layers) {
            let own: Vec<f32> = y.chunks(stride).flat_map(|column| &column[start..start + m]).copied().collect();
            expected.assert_met_by(&own, OperandType::of(op.kernel(n)), format_args!("{format}, n = {n}, {device:?}"));
        }
    }
}

#[test]
fn shared_activations_are_converted_once() {
    let gpu = Device::Full.shared();
    let op = gpu.matmul(&upload_ones(gpu, &[5, K])).tuned_for(&[8]).input_type(FloatType::F16).prepare().wait();
    let [x, q, k, v] = [(); 4].map(|()| gpu.create_zeroed_buffer(8 * 4 * K as u64).wait());
    assert_eq!(op.bind(&x, &q, 8).unwrap().dispatch_count(), 2);
    assert_eq!(Matmul::bind_shared(&x, &[&q, &k, &v].map(|y| (&op, y.into())), 8).unwrap().dispatch_count(), 4);
}

#[test]
fn empty_shapes_work() {
    let gpu = Device::Full.shared();
    for n in [0, 1, 65] {
        for shape in [&[0, K][..], &[5, 0], &[0, 0], &[0, 5, K], &[2, 0, 5, K], &[2, 0, K]] {
            Case::matmul(Format::Iq4Nl, shape, n).check(gpu).wait();
        }
        Case::experts(Format::Iq4Nl, &[2, 0, K], n, 2).check(gpu).wait();
        Case::experts(Format::Iq4Nl, &[2, 5, 0], n, 2).bias().check(gpu).wait();
        Case::experts(Format::Iq4Nl, &[2, 5, K], n, 0).check(gpu).wait();
        Case::experts(Format::Iq4Nl, &[2, 5, K], n, 0).input_per_slot(true).check(gpu).wait();
    }
    Case::matmul(Format::Iq4Nl, &[5, K], 0).check(gpu).wait();
    Case::matmul(Format::Iq4Nl, &[5, K], 1).batches([0, 3]).check(gpu).wait();
    Case::experts(Format::Iq4Nl, &[2, 5, K], 0, 2).check(gpu).wait();
    assert!(gpu.multiply(&upload_ones(gpu, &[5, K]), &[]).wait().is_empty());
    assert!(gpu.multiply(&upload_ones(gpu, &[0, K]), &[1.0; K]).wait().is_empty());
}

#[test]
fn an_empty_row_sums_to_zero_in_every_family() {
    for format in [Format::Iq1M, Format::Iq2Xs, Format::Iq3S, Format::Mxfp4, Format::Q6K, Format::F16] {
        let case = Case::matmul(format, &[3, 0], 1).giving([0.0; 3]);
        case.on(Device::Full.shared()).wait().check(lutquant::Precision::Fast, None).wait();
    }
}

#[test]
fn threads_share_a_context() {
    let gpu = Device::Full.open();
    std::thread::scope(|scope| {
        for thread in 0..4 {
            let gpu = &gpu;
            scope.spawn(move || {
                for (round, n) in [1, 8, 70, 1, 150, 8].into_iter().enumerate() {
                    let n = if n > 8 { n + 10 * thread } else { n };
                    let case = Case::matmul(Format::Iq4Nl, &[20 + thread, K], n).seed(round as u64);
                    case.in_arena(true).check(gpu).wait();
                    // One thread's error must not land in another's scope.
                    let buffer = gpu.create_buffer(&[0u32]).wait();
                    buffer.destroy();
                    gpu.read::<u32>(&buffer).refusal();
                }
            });
        }
    });
    assert_works(&gpu);
}

#[test]
fn handles_and_futures_cross_threads() {
    fn is_shareable<T: Send + Sync + 'static>() {}
    fn elsewhere<T: Send>(future: impl Future<Output = Result<T, lutquant::Error>> + Send) -> T {
        std::thread::scope(|scope| scope.spawn(|| future.wait()).join().unwrap())
    }
    is_shareable::<(Context, Weights, Matmul, lutquant::Experts, lutquant::Call, lutquant::Upload, lutquant::Error)>();

    let gpu = elsewhere(Context::request());
    let blocks = crate::common::constant_rows([1.0], 32);
    let matrix = Matrix::new(Format::Iq4Nl, &[1, 32], &blocks).unwrap();
    let weights = elsewhere(gpu.upload(&matrix));
    elsewhere(gpu.experts(&weights, 1).prepare());
    let op = elsewhere(lutquant::prepare_all([gpu.matmul(&weights).prepare()])).remove(0);
    let (x, y) = (elsewhere(gpu.create_buffer(&[1.0f32; 32])), elsewhere(gpu.create_zeroed_buffer(4)));
    elsewhere(gpu.submit(&op.bind(&x, &y, 1).unwrap()));
    assert_near(&elsewhere(gpu.read(&y)), &[32.0]);
    assert_near(&elsewhere(gpu.multiply(&weights, &[2.0; 32])), &[64.0]);
}
