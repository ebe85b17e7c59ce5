//! The self-test, on a sound driver and on one whose faults are made by corrupting shaders.

use std::time::Duration;

use lutquant::{Context, FloatType, Format, SelfTest, wgpu};

use crate::common::{Device, Wait};
use crate::harness::cases::QUICK;
use crate::harness::drivers::{SHAPE, check_multiply, check_self_test, upload};
use crate::harness::rows;

#[test]
fn a_sound_driver_passes_at_any_subgroup_width() {
    check_self_test(Device::Full.shared(), Format::Iq4Nl).wait();
}

/// Each test replaces some WGSL, and names the kernels that must then fail, and no others.
macro_rules! faults {
    ($($test:ident: $formats:expr, $right:literal => $wrong:literal, $failures:literal;)+) => {$(
        #[test]
        fn $test() {
            let (_, verdict) = corrupted(Device::WebGpu, $formats, $right, $wrong);
            assert!(!verdict.passed() && !verdict.is_usable());
            assert_eq!(verdict.to_string(), format!("wrong: {}; this device cannot be used", $failures));
        }
    )+};
}

mod a_wrong_baseline_makes_the_device_unusable {
    use super::*;

    // The float formats have only the f32 kernels here.
    faults! {
        matmul: &[Format::F32], "x.wwww" => "x.zzzz",
            "F32 f32, F32 f32-tiled, F32 experts f32, F32 experts f32-tiled, F32 summed experts with a norm f32, \
             F32 summed experts with a norm f32-tiled, F32 summed experts f32";
        experts_of_one_token: &[Format::F32], "% args.slots], index" => "% 2u], index", "F32 experts f32";
        routed_experts: &[Format::F32], "routes[at] = expert" => "routes[at] = 0u",
            "F32 experts f32, F32 experts f32-tiled, F32 summed experts with a norm f32, \
             F32 summed experts with a norm f32-tiled";
        norm_in_a_kernel: &[Format::F32], "x *= gains" => "x += gains", "F32 summed experts with a norm f32";
        norm_in_a_pass: &[Format::F32], "quads[i] * gains" => "quads[i] + gains",
            "F32 summed experts with a norm f32, F32 summed experts with a norm f32-tiled";
        gates: &[Format::F32], "0.044715" => "0.4",
            "F32 summed experts with a norm f32, F32 summed experts with a norm f32-tiled";
        sum_over_slots: &[Format::F32], "result, sums[i])" => "result, 0.0)",
            "F32 summed experts with a norm f32, F32 summed experts with a norm f32-tiled, F32 summed experts f32";
        join: &[Format::F32], "8u * i, 8u)" => "8u * i, 4u)", "join rows";
        skip_term: &[], "terms.x, sum)" => "terms.gate, sum)", "2×32×64 scan recurrent";
        delta_net: &[], "head % KEY_HEADS" => "head / KEY_HEADS", "DeltaNet token, DeltaNet prompt";
        norm: &[], "* held.factors[i]" => "", "norm teams";
        router: &[], "u32(first + i < own)" => "u32(first + i > own)", "router ranks";
        dequantize: &[Format::F32], "var id = args.segment_first_row +" => "var id = 1u ^",
            "F32 rows to F32 plain, F32 rows to F16 plain, F32 rows to F16 packing, F32 rows to Bf16 plain";
        get_rows: &[Format::F32], "id = read_input(" => "id = 1u + read_input(",
            "F32 rows to F32 plain, F32 rows to F16 plain, F32 rows to F16 packing, F32 rows to Bf16 plain";
        rounding_to_bf16: &[Format::F32], "(raw + 0x7FFFu +" => "(raw +", "F32 rows to Bf16 plain";
        e2m1: &[], "(8u * EACH)) << 12u" => "(8u * EACH)) << 11u", "E2M1 arithmetic, E2M1 table";
        mamba_2_scan: &[], "var decay = vec4(staged_decay)" => "var decay = vec4(1.0)", "2×32×64 scan recurrent";
        mamba_1_scan: &[], "staged_decay * own_a[vector]" => "own_a[vector]", "6×1×16 scan recurrent";
        flushed_subnormals: &[Format::Q4_0], "unpack2x16float(word).x, subnormal" => "unpack2x16float(word).x, 0.0",
            "Q4_0 f32, Q4_0 int8, Q4_0 f32-tiled, Q4_0 int8-tiled, Q4_0 experts f32, Q4_0 experts int8, \
             Q4_0 experts f32-tiled, Q4_0 experts int8-tiled, Q4_0 rows to F32 plain, Q4_0 rows to F16 plain, \
             Q4_0 rows to F16 packing, Q4_0 rows to Bf16 plain";
        convolution: &[], "* taps[tap]" => "* taps[0]", "convolution direct";
        staging: &[], "args.source.x + source_column" => "args.source.x + thread.y", "convolution direct";
    }
}

#[test]
fn a_feature_that_gives_wrong_results_is_demoted() {
    let faults = [
        ("kept_first.xy + received", "kept_first.xy - received", "subgroups"),
        ("sum + dot4I8Packed", "sum - dot4I8Packed", "packed dots"),
    ];
    for (right, wrong, feature) in faults {
        let (gpu, verdict) = corrupted(Device::Full, &[QUICK], right, wrong);
        assert!(!verdict.passed() && verdict.is_usable(), "{verdict}");
        assert_eq!(verdict.demoted(), [feature]);
        check_multiply(&gpu, QUICK).wait();
    }
}

#[test]
fn a_wrong_scan_on_a_feature_demotes_that() {
    let faults = [
        ("is_upper) + shuffle_xor", "is_upper) - shuffle_xor", wgpu::Features::SUBGROUP, "subgroups"),
        (
            "from_state + from_chunk",
            "from_chunk",
            wgpu::Features::EXPERIMENTAL_COOPERATIVE_MATRIX,
            "cooperative matrices",
        ),
    ];
    for (right, wrong, feature, name) in faults {
        let (gpu, verdict) = corrupted(Device::Full, &[], right, wrong);
        assert!(verdict.is_usable(), "{verdict}");
        assert_eq!(verdict.demoted(), Vec::from_iter(gpu.device().features().contains(feature).then_some(name)));
        assert!(gpu.self_test(&[]).wait().passed());
    }
}

#[test]
fn wrong_tiling_is_demoted_and_an_earlier_profile_is_still_taken() {
    let gpu = Device::WebGpu.open();
    let weights = upload(&gpu, Format::F32, &SHAPE).wait();
    let profile = gpu.tuner().op(&gpu.matmul(&weights)).budget(Duration::ZERO).run().wait().to_string();
    gpu.corrupt_shaders("row * (BLOCK_M / 4u) + vector", "vector");
    let verdict = gpu.self_test(&[Format::F32]).wait();
    assert!(verdict.is_usable() && verdict.demoted() == ["tiled matmuls"], "{verdict}");
    assert!(gpu.matmul(&weights).max_columns(512).kernels().iter().all(|kernel| kernel.name() == "f32"));
    assert_eq!(gpu.use_profile(&profile), 1);
}

#[test]
fn wrong_f16_packing_is_demoted() {
    // This makes the packing kernel alone swap the halves of each word.
    let (right, wrong) = (
        "= fast_word(values_of(row, word));",
        "= fast_word(select(values_of(row, word), values_of(row, word).yx, PACKS_F16));",
    );
    let (gpu, verdict) = corrupted(Device::WebGpu, &[Format::F32], right, wrong);
    assert_eq!(verdict.to_string(), "wrong: F32 rows to F16 packing; going on without f16 packing");
    rows::Case::new(Format::F32, [1, 32, 512], FloatType::F16).check_range(&gpu, 0..32).wait();
}

fn corrupted(device: Device, formats: &[Format], right: &'static str, wrong: &'static str) -> (Context, SelfTest) {
    let gpu = device.open();
    gpu.corrupt_shaders(right, wrong);
    let verdict = gpu.self_test(formats).wait();
    (gpu, verdict)
}
