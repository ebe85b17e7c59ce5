//! Every format against its CPU reference: random blocks and odd shapes, through every variant at both precisions.

use lutquant::synthetic::Random;
use lutquant::{Context, Format, Matrix, Precision, reference};
use lutquant_testkit::for_all;
use proptest::prelude::any;

use crate::common::{Device, Wait, sample};
use crate::harness::matmul::Case;

/// Each row length costs a compile of every kernel, so a format has one. A software adapter tries a single column and
/// the range of `n` that is given here; a GPU tries more.
macro_rules! families {
    ($($family:ident { $($test:ident: $format:ident, k = $k:literal, n in $columns:expr;)+ })+) => {
        $(mod $family {
            $(#[test]
            fn $test() {
                super::check_format(lutquant::Format::$format, $k, $columns);
            })+
        })+

        #[test]
        fn no_format_is_left_out() {
            assert_eq!([$($(Format::$format),+),+], Format::ALL);
        }
    };
}

families! {
    iq1 {
        iq1_s: Iq1S, k = 768, n in 65..129;
        iq1_m: Iq1M, k = 1280, n in 3..5;
    }
    iq2 {
        iq2_xxs: Iq2Xxs, k = 256, n in 5..9;
        iq2_xs_at_any_subgroup_width: Iq2Xs, k = 1280, n in 65..129;
        iq2_s: Iq2S, k = 768, n in 2..3;
    }
    iq3 {
        iq3_xxs: Iq3Xxs, k = 2304, n in 2..3;
        iq3_s: Iq3S, k = 768, n in 9..17;
    }
    iq4 {
        iq4_nl: Iq4Nl, k = 224, n in 2..3;
        iq4_xs: Iq4Xs, k = 768, n in 5..9;
    }
    fp4 {
        mxfp4: Mxfp4, k = 2880, n in 2..3;
        nvfp4: Nvfp4, k = 448, n in 65..129;
    }
    linear {
        q2_k: Q2K, k = 768, n in 2..3;
        q3_k: Q3K, k = 256, n in 2..3;
        q4_k: Q4K, k = 1280, n in 65..129;
        q5_k: Q5K, k = 768, n in 2..3;
        q6_k: Q6K, k = 768, n in 2..3;
        q4_0: Q4_0, k = 96, n in 2..3;
        q4_1: Q4_1, k = 224, n in 2..3;
        q5_0: Q5_0, k = 160, n in 2..3;
        q5_1: Q5_1, k = 96, n in 2..3;
        q8_0: Q8_0, k = 1056, n in 3..5;
        f16: F16, k = 77, n in 9..17;
        bf16: Bf16, k = 300, n in 2..3;
        f32: F32, k = 33, n in 2..3;
        q1_0: Q1_0, k = 384, n in 2..3;
        q2_0: Q2_0, k = 320, n in 2..3;
        tq1_0: Tq1_0, k = 768, n in 2..3;
        tq2_0: Tq2_0, k = 256, n in 2..3;
    }
}

fn check_format(format: Format, k: usize, columns: std::ops::Range<usize>) {
    // A software device compiles on its queue's one thread, so formats do not share one.
    let gpu = Device::Full.open();
    for columns in sample(&[1..2, columns], &[2..3, 3..5, 5..9, 9..17, 33..65, 65..129]) {
        check_mean_error_and_same_bits(&gpu, format, k, columns.start);
        for_all(2, (1..140usize, columns, any::<u64>()), |(m, n, seed)| {
            Case::matmul(format, &[m, k], n).seed(seed).check_variants(&gpu).wait();
        });
    }
    if format.has_table() {
        check_every_table_entry(&gpu, format);
    }
}

/// Also where weights and activations lie far outside f16's range.
fn check_mean_error_and_same_bits(gpu: &Context, format: Format, k: usize, n: usize) {
    let m = if n < 5 { 257 } else { 35 };
    // The largest scale leaves every f16 field finite: Q5_1's offset is up to 31 times it.
    for (scale, x_scale) in [(0.01, 1.0), (2000.0, 1e20), (1e-6, 1e-20)] {
        let blocks = Random(1).blocks(format, m * k, scale);
        let x = Random(2).values(n * k).into_iter().map(|x| x * x_scale);
        let case = Case::matmul(format, &[m, k], n).blocks(blocks).x(x);
        let trial = case.on(gpu).wait();
        for (precision, kernel, outputs) in trial.check_variants().wait() {
            trial.expected.assert_mean_error(&outputs, precision, format_args!("{kernel} with scales of {scale}"));
            let rerun = || trial.check(precision, Some(kernel)).wait().1;
            assert!(x_scale != 1.0 || rerun() == outputs, "{kernel} changes its result");
        }
    }
}

/// A matrix times the identity gives its weights exactly. At this size, each of 2048 entries is drawn about 16 times.
fn check_every_table_entry(gpu: &Context, format: Format) {
    let (m, k) = (1024, 256);
    let blocks = Random(3).blocks(format, m * k, 0.01);
    let matrix = Matrix::new(format, &[m, k], &blocks).unwrap();
    let identity: Vec<f32> = (0..k * k).map(|index| f32::from(index / k == index % k)).collect();
    let (x, y) = (gpu.create_buffer(&identity).wait(), gpu.create_buffer(&vec![f32::NAN; k * m]).wait());
    let op = gpu.matmul(&gpu.upload(&matrix).wait()).precision(Precision::Exact).tuned_for(&[2]).max_columns(k);
    let op = op.clone().kernel(op.kernels()[0]).prepare().wait();
    gpu.submit(&op.bind(&x, &y, k).unwrap()).wait();
    let transposed: Vec<f32> = gpu.read(&y).wait();
    for (index, weight) in reference::dequantize(&matrix, 0..m).unwrap().into_iter().enumerate() {
        assert_eq!(transposed[index % k * m + index / k], weight, "weight {index}");
    }
}
