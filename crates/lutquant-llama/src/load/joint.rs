use std::ops::Range;

use lutquant::Descriptor;

use crate::blueprint::Matrix;
use crate::error::Result;

/// Matrices that go to the GPU as one, since one matmul is faster than several. They agree in format and scales.
#[derive(Clone, Copy)]
pub enum Joint<'a> {
    /// One after another. Several are never experts.
    Stacked(&'a [Matrix]),
    /// The rows of a gate and of its up in turn.
    Alternating([&'a Matrix; 2]),
}

/// Rows of a tensor, counted through all its matrices.
pub type Rows<'a> = (&'a Matrix, Range<u64>);

impl<'a> Joint<'a> {
    pub fn of(matrix: &'a Matrix) -> Self {
        Self::Stacked(std::slice::from_ref(matrix))
    }

    pub fn parts(self) -> Vec<&'a Matrix> {
        match self {
            Self::Stacked(parts) => parts.iter().collect(),
            Self::Alternating(parts) => parts.into(),
        }
    }

    pub fn descriptor(self) -> Result<Descriptor> {
        let (parts, first) = (self.parts(), &self.parts()[0].descriptor);
        let rows = parts.iter().map(|part| part.rows.len()).sum();
        Ok(Descriptor::new(first.format(), &[first.matrices(), rows, first.row_length()])?)
    }

    /// The reads of at most `most_rows` each that give all rows, in order. The rows of one entry's reads alternate.
    pub fn reads(self, most_rows: usize) -> Vec<Vec<Rows<'a>>> {
        match self {
            Self::Stacked(parts) => {
                parts.iter().flat_map(|part| runs(part, most_rows)).map(|rows| vec![rows]).collect()
            }
            Self::Alternating([gate, up]) => {
                runs(gate, most_rows).zip(runs(up, most_rows)).map(|(gate, up)| vec![gate, up]).collect()
            }
        }
    }

    /// For each row of one of the joined matrices, the index of its part, and its row in that part's tensor.
    pub fn origins(self) -> Vec<(usize, usize)> {
        match self {
            Self::Stacked(parts) => parts
                .iter()
                .enumerate()
                .flat_map(|(index, part)| part.rows.clone().map(move |row| (index, row)))
                .collect(),
            Self::Alternating([gate, up]) => {
                gate.rows.clone().zip(up.rows.clone()).flat_map(|(gate, up)| [(0, gate), (1, up)]).collect()
            }
        }
    }
}

fn runs(part: &Matrix, most_rows: usize) -> impl Iterator<Item = Rows<'_>> {
    let (matrices, all_rows) = (part.descriptor.matrices() as u64, part.descriptor.rows() as u64);
    let (first, count) = (part.rows.start as u64, part.rows.len() as u64);
    // Whole matrices follow each other in the file.
    let (run_count, run_rows) = if count == all_rows { (1, matrices * count) } else { (matrices, count) };
    (0..run_count).flat_map(move |run| {
        let start = run * all_rows + first;
        let end = start + run_rows;
        (start..end).step_by(most_rows).map(move |start| (part, start..end.min(start + most_rows as u64)))
    })
}
