//! The self-test and the tuner, which adapt a context to its device.

use std::time::Duration;

use lutquant::synthetic::Random;
use lutquant::{Context, Format, Matrix, Weights, reference};

use crate::common::{Device, Wait};

const FORMAT: Format = Format::Iq4Nl;

fn upload(gpu: &Context, shape: &[usize]) -> (Vec<u8>, Weights) {
    let bytes = Random(1).blocks(FORMAT, shape.iter().product(), 0.01);
    let weights = gpu.upload(&Matrix::new(FORMAT, shape, &bytes).unwrap()).wait();
    (bytes, weights)
}

fn assert_multiplies_rightly(gpu: &Context) {
    let ((bytes, weights), x) = (upload(gpu, &[48, 256]), Random(2).values(256));
    let expected = reference::matmul(&Matrix::new(FORMAT, &[48, 256], &bytes).unwrap(), &x, 1).unwrap();
    assert!(reference::nmse(&gpu.multiply(&weights, &x).wait(), &expected) <= 2e-4);
}

#[test]
fn a_sound_driver_passes_the_self_test_at_any_subgroup_width() {
    let verdict = Device::Full.shared().self_test(&[FORMAT]).wait();
    assert!(verdict.passed() && verdict.is_usable() && verdict.demoted().is_empty(), "{verdict}");
}

#[test]
fn a_feature_that_gives_wrong_results_is_demoted() {
    let faults = [
        ("total += subgroupShuffleXor", "total -= subgroupShuffleXor", "subgroups"),
        ("sum + dot4I8Packed", "sum - dot4I8Packed", "packed dots"),
    ];
    for (right, wrong, feature) in faults {
        let gpu = Device::Full.open();
        gpu.corrupt_shaders(right, wrong);
        let verdict = gpu.self_test(&[FORMAT]).wait();
        assert!(!verdict.passed() && verdict.is_usable(), "{verdict}");
        assert_eq!(verdict.demoted(), [feature]);
        assert_multiplies_rightly(&gpu);
    }
}

#[test]
fn a_wrong_baseline_makes_the_device_unusable() {
    let gpu = Device::WebGpu.open();
    gpu.corrupt_shaders("x.wwww", "x.zzzz");
    let verdict = gpu.self_test(&[FORMAT]).wait();
    assert!(!verdict.is_usable());
    assert!(verdict.to_string().ends_with("this device cannot be used"), "{verdict}");
}

#[test]
fn the_tuner_returns_a_profile_that_prepared_ops_follow() {
    let gpu = Device::Full.open();
    let ((_, weights), (_, experts)) = (upload(&gpu, &[48, 256]), upload(&gpu, &[4, 16, 64]));
    let tuner = gpu.tuner().op(&gpu.matmul(&weights)).op(&gpu.matmul(&weights)).op(&gpu.experts(&experts, 2));
    let profile = tuner.budget(Duration::from_secs(2)).run().wait();
    assert_eq!(profile.entries().iter().map(|tuned| tuned.shape()).collect::<Vec<_>>(), [[48, 256], [16, 64]]);
    assert_eq!(gpu.use_profile(&profile.to_string()), 2);
    assert_eq!(gpu.matmul(&weights).prepare().wait().kernel(1), profile.entries()[0].kernel());
    assert_eq!(gpu.experts(&experts, 2).prepare().wait().kernel(1), profile.entries()[1].kernel());
    assert_multiplies_rightly(&gpu);
}

#[test]
fn the_tuner_never_picks_a_wrong_kernel() {
    let gpu = Device::WebGpu.open();
    gpu.corrupt_shaders("sum + dot4I8Packed", "sum - dot4I8Packed");
    let profile = gpu.tuner().op(&gpu.matmul(&upload(&gpu, &[48, 256]).1)).budget(Duration::from_secs(1)).run().wait();
    assert_eq!(profile.entries()[0].kernel().name(), "f32");
}

#[test]
fn a_profile_is_used_whole_or_ignored() {
    let gpu = Device::Full.open();
    let (_, weights) = upload(&gpu, &[48, 256]);
    let default = gpu.matmul(&weights).prepare().wait().kernel(1);
    let made = gpu.tuner().op(&gpu.matmul(&weights)).budget(Duration::ZERO).run().wait().to_string();
    let device = made.lines().nth(1).unwrap();
    // Version 1 of the format, which every later release must read or ignore.
    let profile = format!("lutquant profile 1\n{device}\nIQ4_NL 1 48 8 1 Fast f32:1.3.4.1.2\n");

    let foreign = [
        profile.replace("profile 1", "profile 2"),
        profile.replace(env!("CARGO_PKG_VERSION"), "0.0.1"),
        profile.replace(device, &device.replacen('"', "\"Other ", 1)),
        profile.replace("f32:1.3.4.1.2", "f32:1.3"),
        profile.replace("f32:1.3.4.1.2", "f32:1.0.4.1.2"),
        profile[..30].into(),
        String::new(),
    ];
    assert!(foreign.iter().all(|text| gpu.use_profile(text) == 0));
    assert_eq!(Device::WebGpu.shared().use_profile(&profile), 0);
    assert_eq!(gpu.use_profile(&profile.replace("1.3.4", "1.256.256")), 1);
    assert_eq!(gpu.matmul(&weights).prepare().wait().kernel(1), default, "a kernel that does not fit is passed over");

    for saved in [profile.clone(), format!("\u{feff}{}\r\n", profile.replace('\n', "\r\n"))] {
        assert_eq!(gpu.use_profile(&saved), 1);
        assert_eq!(gpu.matmul(&weights).prepare().wait().kernel(1).to_string(), "f32:1.3.4.1.2");
    }
    assert_multiplies_rightly(&gpu);
}
