//! The tuner and its profiles.

use std::time::Duration;

use lutquant::{Format, Matmul, ProductBuilder};

use crate::common::{Device, Wait};
use crate::harness::drivers::{SHAPE, check_multiply, check_tuner, upload};

const FORMAT: Format = Format::Iq4Nl;

#[test]
fn the_tuner_returns_a_profile_that_prepared_ops_follow() {
    check_tuner(&Device::Full.open(), FORMAT).wait();
}

#[test]
fn the_tuner_never_picks_a_wrong_kernel() {
    let gpu = Device::WebGpu.open();
    gpu.corrupt_shaders("sum + dot4I8Packed", "sum - dot4I8Packed");
    let weights = upload(&gpu, FORMAT, &SHAPE).wait();
    let profile = gpu.tuner().op(&gpu.matmul(&weights)).budget(Duration::from_secs(1)).run().wait();
    assert_eq!(profile.entries()[0].kernel().name(), "f32");
}

#[test]
fn a_profile_is_used_whole_or_ignored() {
    let gpu = Device::Full.open();
    let weights = upload(&gpu, FORMAT, &SHAPE).wait();
    let default = gpu.matmul(&weights).prepare().wait().kernel(1);
    let made = gpu.tuner().op(&gpu.matmul(&weights)).budget(Duration::ZERO).run().wait().to_string();
    let device = made.lines().nth(1).unwrap();
    // Version 1 of the format, which every later release must read.
    let profile = format!("lutquant profile 1\n{device}\nIQ4_NL 1 48 8 1 Fast f32:1.3.4.1.2\n");

    let foreign = [
        profile.replace("profile 1", "profile 2"),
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

    let of_another_release = profile.replace(env!("CARGO_PKG_VERSION"), "0.0.1");
    for saved in [profile.clone(), of_another_release, format!("\u{feff}{}\r\n", profile.replace('\n', "\r\n"))] {
        assert_eq!(gpu.use_profile(&saved), 1);
        assert_eq!(gpu.matmul(&weights).prepare().wait().kernel(1).to_string(), "f32:1.3.4.1.2");
    }
    check_multiply(&gpu, FORMAT).wait();

    gpu.use_profile(&profile.replace("8 1 Fast f32:1.", "8 4 Fast f32:4."));
    let kernel = gpu.matmul(&weights).max_columns(4).prepare().wait().kernel(3);
    assert_eq!(kernel.to_string(), "f32:4.3.4.1.2", "a choice for 4 columns serves 3, as in the first release");
}

#[test]
fn counts_between_powers_of_two_get_a_kernel_in_an_op_for_few_columns_or_on_request() {
    let gpu = Device::WebGpu.shared();
    let weights = upload(gpu, FORMAT, &SHAPE).wait();
    let columns_for_5 = |builder: ProductBuilder<'_, Matmul>| builder.prepare().wait().kernel(5).columns();
    assert_eq!(columns_for_5(gpu.matmul(&weights).max_columns(6)), 5);
    assert_eq!(columns_for_5(gpu.matmul(&weights).tuned_for(&[5, 16])), 5);
    assert_eq!(columns_for_5(gpu.matmul(&weights).max_columns(16)), 8);
}
