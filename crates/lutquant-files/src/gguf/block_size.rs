//! Notices a type id that a file uses for other blocks than ggml's, as forks do.
//!
//! A header states no sizes, but the room between one tensor's offset and the next shows them.

use std::collections::BTreeMap;

use crate::{ElementType, ErrorKind, TensorInfo};

#[derive(Clone, Copy, Debug, PartialEq)]
struct Block {
    weights: u64,
    bytes: u64,
}

/// The blocks that others are known to store under one of ggml's ids.
struct Variant {
    element_type: ElementType,
    block: Block,
    writer: &'static str,
}

const PRISM_Q2_0: Variant = Variant {
    element_type: ElementType::Q2_0,
    block: Block { weights: 128, bytes: 34 },
    writer: "PrismML's fork of llama.cpp",
};
const PYTHON_Q8_1: Variant = Variant {
    element_type: ElementType::Q8_1,
    block: Block { weights: 32, bytes: 40 },
    writer: "the Python package gguf",
};
/// The most weights that a block of any type has.
const LARGEST_BLOCK: u64 = 256;

/// A type whose tensors have the room of other blocks than its own.
#[derive(Clone, Debug)]
pub(super) struct Misfit {
    pub(super) element_type: ElementType,
    pub(super) reason: String,
}

/// The space from a tensor's start to the next tensor, or to the end of the file.
struct Room<'a> {
    tensor: &'a TensorInfo,
    bytes: u64,
    is_last: bool,
    alignment: u64,
}

/// Finds the types that are stored in larger blocks. Smaller ones are an error, because their tensors overlap.
pub(super) fn check(tensors: &[TensorInfo], alignment: u64, file_length: u64) -> Result<Vec<Misfit>, ErrorKind> {
    let rooms = rooms(tensors, alignment, file_length);
    let mut by_type: BTreeMap<ElementType, Vec<&Room>> = BTreeMap::new();
    for room in &rooms {
        by_type.entry(room.tensor.element_type).or_default().push(room);
    }
    let mut misfits = Vec::new();
    for (&element_type, rooms_of_type) in &by_type {
        let Some((weights @ 2.., bytes)) = element_type.block() else { continue };
        let own = Block { weights, bytes };
        let Some((witness, other, writer)) = other_block(own, rooms_of_type) else { continue };
        let reason = format!(
            "the file has room for {element_type} blocks of {} bytes for {} weights{}, but ggml's have {bytes} bytes \
             for {weights}",
            other.bytes,
            other.weights,
            writer.map_or(String::new(), |writer| format!(", as {writer} writes them")),
        );
        if witness.has_gap() {
            // A writer that leaves gaps behind other types as well, or starts on whole pages, is only padding.
            let pads = |room: &Room| room.tensor.element_type != element_type && room.has_gap() && !room.is_last;
            if writer.is_some() || !(rooms.iter().any(pads) || is_page_aligned(&rooms)) {
                misfits.push(Misfit { element_type, reason });
            }
        } else if !witness.is_last {
            return Err(ErrorKind::UnsupportedLayout { tensor: witness.tensor.name.clone(), reason });
        } else if other == PRISM_Q2_0.block && writer.is_some() {
            // The last tensor alone cannot tell smaller blocks from a download that stopped there.
            let what = "its tensors, unless its Q2_0 has the blocks of PrismML's fork, of 34 bytes for 128 weights";
            return Err(ErrorKind::Truncated { what, needed: witness.tensor.data.end, actual: file_length });
        }
    }
    Ok(misfits)
}

/// The rooms of the tensors of known size that begin within the file, in file order.
fn rooms(tensors: &[TensorInfo], alignment: u64, file_length: u64) -> Vec<Room<'_>> {
    let mut tensors: Vec<_> = tensors.iter().filter(|tensor| tensor.data.len() > 0).collect();
    tensors.sort_by_key(|tensor| tensor.data);
    let room = |position: usize| {
        let (tensor, next) = (tensors[position], tensors.get(position + 1));
        let bytes = next.map_or(file_length, |next| next.data.start).checked_sub(tensor.data.start)?;
        tensor.refusal.is_none().then_some(Room { tensor, bytes, is_last: next.is_none(), alignment })
    };
    (0..tensors.len()).filter_map(room).collect()
}

/// The block that explains all these rooms where `own` does not, with the first room that shows it, and its writer.
fn other_block<'a>(own: Block, rooms: &[&'a Room<'a>]) -> Option<(&'a Room<'a>, Block, Option<&'static str>)> {
    let odd: Vec<&Room> = rooms.iter().copied().filter(|room| !room.fits(own)).collect();
    let (&first, &largest) = (odd.first()?, odd.iter().max_by_key(|room| (!room.is_last, room.bytes))?);
    // The last tensor may be cut short or followed by anything, so it disagrees only by fitting `own` instead.
    let explains =
        |block| first.fits(block) && rooms.iter().all(|room| room.fits(block) || (room.is_last && !room.fits(own)));
    let is_known = |known: &Variant| known.element_type == first.tensor.element_type && explains(known.block);
    if let Some(known) = [PRISM_Q2_0, PYTHON_Q8_1].into_iter().find(is_known) {
        return Some((first, known.block, Some(known.writer)));
    }
    let mut sizes = (0..).map(|doublings| own.weights << doublings).take_while(|&weights| weights <= LARGEST_BLOCK);
    sizes.find_map(|weights| {
        let count = largest.tensor.weight_count() / weights;
        let block = Block { weights, bytes: largest.bytes.checked_div(count)? };
        let own_bytes = own.bytes * (weights / own.weights);
        let is_near = (own_bytes / 2..=own_bytes * 2).contains(&block.bytes);
        // With few blocks, some size fits any room. Rooms of two sizes hardly agree by chance.
        let is_telling = count >= 4 * largest.alignment
            || (count >= largest.alignment && odd.iter().any(|room| room.bytes != largest.bytes && room.fits(block)));
        (is_near && is_telling && explains(block)).then_some((first, block, None))
    })
}

/// Whether each room is just its tensor, padded to a boundary of the file that all tensors start on.
fn is_page_aligned(rooms: &[Room]) -> bool {
    const SMALLEST_PAGE: u64 = 4096;

    let page = 1 << rooms.iter().map(|room| room.tensor.data.start.trailing_zeros()).min().unwrap_or(0);
    page >= SMALLEST_PAGE && rooms.iter().all(|room| room.bytes.saturating_sub(room.tensor.data.len()) < page)
}

impl Room<'_> {
    /// Whether the tensor would fill the room if it had such blocks. The last one need not be padded.
    fn fits(&self, block: Block) -> bool {
        let size = (self.tensor.weight_count() / block.weights).checked_mul(block.bytes);
        let padded = size.and_then(|size| size.checked_next_multiple_of(self.alignment));
        self.tensor.row_length().is_multiple_of(block.weights) && [size, padded].contains(&Some(self.bytes))
    }

    fn has_gap(&self) -> bool {
        self.bytes.saturating_sub(self.tensor.data.len()) >= self.alignment
            || (self.is_last && self.bytes > self.tensor.data.len())
    }
}
