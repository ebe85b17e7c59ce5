use std::fmt;

use lutquant_block::decoder::Values;
use lutquant_shaders::compose::Shader;
use lutquant_shaders::cooperative::Cooperative;
use lutquant_shaders::prepare::Form;
use lutquant_shaders::product::Product;
use lutquant_shaders::tiled::{Dots, Tiled};
use lutquant_shaders::weights::Rows;

use crate::Precision;
use crate::device::DeviceTraits;

/// One way to compute a product. [`ProductBuilder::kernels`](crate::ProductBuilder::kernels) lists those that suit an op.
///
/// It prints as a name and its geometry. That text is for people, and may change in any release.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Kernel(pub(crate) Geometry);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Geometry {
    Tiled(Tiled),
    Cooperative(Cooperative),
}

const TILED_NAMES: [(&str, Dots, bool); 5] = [
    ("f32", Dots::Floats, false),
    ("f32-subgroups", Dots::Floats, true),
    ("int8", Dots::Integers, false),
    ("int8-subgroups", Dots::Integers, true),
    ("int8-inline", Dots::IntegersInline, true),
];

impl Kernel {
    /// The kind of kernel, without its geometry, such as `int8-subgroups`.
    pub fn name(&self) -> &'static str {
        match self.0 {
            Geometry::Tiled(tiled) => {
                let named = TILED_NAMES
                    .iter()
                    .find(|&&(_, dots, subgroups)| (dots, subgroups) == (tiled.dots, tiled.subgroups));
                named.map_or("tiled", |named| named.0)
            }
            Geometry::Cooperative(_) => "cooperative",
        }
    }

    /// The columns that a workgroup multiplies at once. Any kernel takes any number of them.
    pub fn columns(&self) -> usize {
        self.job_columns() as usize
    }

    /// Reads what `Display` writes.
    #[doc(hidden)]
    pub fn parse(text: &str) -> Option<Self> {
        let (name, numbers) = text.split_once(':')?;
        let numbers: Vec<u32> = numbers
            .split('.')
            .map(|number| number.parse().ok().filter(|&number| number <= 256))
            .collect::<Option<_>>()?;
        // Only the last, the table's copies, may be zero.
        if numbers.iter().rev().skip(1).any(|&number| number == 0) {
            return None;
        }
        Some(Self(match (name, &numbers[..]) {
            ("cooperative", &[side, width, a, b, c, d, depth, splits, storing, table_copies]) => {
                let (groups, fragments) = ([a, b], [c, d]);
                Geometry::Cooperative(Cooperative {
                    side,
                    width,
                    groups,
                    fragments,
                    depth,
                    splits,
                    storing,
                    table_copies,
                })
            }
            (_, &[columns, tiles, slices, depth, table_copies]) => {
                let &(_, dots, subgroups) = TILED_NAMES.iter().find(|named| named.0 == name)?;
                Geometry::Tiled(Tiled { dots, subgroups, columns, tiles, slices, depth, table_copies })
            }
            _ => return None,
        }))
    }

    /// The same kernel with its table as a `const` array, which the benchmark compares with workgroup memory.
    #[cfg(feature = "test-hooks")]
    #[doc(hidden)]
    pub fn with_const_table(self) -> Self {
        self.with_table_copies(0)
    }

    pub(crate) fn with_table_copies(self, table_copies: u32) -> Self {
        Self(match self.0 {
            Geometry::Tiled(tiled) => Geometry::Tiled(Tiled { table_copies, ..tiled }),
            Geometry::Cooperative(cooperative) => Geometry::Cooperative(Cooperative { table_copies, ..cooperative }),
        })
    }

    pub(crate) fn job_columns(&self) -> u32 {
        match self.0 {
            Geometry::Tiled(tiled) => tiled.columns,
            Geometry::Cooperative(cooperative) => cooperative.columns(),
        }
    }

    pub(crate) fn job_rows(&self) -> u32 {
        match self.0 {
            Geometry::Tiled(tiled) => tiled.rows(),
            Geometry::Cooperative(cooperative) => cooperative.rows(),
        }
    }

    pub(crate) fn workgroup_bytes(&self, rows: &Rows) -> u32 {
        match self.0 {
            Geometry::Tiled(tiled) => tiled.workgroup_bytes(rows),
            Geometry::Cooperative(cooperative) => cooperative.workgroup_bytes(rows),
        }
    }

    /// The chunks that are loaded together.
    pub(crate) fn depth(&self) -> u32 {
        match self.0 {
            Geometry::Tiled(tiled) => tiled.depth,
            Geometry::Cooperative(cooperative) => cooperative.depth,
        }
    }

    pub(crate) fn form(&self) -> Form {
        match self.0 {
            Geometry::Tiled(Tiled { dots: Dots::Integers, .. }) => Form::Integers,
            Geometry::Tiled(_) => Form::Floats,
            Geometry::Cooperative(_) => Form::Halves,
        }
    }

    pub(crate) fn compose(&self, product: &Product) -> Shader {
        match self.0 {
            Geometry::Tiled(tiled) => tiled.compose(product),
            Geometry::Cooperative(cooperative) => cooperative.compose(product),
        }
    }

    /// Whether the kernel can run on the device, for these rows, within this precision.
    pub(crate) fn fits(&self, rows: &Rows, precision: Precision, traits: &DeviceTraits) -> bool {
        let may_round = precision == Precision::Fast;
        let (is_supported, threads) = match self.0 {
            Geometry::Tiled(tiled) => {
                let has_integers = may_round && traits.packed_dots && rows.decoder.values != Values::Floats;
                let has_features =
                    (tiled.dots == Dots::Floats || has_integers) && (traits.subgroups || !tiled.subgroups);
                (has_features && tiled.columns <= 32, tiled.threads())
            }
            Geometry::Cooperative(cooperative) => {
                let has_features = may_round
                    && traits.cooperative_side == Some(cooperative.side)
                    && traits.subgroup_widths[1] == cooperative.width;
                let has_registers = cooperative.fragments.iter().all(|&fragments| fragments <= 8);
                (has_features && has_registers && cooperative.is_consistent(), cooperative.threads())
            }
        };
        is_supported
            && self.depth() <= 8
            && threads <= traits.max_threads
            && self.workgroup_bytes(rows) <= traits.workgroup_bytes
    }
}

impl fmt::Display for Kernel {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let numbers = match self.0 {
            Geometry::Tiled(Tiled { columns, tiles, slices, depth, table_copies, .. }) => {
                vec![columns, tiles, slices, depth, table_copies]
            }
            Geometry::Cooperative(Cooperative {
                side,
                width,
                groups,
                fragments,
                depth,
                splits,
                storing,
                table_copies,
            }) => [[side, width], groups, fragments, [depth, splits], [storing, table_copies]].concat(),
        };
        let numbers: Vec<String> = numbers.iter().map(u32::to_string).collect();
        formatter.pad(&format!("{}:{}", self.name(), numbers.join(".")))
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
