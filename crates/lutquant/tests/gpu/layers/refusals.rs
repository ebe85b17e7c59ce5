//! Bad shapes get a typed error that holds the numbers, and leave the context as it was.

use lutquant::{
    DeltaNetInputs, DeltaNetShape, Format, Gate, Matmul, Matrix, NormGate, NormShape, ScanInputs, ScanShape, Sequences,
    View, reference,
};
use pollster::block_on;

use crate::common::{Device, Wait, assert_works, refused, upload_ones, zeros};

const NO_GATES: &str = "unsupported: binding an op that reads gates without them (see `with_gates`)";
const STRAY_GATES: &str = "unsupported: gates for an op that was not prepared to read any";

#[test]
fn norms() {
    let gpu = Device::Tiny.shared();
    let prepare = |shape: NormShape, gains: usize| block_on(gpu.rms_norm(shape, &vec![1.0; gains]).prepare());
    let shape = NormShape::new(12, 1e-5);
    refused!(
        prepare(shape.groups(5), 12),
        NotMultiple,
        "the length of a column, for its groups, is 12, but must be a multiple of 5"
    );
    refused!(
        prepare(shape.groups(0), 12),
        NotMultiple,
        "the length of a column, for its groups, is 12, but must be a multiple of 0"
    );
    refused!(prepare(shape.groups(3), 3), Mismatch, "the number of the norm's gains is 3, but must be 12");
    for epsilon in [-1.0, f32::NAN, f32::INFINITY] {
        let message = format!("the norm's epsilon is {epsilon}, but must be finite and not negative");
        refused!(prepare(NormShape::new(12, epsilon), 12), OutOfRange, message);
        let fused = gpu.matmul(&upload_ones(gpu, &[2, 32])).rms_norm(vec![1.0; 32], epsilon);
        refused!(block_on(fused.prepare()), OutOfRange, message);
    }
    assert!(matches!(
        prepare(NormShape::new(20_000, 0.0), 20_000),
        Err(lutquant::Error::TooLarge { actual: 80_000, .. })
    ));
    let fused = gpu.matmul(&upload_ones(gpu, &[2, 32])).rms_norm(vec![1.0; 31], 0.0);
    refused!(block_on(fused.prepare()), Mismatch, "the number of the norm's gains is 31, but must be 32");

    let (plain, gated) = (prepare(shape, 12).unwrap(), prepare(shape.gate(NormGate::After), 12).unwrap());
    let (x, y) = (zeros(gpu, 25), zeros(gpu, 24));
    refused!(gated.bind(&x, &y, 2), Unsupported, NO_GATES);
    refused!(plain.with_gates(&x).bind(&x, &y, 2), Unsupported, STRAY_GATES);
    refused!(gated.with_gates(x.slice(8..)).bind(&x, &y, 2), BufferTooShort, "gates needs 96 bytes, but has 92");
    refused!(plain.bind(&x, x.slice(4..), 2), Overlap, "y (bytes 4..100) overlaps x (bytes 0..96) in their buffer");
    refused!(
        reference::rms_norm(shape, &[1.0; 12], &[0.0; 13], None),
        NotMultiple,
        "the length of x is 13, but must be a multiple of 12"
    );
    assert_works(gpu);
}

#[test]
fn gates() {
    let gpu = Device::Full.shared();
    let builder = gpu.matmul(&upload_ones(gpu, &[6, 32])).max_columns(2);
    for count in [0, 4] {
        let message = format!("the number of rows, for the gates of a column, is 6, but must be a multiple of {count}");
        refused!(block_on(builder.clone().gate_against(Gate::SwiGlu, count).prepare()), NotMultiple, message);
    }
    let (gated, plain) = (builder.clone().gate_against(Gate::SwiGlu, 6).prepare().wait(), builder.prepare().wait());
    let (x, y, gates) = (zeros(gpu, 64), zeros(gpu, 13), zeros(gpu, 12));
    refused!(gated.bind(&x, &y, 2), Unsupported, NO_GATES);
    refused!(plain.with_gates(&gates).bind(&x, &y, 2), Unsupported, STRAY_GATES);
    let shifted = "y (bytes 0..48) overlaps gates (bytes 4..52) in their buffer";
    refused!(gated.with_gates(y.slice(4..)).bind(&x, &y, 2), Overlap, shifted);
    // Gates that are written only after they are read.
    let outputs = [(&gated.with_gates(&gates), View::from(&y)), (&plain, View::from(&gates))];
    refused!(
        Matmul::bind_shared(&x, &outputs, 2),
        Overlap,
        "y (bytes 0..48) overlaps gates (bytes 0..48) in their buffer"
    );
}

#[test]
fn routers_and_sums() {
    let gpu = Device::Tiny.shared();
    let router = |experts, slots| block_on(gpu.router(experts, slots).prepare());
    refused!(router(513, 8), TooLarge, "the number of a router's experts is 513, but can be at most 512");
    refused!(router(4, 5), TooLarge, "the number of slots, for the router's experts, is 5, but can be at most 4");
    refused!(router(4, 0), Unsupported, "unsupported: a router that picks no expert");
    let (x, ids, weights, y) = (zeros(gpu, 32), zeros(gpu, 2), zeros(gpu, 2), zeros(gpu, 6));
    refused!(router(4, 2).unwrap().bind(&x, &ids, &weights, 2), BufferTooShort, "ids needs 16 bytes, but has 8");
    let both = "routing_weights (bytes 0..8) overlaps ids (bytes 0..8) in their buffer";
    refused!(router(4, 2).unwrap().bind(&x, &ids, &ids, 1), Overlap, both);

    let experts =
        |m, slots, sums| block_on(gpu.experts(&upload_ones(gpu, &[2, m, 32]), slots).sum_slots(sums).prepare());
    let wrong_call =
        "unsupported: experts take `bind_summed` if they were prepared with `sum_slots`, and otherwise `bind`";
    refused!(experts(3, 2, true).unwrap().bind(&x, &ids, &y, 1), Unsupported, wrong_call);
    refused!(experts(3, 2, false).unwrap().bind_summed(&x, &ids, &weights, &y, 1), Unsupported, wrong_call);
    refused!(experts(3, 0, true), Unsupported, "unsupported: a sum over no slots");
    assert!(matches!(experts(3000, 6, true), Err(lutquant::Error::TooLarge { actual: 72_000, .. })));
    let within = "y (bytes 0..12) overlaps routing_weights (bytes 8..16) in their buffer";
    refused!(experts(3, 2, true).unwrap().bind_summed(&x, &ids, y.slice(8..), &y, 1), Overlap, within);
    assert_works(gpu);
}

#[test]
fn recurrent_layers() {
    let gpu = Device::WebGpu.shared();
    let scan = gpu.ssm_scan(ScanShape::mamba2(2, 1, 1));
    refused!(
        block_on(scan.clone().dt_bias(&[0.0; 3]).prepare()),
        Mismatch,
        "the length of the bias of dt is 3, but must be 2"
    );
    refused!(
        block_on(scan.clone().skip(&[]).prepare()),
        Mismatch,
        "the length of the skip term's d is 0, but must be 2"
    );
    let many = gpu.ssm_scan(ScanShape::mamba1(8193, 1, 1)).skip(&[0.0; 8193]);
    refused!(
        block_on(many.prepare()),
        TooLarge,
        "the number of heads that have constants is 8193, but can be at most 8192"
    );
    let (x, state, y) = (zeros(gpu, 8), zeros(gpu, 32), zeros(gpu, 8));
    let (inputs, sequences) = (ScanInputs { x: &x, dt: &x, a: &x, b: &x, c: &x }, Sequences::new(1, &state));
    let gated = scan.gate(true).prepare().wait();
    refused!(gated.bind(inputs, sequences, &y, 1), Unsupported, NO_GATES);
    refused!(
        gated.with_gates(&y).bind(inputs, sequences, &y, 1),
        Overlap,
        "y (bytes 0..8) overlaps gates (bytes 0..8) in their buffer"
    );

    let net = |[keys, values, size]: [usize; 3], a: usize| {
        let builder = gpu.delta_net(DeltaNetShape::new(keys, values, size, 1e-6), &vec![-1.0; a], &[0.0; 2]);
        let (kernels, op) = (builder.kernels(), block_on(builder.prepare()));
        assert_eq!(kernels.is_empty(), op.is_err());
        op
    };
    refused!(net([1, 2, 513], 2), TooLarge, "the head size is 513, but can be at most 512");
    refused!(
        net([3, 2, 4], 2),
        NotMultiple,
        "the number of value heads, for the key heads, is 2, but must be a multiple of 3"
    );
    refused!(net([1, 2, 4], 1), Mismatch, "the length of a is 1, but must be 2");
    refused!(net([1, 3, 4], 3), Mismatch, "the length of the bias of alpha is 2, but must be 3");
    assert!(matches!(net([usize::MAX, 0, 4], 0), Err(lutquant::Error::TooLarge { .. })));
    let inputs = DeltaNetInputs::new(&x, &x, &x, &x, &x);
    refused!(net([1, 2, 4], 2).unwrap().bind(inputs, sequences, &y, 2), BufferTooShort, "v needs 64 bytes, but has 32");
    assert_works(gpu);
}

#[test]
fn joins() {
    let gpu = Device::Full.shared();
    let (tall, wide) = (upload_ones(gpu, &[2, 32]), upload_ones(gpu, &[2, 64]));
    let other = gpu.upload(&Matrix::new(Format::Q4_0, &[2, 32], &[0; 36]).unwrap()).wait();
    refused!(block_on(gpu.gate_and_up(&tall, &other)), MixedFormats, "cannot join a matrix of IQ4_NL with one of Q4_0");
    refused!(
        block_on(gpu.stack(&[tall.clone(), wide])),
        Mismatch,
        "the row length of a joined matrix is 64, but must be 32"
    );
    refused!(block_on(gpu.stack(&[])), Unsupported, "unsupported: a stack of no matrices");
    let foreign = upload_ones(Device::WebGpu.shared(), &[2, 32]);
    refused!(block_on(gpu.gate_and_up(&tall, &foreign)), WrongContext, "a joined matrix belongs to another context");
    tall.destroy();
    assert!(matches!(gpu.gate_and_up(&tall, &tall).refusal(), lutquant::Error::Device { .. }));
    assert_works(gpu);
}
