//! Bad input gets a typed error with the numbers in it, and leaves the context as it was.

use lutquant::wgpu::BufferUsages;
use lutquant::{Descriptor, Error, FloatType, Format, Gate, Matmul, Matrix, Precision, View, reference};
use pollster::block_on;

use crate::common::{Device, Wait, assert_works, buffer_with, constant_rows, open_with, refused, upload_ones, zeros};

#[test]
fn shapes() {
    let describe = |shape: &[usize]| Descriptor::new(Format::Iq4Nl, shape);
    refused!(describe(&[2, 48]), RowLength, "a row of 48 weights is not a whole number of IQ4_NL blocks of 32");
    refused!(describe(&[1, 1, 1, 1, 32]), TooLarge, "the number of dimensions is 5, but can be at most 4");
    refused!(describe(&[1 << 31, 32]), TooLarge, "a dimension is 2147483648, but can be at most 1073741824");
    let rows = "the number of rows in all matrices is 4294967296, but can be at most 1073741824";
    refused!(describe(&[1 << 16, 1 << 16, 32]), TooLarge, rows);
    let scaled = describe(&[3, 1, 32]).unwrap().with_scales(&[2.0; 2]);
    refused!(scaled, Mismatch, "the number of scales is 2, but must be 3");
    let short = Matrix::new(Format::Iq4Nl, &[2, 32], &[0; 35]);
    refused!(short, Mismatch, "the size of the weights, in bytes, is 35, but must be 36");
    refused!("iq9\n".parse::<Format>(), UnsupportedFormat, "the type iq9\\n is not supported");
}

#[test]
fn joins() {
    let matrix = |format, shape: &[usize]| Matrix::new(format, shape, &[0; 36]).unwrap();
    let (tall, wide) = (matrix(Format::Iq4Nl, &[2, 32]), matrix(Format::Iq4Nl, &[1, 64]));
    let (batch, other) = (matrix(Format::Iq4Nl, &[2, 1, 32]), matrix(Format::Q4_0, &[2, 32]));
    refused!(Matrix::stack([&tall, &other]), MixedFormats, "cannot join a matrix of IQ4_NL with one of Q4_0");
    refused!(Matrix::stack([&tall, &wide]), Mismatch, "the row length of a joined matrix is 64, but must be 32");
    refused!(Matrix::stack([&tall, &batch]), Mismatch, "the number of matrices in a joined tensor is 2, but must be 1");
    refused!(Matrix::stack::<Matrix>([]), Unsupported, "unsupported: a stack of no matrices");
    refused!(Matrix::gate_and_up(&tall, &wide), Mismatch, "the number of rows of up is 1, but must be 2");
    let [two_by_one, one_by_two] = [[2, 1, 1, 32], [1, 2, 1, 32]].map(|shape| matrix(Format::Iq4Nl, &shape));
    let outer = "the outer number of matrices of up is 1, but must be 2";
    refused!(Matrix::gate_and_up(&two_by_one, &one_by_two), Mismatch, outer);
    refused!(Matrix::rows_of(&tall, 1..3), TooLarge, "the end of the rows is 3, but can be at most 2");
    refused!(reference::matmul(&tall, &[0.0; 33], 1), Mismatch, "the length of x is 33, but must be 32");
}

#[test]
fn uploads() {
    let (gpu, blocks) = (Device::Tiny.shared(), constant_rows([1.0; 2], 32));
    let begin = |shape: &[usize]| block_on(gpu.begin_upload(&Descriptor::new(Format::Iq4Nl, shape).unwrap()));
    refused!(begin(&[1, 8192]), TooLarge, "the size of 16 rows, in bytes, is 73744, but can be at most 65536");

    let mut upload = begin(&[2, 32]).unwrap();
    upload.write(&blocks[..20]).wait();
    refused!(
        block_on(upload.write(&blocks)),
        TooLarge,
        "the size of the weights, in bytes, is 56, but can be at most 36"
    );
    refused!(block_on(upload.finish()), Mismatch, "the size of the weights, in bytes, is 20, but must be 36");
    assert_works(gpu);
}

#[test]
fn limits_below_what_an_op_binds() {
    let gpu = open_with(|limits| limits.max_storage_buffer_binding_size = 4096);
    let shape = Descriptor::new(Format::Iq2S, &[1, 256]).unwrap();
    let upload = gpu.begin_upload(&shape);
    refused!(block_on(upload), TooLarge, "the format's table, in bytes, is 8192, but can be at most 4096");
    assert_works(&gpu);

    let gpu = open_with(|limits| {
        // wgpu raises the first to the others.
        limits.max_storage_buffers_per_shader_stage = 4;
        (limits.max_storage_buffers_in_vertex_stage, limits.max_storage_buffers_in_fragment_stage) = (4, 4);
    });
    let buffers = "the number of storage buffers of a shader is 8, but can be at most 4";
    refused!(block_on(gpu.matmul(&upload_ones(&gpu, &[3, 32])).prepare()), TooLarge, buffers);
}

#[test]
fn a_result_beyond_the_memory_of_the_host() {
    let empty_rows = Matrix::new(Format::F32, &[1 << 30, 0], &[]).unwrap();
    let result = reference::matmul(&empty_rows, &[], 1 << 30);
    refused!(result, OutOfMemory, "the host ran out of memory while computing on the CPU");
}

#[test]
fn options() {
    let gpu = Device::WebGpu.shared();
    let weights = upload_ones(gpu, &[3, 32]);
    let op = || gpu.matmul(&weights);
    refused!(block_on(op().bias(&[0.0; 2][..]).prepare()), Mismatch, "the length of the bias is 2, but must be 3");
    let odd = "the number of rows under a gate is 3, but must be a multiple of 2";
    refused!(block_on(op().gate(Gate::SwiGlu).prepare()), NotMultiple, odd);
    for op in [op().input_type(FloatType::Bf16), op().output_type(FloatType::Bf16)] {
        refused!(block_on(op.prepare()), Unsupported, "unsupported: matmuls take and give f32 or f16, not bf16");
    }
    let no_experts = gpu.experts(&upload_ones(gpu, &[0, 3, 32]), 1).prepare();
    refused!(block_on(no_experts), Unsupported, "unsupported: a mixture of no experts");
    let slots = "the number of slots is 2147483648, but can be at most 1073741824";
    refused!(block_on(gpu.experts(&weights, 1 << 31).prepare()), TooLarge, slots);

    let full = Device::Full.shared();
    let kernels = full.matmul(&upload_ones(full, &[3, 32])).max_columns(512).kernels();
    for kernel in kernels.into_iter().filter(|kernel| !["f32", "f32-tiled"].contains(&kernel.name())) {
        let reason = format!("unsupported: the kernel {kernel} on this device, for IQ4_NL at Exact");
        refused!(block_on(op().precision(Precision::Exact).kernel(kernel).prepare()), Unsupported, reason);
    }
    assert_works(gpu);
}

#[test]
fn a_row_too_long_for_one_dispatch_to_quantize() {
    let gpu = open_with(|limits| limits.max_compute_workgroups_per_dimension = 2);
    let (weights, x) = (upload_ones(&gpu, &[1, 1 << 16]), gpu.create_buffer(&vec![1.0f32; (1 << 16) + 1]).wait());
    let int8 = gpu.matmul(&weights).kernels().into_iter().find(|kernel| kernel.name() == "int8").unwrap();
    assert!(matches!(gpu.matmul(&weights).kernel(int8).prepare().refusal(), Error::TooLarge { limit: 2, .. }));

    // A copy has no such limit, as its threads loop.
    let (op, y) = (gpu.matmul(&weights).precision(Precision::Exact).prepare().wait(), zeros(&gpu, 1));
    gpu.submit(&op.bind(x.slice(4..), &y, 1).unwrap()).wait();
    assert_eq!(gpu.read::<f32>(&y).wait(), [65536.0]);
    assert_works(&gpu);
}

#[test]
fn views() {
    let gpu = Device::Full.shared();
    let weights = upload_ones(gpu, &[3, 32]);
    let op = gpu.matmul(&weights).tuned_for(&[2]).prepare().wait();
    let (x, y, arena) = (zeros(gpu, 64), zeros(gpu, 6), zeros(gpu, 100));
    refused!(op.bind(&x, &y, 3), TooLarge, "the number of columns (see `max_columns`) is 3, but can be at most 2");
    refused!(op.bind(x.slice(4..), &y, 2), BufferTooShort, "x needs 256 bytes, but has 252");
    refused!(op.bind(&x, View::strided(&y, 4), 2), BufferTooShort, "y needs 28 bytes, but has 24");
    refused!(op.bind(x.slice(2..), &y, 1), Misaligned, "the offset of x is 2 bytes, which is not a multiple of 4");
    refused!(
        op.bind(View::strided(&x, 31), &y, 2),
        StrideTooShort,
        "the stride of x is 31, less than its length of 32"
    );
    let uniform = buffer_with(gpu, 256, BufferUsages::UNIFORM);
    refused!(op.bind(&uniform, &y, 1), BufferUsage, "the buffer of x lacks the usage STORAGE");
    let overlap = "y (bytes 252..276) overlaps x (bytes 0..256) in their buffer";
    refused!(op.bind(&arena, arena.slice(252..), 2), Overlap, overlap);

    let halves = gpu.matmul(&weights).tuned_for(&[2]).output_type(FloatType::F16).prepare().wait();
    refused!(halves.bind(&x, &y, 2), Misaligned, "the stride of y is 6 bytes, which is not a multiple of 4");
    let batch = gpu.matmul(&upload_ones(gpu, &[2, 3, 32])).prepare().wait();
    let batches = "the inner number of batches is 3, but must be a multiple of 2";
    refused!(batch.bind_batched(&arena, &y, 1, [1, 3]), NotMultiple, batches);

    let experts = gpu.experts(&weights, 2).prepare().wait();
    refused!(experts.bind(&x, arena.slice(..4), &y, 1), BufferTooShort, "ids needs 8 bytes, but has 4");
    refused!(experts.bind(&x, &y, &y, 1), Overlap, "y (bytes 0..24) overlaps ids (bytes 0..8) in their buffer");
    assert_works(gpu);
}

#[test]
fn matmuls_that_share_x() {
    let gpu = Device::Full.shared();
    let [op, longer] = [32, 96].map(|k| gpu.matmul(&upload_ones(gpu, &[3, k])).tuned_for(&[2]).prepare().wait());
    let (x, y) = (zeros(gpu, 192), zeros(gpu, 100));
    refused!(Matmul::bind_shared(&x, &[], 1), Unsupported, "unsupported: binding no matmuls");
    let lengths = Matmul::bind_shared(&x, &[(&op, (&y).into()), (&longer, y.slice(40..).into())], 1);
    refused!(lengths, Mismatch, "the row length of an op that shares x is 96, but must be 32");

    let bind = |[first, second]: [(u64, usize); 2]| {
        let view = |(start, stride)| View::strided(y.slice(4 * start..), stride);
        Matmul::bind_shared(&x, &[(&op, view(first)), (&op, view(second))], 2)
    };
    refused!(bind([(0, 6), (2, 6)]), Overlap, "y (bytes 8..44) overlaps another y (bytes 0..36) in their buffer");
    for overlapping in [[(0, 3), (0, 3)], [(0, 6), (4, 6)], [(4, 6), (0, 6)], [(0, 6), (6, 6)], [(0, 7), (3, 3)]] {
        assert!(matches!(bind(overlapping), Err(Error::Overlap { .. })), "{overlapping:?}");
    }
    for apart in [[(0, 6), (3, 6)], [(3, 6), (0, 6)], [(0, 3), (6, 3)], [(0, 8), (5, 8)]] {
        assert!(bind(apart).is_ok(), "{apart:?}");
    }
    assert_works(gpu);
}

#[test]
fn host_calls() {
    let gpu = Device::WebGpu.shared();
    let (weights, values) = (upload_ones(gpu, &[3, 32]), zeros(gpu, 3));
    let length = "the length of x is 33, but must be a multiple of 32";
    refused!(block_on(gpu.multiply(&weights, &[0.0; 33])), NotMultiple, length);
    let size = "the size of a buffer, in bytes, is 18446744073709551615, but can be at most 268435456";
    refused!(block_on(gpu.create_zeroed_buffer(u64::MAX)), TooLarge, size);
    refused!(
        block_on(gpu.read::<f64>(&values)),
        NotMultiple,
        "the size of the range is 12, but must be a multiple of 8"
    );
    let odd = "the size of the range is 3 bytes, which is not a multiple of 4";
    refused!(block_on(gpu.read::<u8>(values.slice(..3))), Misaligned, odd);
    let usage = "the buffer of the range lacks the usage COPY_SRC";
    refused!(block_on(gpu.read::<u8>(&buffer_with(gpu, 4, BufferUsages::STORAGE))), BufferUsage, usage);
    assert_works(gpu);
}

#[test]
fn handles_of_another_context() {
    let (gpu, other) = (Device::Full.shared(), Device::WebGpu.shared());
    let [op, foreign] = [gpu, other].map(|gpu| gpu.matmul(&upload_ones(gpu, &[3, 32])).prepare().wait());
    let (x, y) = (zeros(gpu, 32), zeros(gpu, 6));
    refused!(block_on(gpu.matmul(foreign.weights()).prepare()), WrongContext, "the matrix belongs to another context");
    let both = Matmul::bind_shared(&x, &[(&op, (&y).into()), (&foreign, y.slice(12..).into())], 1);
    refused!(both, WrongContext, "an op belongs to another context");
    refused!(block_on(other.submit(&op.bind(&x, &y, 1).unwrap())), WrongContext, "the call belongs to another context");
    [gpu, other].into_iter().for_each(assert_works);
}

#[test]
fn buffers_that_are_destroyed_or_of_another_device() {
    let gpu = Device::Full.shared();
    let op = gpu.matmul(&upload_ones(gpu, &[3, 32])).prepare().wait();
    let (x, y, destroyed) = (zeros(gpu, 32), zeros(gpu, 3), zeros(gpu, 32));
    let bound_before = op.bind(&destroyed, &y, 1).unwrap();
    destroyed.destroy();
    let mut errors = vec![gpu.submit(&bound_before).refusal()];
    for bad in [&destroyed, &zeros(Device::WebGpu.shared(), 32)] {
        errors.extend([
            op.bind(bad, &y, 1).unwrap_err(),
            op.bind(&x, bad, 1).unwrap_err(),
            gpu.read::<f32>(bad).refusal(),
        ]);
    }
    for error in errors {
        assert!(matches!(error, Error::Device { .. }) && error.to_string().lines().count() == 1, "{error}");
    }
    assert_works(gpu);
}
