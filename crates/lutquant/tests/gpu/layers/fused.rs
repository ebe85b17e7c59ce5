//! What is fused into matmuls, in the cases that options.rs does not draw.

use lutquant::synthetic::Random;
use lutquant::{Context, Format, Gate, Kernel, Matmul, Matrix, NormShape, Precision, View, reference};
use lutquant_testkit::for_all;
use proptest::prelude::*;

use crate::common::{Device, Wait, assert_close, open_with, sample};
use crate::harness::join;
use crate::harness::matmul::Case;

const FORMAT: Format = Format::Iq4Nl;
const K: usize = 96;

#[test]
fn the_references_give_what_the_formulas_do() {
    let gelu = |g: f32| g / 2.0 * (1.0 + ((2.0 / std::f32::consts::PI).sqrt() * (g + 0.044715 * g.powi(3))).tanh());
    let gated = |gate| reference::gate(gate, &[1.0, -0.5], &[2.0, 3.0, 8.0, 1.0]).unwrap();
    let of = |first: f32, second: f32| [2.0 * first, 3.0 * first, 8.0 * second, second];
    assert_close(&gated(Gate::GeGlu), &of(gelu(1.0), gelu(-0.5)), 1e-6, "GeGLU");
    assert_close(&gated(Gate::Sigmoid), &of(0.731_058_6, 0.377_540_68), 1e-6, "sigmoid");
    assert_close(&gated(Gate::SwiGlu), &of(0.731_058_6, -0.188_770_34), 1e-6, "SwiGLU");
    assert_close(&reference::gate(Gate::SwiGluGptOss, &[9.0], &[-9.0]).unwrap(), &[-41.999_72], 1e-6, "gpt-oss");
    let sums = reference::sum_slots(&[1.0, 2.0, 10.0, 20.0, 3.0, 4.0, 30.0, 40.0], &[1.0, 0.5, -1.0, 2.0], 2).unwrap();
    assert_eq!(sums, [6.0, 12.0, 57.0, 76.0]);
}

/// Longer than what a workgroup holds, in every pass and in the kernels that apply the norm themselves.
#[test]
fn a_norm_spans_a_long_column() {
    for n in [1, 9] {
        Case::matmul(FORMAT, &[3, 4096 + 96], n).norm().check_variants(Device::Full.shared()).wait();
    }
}

/// Large GPUs choose this kernel for a router's logits.
#[test]
fn half_tiles_are_right_at_any_subgroup_width() {
    let gpu = Device::Full.shared();
    let name =
        if gpu.device().features().contains(lutquant::wgpu::Features::SUBGROUP) { "f32-subgroups" } else { "f32" };
    for (geometry, m, n) in [("1.1.16.1.1.2", 37, 1), ("2.1.3.1.1.2", 24, 3)] {
        let case = Case::matmul(Format::F16, &[2, m, 300], n).norm().bias_per_matrix();
        case.on(gpu).wait().check(Precision::Exact, Some(Kernel::parse(&format!("{name}:{geometry}")).unwrap())).wait();
    }
}

#[test]
fn a_nan_or_zeros_in_one_token_leave_the_others_right() {
    for n in sample(&[2, 9], &[5, 70]) {
        for (odd, sizes) in [(f32::NAN, 1.0), (0.0, 1e15), (0.0, 1e-15)] {
            let mut x: Vec<f32> = Random(1).values(n * K).iter().map(|x| x * sizes).collect();
            x[K..2 * K].fill(odd);
            Case::matmul(FORMAT, &[40, K], n).norm().x(x.clone()).check_variants(Device::Full.shared()).wait();
            let summed = Case::experts(FORMAT, &[8, 40, K], n, 2).input_per_slot(true).sum_slots();
            let per_slot = x.chunks(K).flat_map(|token| token.repeat(2));
            summed.x(per_slot).check_variants(Device::Full.shared()).wait();
        }
    }
}

#[test]
fn gates_stay_finite_far_beyond_the_range_of_exp() {
    for gate in [Gate::GeGlu, Gate::Sigmoid] {
        let x = Random(1).values(K).into_iter().map(|x| x * 1e14);
        Case::matmul(FORMAT, &[40, K], 1).gate(gate).x(x).check(Device::Full.shared()).wait();
    }
}

#[test]
fn summed_experts_give_the_same_bits_every_run() {
    for tokens in [1, 70] {
        let case = Case::experts(FORMAT, &[8, 130, K], tokens, 6).input_per_slot(true).sum_slots().accumulate();
        let trial = case.on(Device::Full.shared()).wait();
        let runs = trial.check_variants().wait();
        assert_eq!(runs.iter().any(|run| run.1.name() == "int8-summing"), tokens == 1);
        for (precision, kernel, outputs) in runs {
            assert!((0..3).all(|_| trial.check(precision, Some(kernel)).wait().1 == outputs), "{kernel}");
        }
    }
}

/// Two matmuls with one norm, of which the second reads the first's output as its gates.
#[test]
fn gate_and_up_may_differ_in_format_and_share_their_norm() {
    let (gpu, m, epsilon) = (Device::Full.shared(), 50, 1e-5);
    let (gains, blocks) =
        (Random(1).values(K), [FORMAT, Format::Q8_0].map(|format| (format, Random(2).blocks(format, m * K, 0.002))));
    let [gate, up] = blocks.each_ref().map(|(format, blocks)| Matrix::new(*format, &[m, K], blocks).unwrap());
    for (n, precision) in [(1, Precision::Fast), (5, Precision::Fast), (5, Precision::Exact)] {
        let builder = |matrix, gains: &[f32]| {
            let plain = gpu.matmul(&gpu.upload(matrix).wait()).precision(precision).tuned_for(&[n]);
            plain.rms_norm(gains.to_vec(), epsilon)
        };
        let x = Random(3).values(n * K);
        let product = |matrix, gains: &[f32]| {
            let normed = reference::rms_norm(NormShape::new(K, epsilon), gains, &x, None).unwrap();
            reference::matmul(matrix, &normed, n).unwrap()
        };
        let gate_op = builder(&gate, &gains).prepare().wait();
        // The gates lie in their own buffer, or are y itself. With other gains, the up takes a norm of its own.
        for (is_in_place, up_gains) in [(false, &gains), (true, &gains), (false, &Random(4).values(K))] {
            let up_op = builder(&up, up_gains).gate_against(Gate::SwiGlu, m).prepare().wait();
            let [x_buffer, between, y] =
                [&x, &vec![f32::NAN; n * m], &vec![f32::NAN; n * m]].map(|values| gpu.create_buffer(values).wait());
            let calls = if is_in_place {
                vec![gate_op.bind(&x_buffer, &y, n).unwrap(), up_op.with_gates(&y).bind(&x_buffer, &y, n).unwrap()]
            } else {
                let outputs = [(&gate_op, View::from(&between)), (&up_op.with_gates(&between), View::from(&y))];
                let call = Matmul::bind_shared(&x_buffer, &outputs, n).unwrap();
                assert!(n == 1 || call.dispatch_count() == if *up_gains == gains { 3 } else { 4 });
                vec![call]
            };
            calls.iter().for_each(|call| gpu.submit(call).wait());
            let expected = reference::gate(Gate::SwiGlu, &product(&gate, &gains), &product(&up, up_gains)).unwrap();
            let error = reference::nmse(&gpu.read(&y).wait(), &expected);
            assert!(error <= precision.error_bound(), "{error:e} for n = {n} at {precision:?}");
        }
    }
}

#[test]
fn a_norm_takes_no_dispatch_of_its_own() {
    let gpu = Device::Full.shared();
    let weights = crate::common::upload_ones(gpu, &[16, K]);
    let [x, y] = [(); 2].map(|()| gpu.create_zeroed_buffer(4 * 9 * K as u64).wait());
    for (n, precision) in [(1, Precision::Fast), (9, Precision::Fast), (1, Precision::Exact)] {
        let plain = gpu.matmul(&weights).precision(precision).tuned_for(&[n]);
        let ops = [plain.clone().rms_norm(&[1.0; K][..], 0.0), plain].map(|builder| builder.prepare().wait());
        let [normed, plain] = ops.map(|op| op.bind(&x, &y, n).unwrap().dispatch_count());
        assert_eq!(normed, plain, "n = {n} at {precision:?}");
    }
}

#[test]
fn a_kept_call_outlives_the_growth_of_both_areas_of_the_workspace() {
    let gpu = Device::Full.open();
    let weights = crate::common::upload_ones(&gpu, &[2, 16, 32]);
    let prepare =
        |tokens| gpu.experts(&weights, 2).sum_slots(true).tuned_for(&[1]).max_columns(tokens).prepare().wait();
    let [x, routing, y] =
        [&[1.0f32; 32][..], &[1.0, 0.5], &[f32::NAN; 16]].map(|values| gpu.create_buffer(values).wait());
    let call = prepare(1).bind_summed(&x, &gpu.create_buffer(&[0, 1]).wait(), &routing, &y, 1).unwrap();
    let before = gpu.workspace_bytes();
    prepare(4);
    assert!(gpu.workspace_bytes() >= before + 3 * 4 * 2 * 16);
    gpu.submit(&call).wait();
    assert_close(&gpu.read(&y).wait(), &[48.0; 16], 1e-3, "y");
}

#[test]
fn streamed_weights_join_as_matrices_do() {
    let cramped = open_with(|limits| limits.max_compute_workgroups_per_dimension = 3);
    let small_bindings = open_with(|limits| limits.max_storage_buffer_binding_size = 4 << 10);
    let devices: [&Context; 3] = [Device::Full.shared(), &cramped, &small_bindings];
    for_all(
        18,
        (0..3usize, 1..6usize, 0..90usize, prop::collection::vec(0..90usize, 0..3)),
        |(device, matrices, rows, more)| {
            join::check(devices[device], FORMAT, [matrices, K], &[&[rows, rows], &more[..]].concat(), 1).wait();
        },
    );
    // Enough columns for the kernel that reads the rows' exponents.
    join::check(Device::Full.shared(), FORMAT, [2, K], &[21, 21, 5], 9).wait();
}
