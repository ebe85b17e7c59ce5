//! The settings of the state-space kernels under wgsl/ssm/.

use crate::compose::Binding::{Read, Uniform, Write};
use crate::compose::{Binding, Composer, Shader, SharedGroup};
use crate::wgsl;

/// The uniform, the state, y and the ids, and then the op's own inputs.
const SCAN_BINDINGS: &[Binding] = &[Uniform, Write, Write, Read, Read, Read, Read, Read, Read];
const CONVOLUTION_BINDINGS: &[Binding] = &[Uniform, Write, Write, Read, Read, Read, Read];

/// What a scan's shader knows of its shape. scan_operands.wgsl describes the fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scan {
    pub state_size: u32,
    pub head_size: u32,
    pub group_rows: u32,
    pub rate_per_element: bool,
    pub exact_decay: bool,
}

impl Scan {
    fn finish(&self, composer: &mut Composer) -> Shader {
        composer
            .count("STATE_SIZE", self.state_size)
            .count("HEAD_SIZE", self.head_size)
            .count("GROUP_ROWS", self.group_rows)
            .flag("RATE_PER_ELEMENT", self.rate_per_element)
            .flag("EXACT_DECAY", self.exact_decay)
            .file(wgsl!("ssm/scan_operands.wgsl"))
            .file(wgsl!("ssm/window.wgsl"))
            .file(wgsl!("ssm/step.wgsl"))
            .finish("lutquant scan".into(), SCAN_BINDINGS, SharedGroup::None)
    }
}

/// The geometry of recurrent.wgsl.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Recurrent {
    /// The threads that share a row's state: a power of two.
    pub lanes: u32,
    pub team_rows: u32,
    pub teams: u32,
    /// The tokens between two pairs of barriers.
    pub tile: u32,
    /// The lanes that add up their sums by shuffles. With 1, the kernel needs no subgroups.
    pub fold: u32,
}

impl Recurrent {
    pub fn threads(&self) -> u32 {
        self.teams * self.lanes
    }

    pub fn rows(&self) -> u32 {
        self.teams * self.team_rows
    }

    pub fn vectors(&self, scan: &Scan) -> u32 {
        scan.state_size.div_ceil(4 * self.lanes).max(1)
    }

    fn batches(&self) -> u32 {
        (self.tile * self.team_rows).div_ceil(self.fold)
    }

    pub fn workgroup_bytes(&self, scan: &Scan) -> u32 {
        let (lines, drives) = (32 * self.lanes * self.vectors(scan), 16 * self.teams);
        let (paces, partials) = (self.tile * self.teams, self.batches() * self.teams * (self.lanes + self.fold));
        self.tile * (lines + drives) + 4 * (paces.next_multiple_of(4) + partials.next_multiple_of(4))
    }

    pub fn compose(&self, scan: &Scan) -> Shader {
        let Self { lanes, team_rows, teams, tile, fold } = *self;
        let mut composer = Composer::default();
        composer
            .count("THREADS", self.threads())
            .count("LANES", lanes)
            .count("TEAMS", teams)
            .count("TEAM_ROWS", team_rows)
            .count("VECTORS", self.vectors(scan))
            .count("TILE", tile)
            .count("FOLD", fold)
            .count("BATCHES", self.batches())
            .count("PARTIALS", lanes / fold)
            .count("LINE_LOADS", (tile * self.vectors(scan)).div_ceil(teams))
            .count("ROW_LOADS", tile.div_ceil(lanes))
            .count("TOTALS", (tile * team_rows).div_ceil(lanes))
            .file(wgsl!("ssm/recurrent.wgsl"));
        if fold > 1 {
            composer.enable_subgroups().count("FOLD_LEVELS", fold.ilog2()).file(wgsl!("ssm/fold_subgroups.wgsl"));
        } else {
            composer.file(wgsl!("ssm/fold_none.wgsl"));
        }
        scan.finish(&mut composer)
    }
}

/// The geometry of chunked.wgsl.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Chunked {
    /// The side of a fragment: 8 or 16. It divides `rows` and `chunk`.
    pub side: u32,
    /// A multiple of the widest subgroup.
    pub threads: u32,
    pub rows: u32,
    /// The tokens that are multiplied at once.
    pub chunk: u32,
}

impl Chunked {
    /// The vectors of four that hold a row's state, padded so that each half is whole fragments.
    fn vectors(&self, scan: &Scan) -> u32 {
        scan.state_size.max(1).next_multiple_of(2 * self.side) / 4
    }

    pub fn workgroup_bytes(&self, scan: &Scan) -> u32 {
        let Self { rows, chunk, .. } = *self;
        let vectors = self.vectors(scan);
        let halves = chunk * (vectors.max(chunk / 4) + 2) + (chunk + rows) * (vectors + 2) + 2 * chunk * (rows / 4 + 2);
        let floats = rows * (vectors / 2 + 1) + chunk * ((chunk + rows) / 4 + 1);
        8 * halves + 16 * floats + 8 * chunk + 16
    }

    pub fn compose(&self, scan: &Scan) -> Shader {
        let (Self { side, threads, rows, chunk }, vectors) = (*self, self.vectors(scan));
        let mut composer = Composer::default();
        composer
            .cooperative_matrices(side)
            .count("THREADS", threads)
            .count("ROWS", rows)
            .count("CHUNK", chunk)
            .count("VECTORS", vectors)
            .count("STATE_BITS", (4 * vectors).next_power_of_two().ilog2())
            .count("CHUNK_FRAGMENTS", chunk / side)
            .count("STATE_FRAGMENTS", 4 * vectors / side)
            .count("LINE_LOADS", (chunk * vectors).div_ceil(threads))
            .count("STATE_LOADS", (rows * vectors / 2).div_ceil(threads))
            .file(wgsl!("ssm/chunked.wgsl"))
            .file(wgsl!("ssm/chunked_products.wgsl"))
            .file(wgsl!("ssm/chunked_range.wgsl"))
            .file(wgsl!("ssm/chunked_memory.wgsl"))
            .file(wgsl!("common/normalise.wgsl"));
        scan.finish(&mut composer)
    }
}

/// The settings of convolution.wgsl.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Convolution {
    pub channels: u32,
    /// At least 1.
    pub width: u32,
    pub has_bias: bool,
    pub silu: bool,
    pub threads: u32,
}

impl Convolution {
    /// The tokens that a thread computes.
    pub fn tile(&self) -> u32 {
        (self.width - 1).max(8)
    }

    pub fn compose(&self) -> Shader {
        Composer::default()
            .count("THREADS", self.threads)
            .count("CHANNELS", self.channels)
            .count("WIDTH", self.width)
            .count("HISTORY", self.width - 1)
            .count("TILE", self.tile())
            .flag("HAS_BIAS", self.has_bias)
            .flag("SILU", self.silu)
            .file(wgsl!("ssm/convolution.wgsl"))
            .file(wgsl!("ssm/window.wgsl"))
            .finish("lutquant convolution".into(), CONVOLUTION_BINDINGS, SharedGroup::None)
    }
}

pub const COPY_THREADS: u32 = 128;

/// The kernel that moves state and outputs between the caller's buffers and the workspace.
pub fn copy() -> Shader {
    Composer::default().count("THREADS", COPY_THREADS).file(wgsl!("ssm/copy.wgsl")).finish(
        "lutquant copy".into(),
        &[Uniform, Read, Read, Write],
        SharedGroup::None,
    )
}
