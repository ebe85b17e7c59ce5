//! Operands between guard zones, in buffers of their own or all in one.

use anyhow::{Result, ensure};
use lutquant::{Context, FloatType, View, reference, wgpu};

/// Repeated, these bytes are a NaN in every float type.
const SENTINEL: [u8; 2] = 0x7FC1u16.to_le_bytes();

#[derive(Clone, Copy, PartialEq)]
pub enum Placement {
    Apart,
    /// In one buffer, at offsets that are multiples of only 4 bytes.
    Arena,
}

pub struct Operand {
    gpu: Context,
    buffer: wgpu::Buffer,
    start: usize,
    length: usize,
    guard: usize,
}

impl Placement {
    pub async fn place<const N: usize>(self, gpu: &Context, contents: [&[u8]; N]) -> Result<[Operand; N]> {
        let guard = if self == Self::Arena { 68 } else { 256 };
        let zones = contents.map(|bytes| {
            let mut zone = SENTINEL.repeat(guard + bytes.len().next_multiple_of(4) / 2);
            zone[guard..][..bytes.len()].copy_from_slice(bytes);
            zone
        });
        let arena = if self == Self::Arena { Some(gpu.create_buffer(&zones.concat()).await?) } else { None };
        let (mut places, mut offset) = (Vec::new(), 0);
        for zone in &zones {
            places.push(match &arena {
                Some(arena) => (arena.clone(), offset + guard),
                None => (gpu.create_buffer(zone).await?, guard),
            });
            offset += zone.len();
        }
        Ok(std::array::from_fn(|index| {
            let (buffer, start) = places[index].clone();
            Operand { gpu: gpu.clone(), buffer, start, length: contents[index].len(), guard }
        }))
    }

    /// The end of a test's name.
    pub fn suffix(self) -> &'static str {
        if self == Self::Arena { ", in an arena" } else { "" }
    }
}

impl Operand {
    pub fn view(&self) -> View<'_> {
        self.buffer.slice(self.start as u64..self.end() as u64).into()
    }

    /// The numbers, unless a byte around them has changed.
    pub async fn read(&self, number: FloatType) -> Result<Vec<f32>> {
        let zone = self.buffer.slice((self.start - self.guard) as u64..(self.end() + self.guard) as u64);
        let zone: Vec<u8> = self.gpu.read(zone).await?;
        let (before, rest) = zone.split_at(self.guard);
        let (bytes, behind) = rest.split_at(self.length);
        ensure!(before.chunks(2).chain(behind.chunks(2)).all(|pair| pair == SENTINEL), "a guard zone was written");
        Ok(reference::widen(bytes, number))
    }

    fn end(&self) -> usize {
        self.start + self.length.next_multiple_of(4)
    }
}

/// The contents of an output before it is written.
pub fn blank(count: usize, number: FloatType) -> Vec<u8> {
    SENTINEL.repeat(count * number.size() / 2)
}

pub fn bytes<T: bytemuck::Pod>(values: &[T]) -> &[u8] {
    bytemuck::cast_slice(values)
}
