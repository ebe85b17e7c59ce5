//! The kernels that differ from one by a single step. Some fit no device; the tuner leaves those out.

use lutquant_shaders::cooperative::Cooperative;
use lutquant_shaders::tiled::Tiled;

use crate::Kernel;
use crate::product::Geometry;

pub(super) fn of(kernel: Kernel) -> Vec<Kernel> {
    let half = |count: u32| count.div_ceil(2);
    let (geometries, copies): (Vec<Geometry>, u32) = match kernel.0 {
        Geometry::Tiled(tiled) => {
            let Tiled { columns, tiles, slices, .. } = tiled;
            let fewer_slices = if slices > 8 { half(slices).next_multiple_of(8) } else { half(slices) };
            let shapes = [
                (half(tiles), slices),
                (tiles, fewer_slices),
                (2 * tiles, slices),
                (tiles, 2 * slices),
                (2 * tiles, fewer_slices),
                (half(tiles), 2 * slices),
                (tiles + 1, slices),
                (tiles.max(2) - 1, slices),
            ];
            let shapes = shapes.map(|(tiles, slices)| Tiled { tiles, slices, ..tiled });
            let depths = [1, 2, 4].map(|depth| Tiled { depth, ..tiled });
            let widths = [4, 8, 16].into_iter().filter(|_| columns >= 4).map(|columns| Tiled { columns, ..tiled });
            (shapes.into_iter().chain(depths).chain(widths).map(Geometry::Tiled).collect(), tiled.table_copies)
        }
        Geometry::Cooperative(cooperative) => {
            let Cooperative { groups: [down, across], fragments: [rows, columns], splits, .. } = cooperative;
            let unsplit = [
                Cooperative {
                    groups: [2 * down, across],
                    fragments: [half(rows), columns],
                    splits: half(splits),
                    ..cooperative
                },
                Cooperative {
                    groups: [down, 2 * across],
                    fragments: [rows, half(columns)],
                    splits: half(splits),
                    ..cooperative
                },
                Cooperative { splits: half(splits), storing: half(cooperative.storing), ..cooperative },
            ];
            (unsplit.map(Geometry::Cooperative).into(), cooperative.table_copies)
        }
    };
    let tables = [1, half(half(copies)), (2 * copies).min(32)].map(|copies| kernel.with_table_copies(copies));
    geometries.into_iter().map(Kernel).chain(tables).collect()
}
