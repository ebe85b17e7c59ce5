use lutquant_block::decoder::{CHUNK, Decoder, Values};
use lutquant_block::layout::TILE_ROWS;
use lutquant_shaders::Shader;

use crate::{Descriptor, Format};

/// What a shader knows of its weights. A model has few row lengths, and baking one in makes every offset a constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct RowFormat {
    pub format: Format,
    pub chunks: u32,
}

impl Descriptor {
    /// An empty row counts as one chunk of zeros, which makes its dot products zero.
    pub(crate) fn row_format(&self) -> RowFormat {
        RowFormat { format: self.format(), chunks: self.row_length().div_ceil(CHUNK).max(1) as u32 }
    }
}

impl RowFormat {
    pub fn decoder(&self) -> Decoder {
        self.format.spec().decoder
    }

    /// Whether chunks decode to integers and scales, rather than to floats.
    pub fn is_quantized(&self) -> bool {
        self.decoder().values != Values::Floats
    }

    /// The workgroup memory that `copies` of the table take.
    pub fn table_bytes(&self, copies: u32) -> u32 {
        self.decoder().table.map_or(0, |table| table.bytes() * copies)
    }

    /// Sets the parameters of common/weights.wgsl, and fills the slots `decoder` and `table`.
    pub fn add_to(&self, mut shader: Shader, table_copies: u32) -> Shader {
        let (decoder, chunks) = (self.decoder(), self.chunks as usize);
        let plane_starts = decoder.plane_starts(chunks).take(decoder.spans.len()).map(|start| start as u32);
        shader.label = format!("lutquant {} {}", self.format, shader.kernel);
        shader = shader
            .files(decoder.sources)
            .slot("decoder", decoder.sources[0].name)
            .slot("decoder", decoder.values.file())
            .param("CHUNKS", self.chunks)
            .param("TILE_ROWS", TILE_ROWS as u32)
            .param("WORDS", decoder.spans.len() as u32)
            .param("ROW_WORDS", decoder.row_words(chunks) as u32)
            .param("SPANS", decoder.spans.to_vec())
            .param("PLANE_STARTS", plane_starts.collect::<Vec<_>>());
        if let Values::Integers { scale_per_half, offsets, gain } = decoder.values {
            shader =
                shader.param("SCALE_PER_HALF", scale_per_half).param("HAS_OFFSETS", offsets).param("HAS_GAIN", gain);
        }
        let Some(table) = decoder.table else { return shader.slot("table", "common/no_table") };
        shader = shader.param("TableEntry", if table.entry_words == 1 { "u32" } else { "vec2<u32>" });
        #[cfg(feature = "test-hooks")]
        if table_copies == 0 {
            return with_const_table(shader, table);
        }
        shader
            .slot("table", "common/table")
            .param("TABLE_ENTRIES", table.entries)
            .param("TABLE_COPIES", table_copies)
            .param("ENTRY_WORDS", table.entry_words)
    }
}

#[cfg(feature = "test-hooks")]
fn with_const_table(shader: Shader, table: lutquant_block::decoder::Table) -> Shader {
    let words: Vec<String> = (table.words)().iter().map(|word| format!("{word:#x}u")).collect();
    let entries: Vec<String> =
        words.chunks(table.entry_words as usize).map(|entry| format!("TableEntry({})", entry.join(", "))).collect();
    let page_entries = table.entries.min(1024);
    let pages = entries.chunks(page_entries as usize).map(|page| page.iter().map(String::as_str).collect::<Vec<_>>());
    shader
        .slot("table", "common/const_table")
        .slot("table", "common/no_table")
        .param("PAGE_ENTRIES", page_entries)
        .param("TABLE_PAGES", pages.collect::<Vec<_>>())
}
