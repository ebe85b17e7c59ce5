//! The named cases, which a browser runs too.

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::common::{Device, Wait};
use crate::harness::cases::{List, NamedCase, Tier};

#[test]
fn on_the_full_device() {
    check_all(Tier::Full);
}

#[test]
fn on_the_bare_device() {
    check_all(Tier::Bare);
}

/// Goes on after a failure, so that one run names them all.
fn check_all(tier: Tier) {
    let mut list = List::new(tier);
    list.add_all();
    let fails = |case: &NamedCase| {
        let device = if case.tier == Tier::Full { Device::Full } else { Device::WebGpu };
        let gpu = if case.needs_own_device { device.open() } else { device.shared().clone() };
        let note = catch_unwind(AssertUnwindSafe(|| (case.run)(gpu).wait()));
        println!("{} ({})", case.name, note.as_deref().unwrap_or("FAILED"));
        note.is_err()
    };
    let failures: Vec<_> = list.cases.into_iter().filter(fails).map(|case| case.name).collect();
    assert!(failures.is_empty(), "{failures:#?}");
}
