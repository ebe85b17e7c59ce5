//! The part of a shader that reads and decodes one format's weights.

use lutquant_block::decoder::{Decoder, HELPERS, Table, Values};
use lutquant_block::layout::TILE_ROWS;

use crate::compose::Composer;
use crate::wgsl;

/// A format and a row length. The length is baked in, which makes every offset a constant; a model has few of them.
#[derive(Clone, Copy, Debug)]
pub struct Rows {
    pub format: &'static str,
    pub decoder: Decoder,
    pub chunks: u32,
}

impl Rows {
    /// The workgroup memory that `copies` of the table take.
    pub fn table_bytes(&self, copies: u32) -> u32 {
        self.decoder.table.map_or(0, |table| table.bytes() * copies)
    }

    /// Adds `load_row`, `load_four_rows`, `stage_table`, `decode` and `weights_of`. They take binding 1, which is
    /// writable, and binding 2, and need `THREADS` to be set already. No copies at all means a `const` array.
    pub fn add_to(&self, composer: &mut Composer, table_copies: u32) {
        let Self { decoder, chunks, .. } = *self;
        let words = decoder.spans.len();
        let (scale_per_half, offsets, gain) = match decoder.values {
            Values::Integers { scale_per_half, offsets, gain } => (scale_per_half, offsets, gain),
            Values::Floats => (false, false, false),
        };
        composer
            .count("CHUNKS", chunks)
            .count("TILE_ROWS", TILE_ROWS as u32)
            .count("WORDS", words as u32)
            .count("ROW_WORDS", decoder.row_words(chunks as usize) as u32)
            .array("SPANS", decoder.spans.iter().map(|span| format!("{span}u")))
            .array("PLANE_STARTS", decoder.plane_starts(chunks as usize).take(words).map(|start| format!("{start}u")))
            .alias("Words", format_args!("array<u32, {words}>"))
            .flag("SCALE_PER_HALF", scale_per_half)
            .flag("HAS_OFFSETS", offsets)
            .flag("HAS_GAIN", gain)
            .file(wgsl!("common/weights.wgsl"));
        match decoder.table {
            Some(table) => add_table(composer, table, table_copies),
            None => _ = composer.file(wgsl!("common/table_none.wgsl")),
        }
        composer.file(HELPERS).file(decoder.values.source());
        for source in decoder.sources {
            composer.file(source);
        }
    }
}

fn add_table(composer: &mut Composer, table: Table, copies: u32) {
    composer.alias("Entry", if table.entry_words == 1 { "u32" } else { "vec2<u32>" });
    if copies > 0 {
        let loads = table.entries.div_ceil(composer.count_of("THREADS"));
        composer.count("ENTRIES", table.entries).count("ENTRY_WORDS", table.entry_words).count("TABLE_LOADS", loads);
        composer.count("COPIES", copies).file(wgsl!("common/table.wgsl"));
        return;
    }
    let words: Vec<String> = (table.words)().iter().map(|word| format!("{word:#x}u")).collect();
    let entries: Vec<String> =
        words.chunks(table.entry_words as usize).map(|entry| format!("Entry({})", entry.join(", "))).collect();
    // WGSL allows an array constructor 2047 elements.
    let page = table.entries.min(1024);
    composer
        .count("PAGE", page)
        .array("TABLE", entries.chunks(page as usize).map(|page| format!("array({})", page.join(", "))));
    composer.file(wgsl!("common/table_constant.wgsl")).file(wgsl!("common/table_none.wgsl"));
}
