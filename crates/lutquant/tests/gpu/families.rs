//! Every format against its CPU reference.

use lutquant::Format;

use crate::common::{Case, Device};

#[test]
fn products_match_the_reference() {
    for n in [1, 2, 3, 8, 20, 70] {
        Case::matmul(Format::Iq2S, &[65, 768], n).check_variants(Device::Full.shared());
    }
}
