use std::fmt;

/// Declares [`ElementType`] from one table of `NAME = ggml id (weights per block, bytes per block)`.
macro_rules! element_types {
    (
        ggml { $($ggml:ident = $id:literal $ggml_block:expr,)* }
        safetensors { $($dtype:ident $dtype_block:expr,)* }
    ) => {
        /// How a tensor's weights are stored. It prints as the format's usual name, such as `IQ2_XXS`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[non_exhaustive]
        #[allow(non_camel_case_types, reason = "these are the names that users know")]
        pub enum ElementType {
            $(#[doc = concat!("ggml's type ", $id, ".")] $ggml,)*
            $(#[doc = "A safetensors dtype that ggml lacks."] $dtype,)*
            /// A GGUF type id that is retired, or newer than this crate.
            UnknownId(u32),
            /// A safetensors dtype that is newer than this crate. [`TensorInfo::refusal`](crate::TensorInfo::refusal)
            /// has its name.
            UnknownDtype,
        }

        impl ElementType {
            /// The type that a GGUF file means by `id`.
            pub const fn from_ggml_id(id: u32) -> Self {
                match id {
                    $($id => Self::$ggml,)*
                    _ => Self::UnknownId(id),
                }
            }

            /// The type's id in GGUF files, if it has one.
            pub const fn ggml_id(self) -> Option<u32> {
                match self {
                    $(Self::$ggml => Some($id),)*
                    Self::UnknownId(id) => Some(id),
                    _ => None,
                }
            }

            /// Weights and bytes per block.
            pub(crate) const fn block(self) -> Option<(u64, u64)> {
                match self {
                    $(Self::$ggml => Some($ggml_block),)*
                    $(Self::$dtype => Some($dtype_block),)*
                    Self::UnknownId(_) | Self::UnknownDtype => None,
                }
            }

            pub(crate) fn from_dtype(dtype: &str) -> Self {
                match dtype {
                    $(stringify!($ggml) if $ggml_block.0 == 1 => Self::$ggml,)*
                    $(stringify!($dtype) => Self::$dtype,)*
                    _ => Self::UnknownDtype,
                }
            }
        }
    };
}

element_types! {
    ggml {
        F32 = 0 (1, 4),
        F16 = 1 (1, 2),
        Q4_0 = 2 (32, 18),
        Q4_1 = 3 (32, 20),
        Q5_0 = 6 (32, 22),
        Q5_1 = 7 (32, 24),
        Q8_0 = 8 (32, 34),
        Q8_1 = 9 (32, 36),
        Q2_K = 10 (256, 84),
        Q3_K = 11 (256, 110),
        Q4_K = 12 (256, 144),
        Q5_K = 13 (256, 176),
        Q6_K = 14 (256, 210),
        Q8_K = 15 (256, 292),
        IQ2_XXS = 16 (256, 66),
        IQ2_XS = 17 (256, 74),
        IQ3_XXS = 18 (256, 98),
        IQ1_S = 19 (256, 50),
        IQ4_NL = 20 (32, 18),
        IQ3_S = 21 (256, 110),
        IQ2_S = 22 (256, 82),
        IQ4_XS = 23 (256, 136),
        I8 = 24 (1, 1),
        I16 = 25 (1, 2),
        I32 = 26 (1, 4),
        I64 = 27 (1, 8),
        F64 = 28 (1, 8),
        IQ1_M = 29 (256, 56),
        BF16 = 30 (1, 2),
        TQ1_0 = 34 (256, 54),
        TQ2_0 = 35 (256, 66),
        MXFP4 = 39 (32, 17),
        NVFP4 = 40 (64, 36),
        Q1_0 = 41 (128, 18),
        Q2_0 = 42 (64, 18),
    }
    safetensors {
        BOOL (1, 1),
        U8 (1, 1),
        U16 (1, 2),
        U32 (1, 4),
        U64 (1, 8),
        C64 (1, 8),
        F4 (2, 1),
        F6_E2M3 (4, 3),
        F6_E3M2 (4, 3),
        F8_E4M3 (1, 1),
        F8_E4M3FNUZ (1, 1),
        F8_E5M2 (1, 1),
        F8_E5M2FNUZ (1, 1),
        F8_E8M0 (1, 1),
    }
}

impl ElementType {
    /// The bytes that `weights` weights take. `None` if the type is unknown, they are not a whole number of blocks, or
    /// the size overflows.
    pub fn size_in_bytes(self, weights: u64) -> Option<u64> {
        let (block_weights, block_bytes) = self.block()?;
        weights.is_multiple_of(block_weights).then(|| (weights / block_weights).checked_mul(block_bytes))?
    }

    /// Whether the stored numbers are the weights themselves, at 16 bits or more.
    pub(crate) fn is_plain_float(self) -> bool {
        matches!(self, Self::F16 | Self::BF16 | Self::F32 | Self::F64)
    }
}

impl fmt::Display for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UnknownId(id) => f.pad(&format!("type {id}")),
            Self::UnknownDtype => f.pad("unknown"),
            named => f.pad(&format!("{named:?}")),
        }
    }
}
