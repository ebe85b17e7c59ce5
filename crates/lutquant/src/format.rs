use std::fmt;
use std::str::FromStr;

use lutquant_block::spec::Spec;

use crate::Error;

macro_rules! formats {
    ($($feature:literal $family:ident: $($block:ident $name:literal),+;)+) => {
        /// A weight format. Each family of them is a cargo feature, on by default.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Format {
            $($(#[cfg(feature = $feature)] #[doc = concat!("ggml's `", $name, "`.")] $block,)+)+
        }

        impl Format {
            /// Every format of the enabled families.
            pub const ALL: &[Self] = &[$($(#[cfg(feature = $feature)] Self::$block,)+)+];

            #[doc(hidden)]
            pub fn spec(self) -> &'static Spec {
                match self {
                    $($(#[cfg(feature = $feature)] Self::$block => const { &Spec::of::<$family::$block>() },)+)+
                }
            }
        }
    };
}

formats! {
    "iq1" lutquant_iq1: Iq1S "IQ1_S", Iq1M "IQ1_M";
    "iq2" lutquant_iq2: Iq2Xxs "IQ2_XXS", Iq2Xs "IQ2_XS", Iq2S "IQ2_S";
    "iq3" lutquant_iq3: Iq3Xxs "IQ3_XXS", Iq3S "IQ3_S";
    "iq4" lutquant_iq4: Iq4Nl "IQ4_NL", Iq4Xs "IQ4_XS";
    "fp4" lutquant_fp4: Mxfp4 "MXFP4", Nvfp4 "NVFP4";
    "linear" lutquant_linear: Q2K "Q2_K", Q3K "Q3_K", Q4K "Q4_K", Q5K "Q5_K", Q6K "Q6_K",
        Q4_0 "Q4_0", Q4_1 "Q4_1", Q5_0 "Q5_0", Q5_1 "Q5_1", Q8_0 "Q8_0", F16 "F16", Bf16 "BF16", F32 "F32",
        Q1_0 "Q1_0", Q2_0 "Q2_0", Tq1_0 "TQ1_0", Tq2_0 "TQ2_0";
}

impl Format {
    /// The format with this type id in a GGUF file.
    pub fn from_ggml_id(id: u32) -> Option<Self> {
        Self::ALL.iter().copied().find(|format| format.ggml_id() == id)
    }

    /// The format's type id in a GGUF file.
    pub fn ggml_id(self) -> u32 {
        self.spec().ggml_id
    }

    /// The format's name in ggml, such as `IQ2_XXS`.
    pub fn name(self) -> &'static str {
        self.spec().name
    }

    /// The weights in one block. A row is a whole number of blocks.
    pub fn block_weights(self) -> usize {
        self.spec().block_weights
    }

    /// The bytes of one block in a file.
    pub fn block_bytes(self) -> usize {
        self.spec().block_bytes
    }

    /// Whether the format decodes through a lookup table.
    pub fn has_table(self) -> bool {
        self.spec().decoder.table.is_some()
    }
}

impl fmt::Display for Format {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

/// Reads a format's name, in either case.
impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let found = Self::ALL.iter().copied().find(|format| format.name().eq_ignore_ascii_case(name));
        found.ok_or_else(|| Error::UnsupportedFormat { name: name.escape_debug().to_string() })
    }
}
