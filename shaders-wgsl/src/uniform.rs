//! The Rust twins of WGSL's uniform structs. A test holds each against naga's reading of its kernel.

use bytemuck::Pod;

/// A type whose bytes a shader reads.
pub trait Uniform: Pod {
    const LAYOUT: &'static Layout;
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    /// As WGSL writes it.
    pub name: &'static str,
    pub size: usize,
    /// Each field's name, offset and type.
    pub fields: &'static [(&'static str, usize, &'static Layout)],
}

impl Uniform for u32 {
    const LAYOUT: &'static Layout = &Layout { name: "u32", size: 4, fields: &[] };
}

impl Uniform for f32 {
    const LAYOUT: &'static Layout = &Layout { name: "f32", size: 4, fields: &[] };
}

impl Uniform for [u32; 2] {
    const LAYOUT: &'static Layout = &Layout { name: "vec2<u32>", size: 8, fields: &[] };
}

/// Declares the twin of a WGSL struct, with the same name and fields.
#[doc(hidden)]
#[macro_export]
macro_rules! uniform {
    ($(#[$meta:meta])* $visibility:vis struct $name:ident { $($field:ident: $ty:ty),+ $(,)? }) => {
        $(#[$meta])*
        #[repr(C)]
        #[derive(Clone, Copy, Debug, Default, bytemuck::Pod, bytemuck::Zeroable)]
        $visibility struct $name {
            $(pub $field: $ty),+
        }

        impl $crate::uniform::Uniform for $name {
            const LAYOUT: &'static $crate::uniform::Layout = &$crate::uniform::Layout {
                name: stringify!($name),
                size: size_of::<Self>(),
                fields: &[$((
                    stringify!($field),
                    std::mem::offset_of!(Self, $field),
                    <$ty as $crate::uniform::Uniform>::LAYOUT,
                )),+],
            };
        }
    };
}
