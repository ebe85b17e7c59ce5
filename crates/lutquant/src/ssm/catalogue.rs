//! The state-space shaders for [`crate::catalogue`].

use lutquant_shaders::compose::Shader;

use super::choose::{Problem, RUNGS};
use super::{ConvShape, ScanShape, convolution};
use crate::Precision;
use crate::device::DeviceTraits;

/// A shader, what sets it apart, and the workgroup memory that it was taken to need.
pub(crate) type Listed = (Shader, String, Option<u32>);

/// Every kind of kernel that a device can get, for usual, odd and extreme shapes.
pub(crate) fn shaders(traits: &DeviceTraits) -> Vec<Listed> {
    let scans = [
        (ScanShape::mamba2(48, 64, 128), Precision::Fast),
        (ScanShape::mamba2(6, 80, 100).groups(2), Precision::Fast),
        (ScanShape::mamba2(1, 3, 1024), Precision::Exact),
        (ScanShape::mamba2(1, 1, 0), Precision::Exact),
        (ScanShape::mamba1(1536, 1, 16), Precision::Fast),
        (ScanShape::mamba1(5, 2, 1), Precision::Exact),
    ];
    let mut listed = vec![(lutquant_shaders::ssm::copy(), String::new(), None)];
    for (shape, precision) in scans {
        for problem in RUNGS.map(|tokens| Problem { shape, tokens, precision }) {
            listed.extend(problem.variants(traits).into_iter().map(|kernel| {
                let (ScanShape { heads, head_size, state_size, .. }, scan) = (shape, problem.scan());
                let details = format!(" {kernel} {heads}x{head_size}x{state_size}");
                (kernel.compose(&scan), details, Some(kernel.workgroup_bytes(&scan)))
            }));
        }
    }
    for shape in [ConvShape::new(3328, 4).bias(true).silu(true), ConvShape::new(1, 1), ConvShape::new(100, 32)] {
        let details = format!(" {}x{}", shape.channels, shape.width);
        listed.push((convolution::settings(&shape, traits).compose(), details, None));
    }
    listed
}
