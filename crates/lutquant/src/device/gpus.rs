//! What we know of each family of GPUs beyond what wgpu tells. docs/platforms.md says how each was tried.

use std::ops::RangeInclusive;

/// What the choice of a kernel needs to know of a family.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Gpu {
    /// Whether `dot4I8Packed` is one instruction. Emulated, it costs more than f32 arithmetic.
    pub has_packed_dot: bool,
    /// Whether its cooperative matrices, where the driver lists them, run on matrix cores.
    pub has_matrix_cores: bool,
    /// Whether a subgroup's accesses to workgroup memory take effect in order. naga's `subgroupBarrier` brings the lanes
    /// together, but does not ask for that.
    pub orders_subgroup_memory: bool,
    /// Whether `fma` rounds only once. WGSL lets it round the product too, as SwiftShader does.
    pub fuses_fma: bool,
    pub registers: Registers,
}

/// What a thread can hold before its compiler spills.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Registers {
    /// About 128 words.
    Few,
    /// 256 words in a small workgroup, but too few in one of a thousand threads.
    Many,
    /// As many, and our workgroups of a thousand threads fit too.
    Ample,
}

/// A vendor's PCI id, and its name in WebGPU.
pub(super) type Vendor = (u32, &'static str);

pub(super) const NVIDIA: Vendor = (0x10DE, "nvidia");
pub(super) const AMD: Vendor = (0x1002, "amd");
const INTEL: Vendor = (0x8086, "intel");

/// Some of a vendor's GPUs: natively by PCI id, and in a browser by the start of their architecture's name.
struct Line {
    vendor: Vendor,
    devices: &'static [RangeInclusive<u32>],
    architectures: &'static [&'static str],
    gpu: Gpu,
}

/// The first line that matches holds. "Compiled" is by Mesa's compilers, as `cargo xtask vendors` does it. The ids are
/// from the Linux kernel's drivers, and the architectures' names from Dawn.
#[rustfmt::skip]
const LINES: [Line; 8] = [
    // Before Pascal, and its GP100. CUDA has dp4a only from compute capability 6.1 on.
    Line { vendor: NVIDIA, devices: &[0..=0x1AFF], architectures: &["fermi", "kepler", "maxwell"], gpu: floats(Registers::Many) },
    // Timed on an H100. In CUDA too, a subgroup's barrier is all that such accesses need between them, and these chips
    // have no multiply-add but the fused one.
    all_of(NVIDIA, Gpu { has_matrix_cores: true, orders_subgroup_memory: true, fuses_fma: true, ..dots(Registers::Ample) }),
    // Radeon VII. Compiled: it has the dot, unlike the other GCN chips.
    Line { vendor: AMD, devices: &[0x66A0..=0x66AF], architectures: &[], gpu: dots(Registers::Many) },
    // GCN, and Navi 10. Compiled for Polaris, Renoir and Navi 10: at 512 columns int8 takes 15 to 28% more
    // instructions than f32. At 1 and 2 columns on Polaris, f32 takes about 47 and 24% more than int8.
    Line {
        vendor: AMD,
        devices: &[0x1304..=0x13FF, 0x15D8..=0x15E7, 0x1636..=0x1638, 0x164C..=0x164C, 0x6600..=0x731F, 0x9800..=0x99FF],
        architectures: &["gcn", "rdna-1"],
        gpu: floats(Registers::Many),
    },
    // RDNA 3 and 4. Compiled for Navi 31, Phoenix and gfx1201: cooperative matrices become WMMA instructions.
    Line {
        vendor: AMD,
        devices: &[0x1114..=0x1114, 0x150E..=0x150E, 0x1586..=0x1586, 0x15BF..=0x15C8, 0x1900..=0x1902, 0x7440..=0x749F, 0x7550..=0x759F],
        architectures: &["rdna-3", "rdna-4"],
        gpu: Gpu { has_matrix_cores: true, ..dots(Registers::Many) },
    },
    // Compiled for Navi 21. As on all discrete Radeons, workgroups of 896 threads spilled up to 99 registers.
    all_of(AMD, dots(Registers::Many)),
    // Before Xe, which brought DP4A.
    Line {
        vendor: INTEL,
        devices: &[0..=0x45FF, 0x4E00..=0x4EFF, 0x5900..=0x5AFF, 0x8700..=0x8AFF, 0x9B00..=0x9BFF],
        architectures: &["gen-7", "gen-8", "gen-9", "gen-11"],
        gpu: UNKNOWN,
    },
    // Mesa's compiler for the Arc A770 spilled 22 to 48 registers at 8 columns with a prefetch, and none without.
    all_of(INTEL, dots(Registers::Few)),
];

/// Also Apple and Adreno. Compiled for the M1 and the Adreno 740 and 830, none of which has a dot of signed bytes.
pub(crate) const UNKNOWN: Gpu = floats(Registers::Few);
/// On lavapipe and SwiftShader, tests then meet the kernels that most GPUs choose.
pub(crate) const SOFTWARE: Gpu = Gpu { orders_subgroup_memory: true, ..dots(Registers::Few) };

const fn floats(registers: Registers) -> Gpu {
    Gpu { has_packed_dot: false, has_matrix_cores: false, orders_subgroup_memory: false, fuses_fma: false, registers }
}

const fn dots(registers: Registers) -> Gpu {
    Gpu { has_packed_dot: true, ..floats(registers) }
}

const fn all_of(vendor: Vendor, gpu: Gpu) -> Line {
    Line { vendor, devices: &[0..=u32::MAX], architectures: &[""], gpu }
}

impl Gpu {
    pub fn with_ids(vendor: u32, device: u32) -> Self {
        Self::first(|line| line.vendor.0 == vendor && line.devices.iter().any(|ids| ids.contains(&device)))
    }

    pub fn named(vendor: &str, architecture: &str) -> Self {
        Self::first(|line| {
            line.vendor.1 == vendor && line.architectures.iter().any(|name| architecture.starts_with(name))
        })
    }

    fn first(matches: impl Fn(&Line) -> bool) -> Self {
        LINES.iter().find(|line| matches(line)).map_or(UNKNOWN, |line| line.gpu)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_and_a_browsers_names_find_the_same_line() {
        let with_cores = |registers| Gpu { has_matrix_cores: true, ..dots(registers) };
        let hopper = Gpu { orders_subgroup_memory: true, fuses_fma: true, ..with_cores(Registers::Ample) };
        for (card, (id, vendor), device, architecture, expected) in [
            ("H100", NVIDIA, 0x2330, "hopper", hopper),
            ("GTX 970", NVIDIA, 0x13C2, "maxwell", floats(Registers::Many)),
            ("RX 580", AMD, 0x67DF, "gcn-4", floats(Registers::Many)),
            ("Renoir", AMD, 0x1636, "gcn-5", floats(Registers::Many)),
            ("RX 5700 XT", AMD, 0x731F, "rdna-1", floats(Registers::Many)),
            ("RX 6800", AMD, 0x73BF, "rdna-2", dots(Registers::Many)),
            ("Steam Deck", AMD, 0x163F, "rdna-2", dots(Registers::Many)),
            ("780M", AMD, 0x15BF, "rdna-3", with_cores(Registers::Many)),
            ("RX 7900", AMD, 0x744C, "rdna-3", with_cores(Registers::Many)),
            ("RX 9070", AMD, 0x7550, "rdna-4", with_cores(Registers::Many)),
            ("UHD 630", INTEL, 0x3E92, "gen-9", UNKNOWN),
            ("Iris Xe", INTEL, 0x9A49, "gen-12lp", dots(Registers::Few)),
            ("Arc A770", INTEL, 0x56A0, "gen-12hp", dots(Registers::Few)),
            ("M1", (0x106B, "apple"), 0, "metal-3", UNKNOWN),
            ("one that is kept secret", (0, ""), 0, "", UNKNOWN),
        ] {
            assert_eq!([Gpu::with_ids(id, device), Gpu::named(vendor, architecture)], [expected; 2], "{card}");
        }
    }
}
