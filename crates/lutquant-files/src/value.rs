use std::borrow::Cow;
use std::fmt;

use crate::Escaped;

/// Declares [`Value`] and [`Array`], which have a variant for each of GGUF's value types.
macro_rules! value_types {
    ($($(#[$doc:meta])* $variant:ident($item:ty),)*) => {
        /// One metadata value. It prints on one line, escaped, with long strings and arrays cut short.
        #[derive(Clone, Debug, PartialEq)]
        #[non_exhaustive]
        pub enum Value {
            $($(#[$doc])* $variant($item),)*
        }

        /// A metadata array. All its items have one type.
        #[derive(Clone, Debug, PartialEq)]
        #[non_exhaustive]
        pub enum Array {
            $(#[doc = concat!("Items like [`Value::", stringify!($variant), "`].")] $variant(Vec<$item>),)*
        }

        impl Array {
            /// The number of items.
            pub fn len(&self) -> usize {
                match self {
                    $(Self::$variant(items) => items.len(),)*
                }
            }

            /// A copy of one item.
            pub fn get(&self, index: usize) -> Option<Value> {
                match self {
                    $(Self::$variant(items) => items.get(index).cloned().map(Value::$variant),)*
                }
            }
        }

        $(
            impl From<$item> for Value {
                fn from(item: $item) -> Self {
                    Self::$variant(item)
                }
            }

            impl From<Vec<$item>> for Value {
                fn from(items: Vec<$item>) -> Self {
                    Self::Array(Array::$variant(items))
                }
            }
        )*
    };
}

value_types! {
    /// An unsigned 8-bit integer.
    U8(u8),
    /// A signed 8-bit integer.
    I8(i8),
    /// An unsigned 16-bit integer.
    U16(u16),
    /// A signed 16-bit integer.
    I16(i16),
    /// An unsigned 32-bit integer.
    U32(u32),
    /// A signed 32-bit integer.
    I32(i32),
    /// An unsigned 64-bit integer.
    U64(u64),
    /// A signed 64-bit integer.
    I64(i64),
    /// A 32-bit float.
    F32(f32),
    /// A 64-bit float.
    F64(f64),
    /// A truth value.
    Bool(bool),
    /// A string.
    String(Text),
    /// An array.
    Array(Array),
}

impl Value {
    /// An integer of any width, if it is not negative. Writers differ in the width that they give a key.
    pub fn as_u64(&self) -> Option<u64> {
        self.integer()?.try_into().ok()
    }

    /// An integer of any width, if it fits.
    pub fn as_i64(&self) -> Option<i64> {
        self.integer()?.try_into().ok()
    }

    /// Any number, rounded to `f64`.
    pub fn as_f64(&self) -> Option<f64> {
        match *self {
            Self::F32(number) => Some(number.into()),
            Self::F64(number) => Some(number),
            _ => self.integer().map(|number| number as f64),
        }
    }

    /// Any number, rounded to `f32`.
    pub fn as_f32(&self) -> Option<f32> {
        self.as_f64().map(|number| number as f32)
    }

    /// A truth value.
    pub fn as_bool(&self) -> Option<bool> {
        if let Self::Bool(truth) = self { Some(*truth) } else { None }
    }

    /// A string, if it is valid UTF-8.
    pub fn as_str(&self) -> Option<&str> {
        if let Self::String(text) = self { str::from_utf8(text.as_bytes()).ok() } else { None }
    }

    /// An array of any type.
    pub fn as_array(&self) -> Option<&Array> {
        if let Self::Array(array) = self { Some(array) } else { None }
    }

    /// An array of strings, such as a vocabulary.
    pub fn as_strings(&self) -> Option<&[Text]> {
        if let Self::Array(Array::String(texts)) = self { Some(texts) } else { None }
    }

    fn integer(&self) -> Option<i128> {
        Some(match *self {
            Self::U8(number) => number.into(),
            Self::I8(number) => number.into(),
            Self::U16(number) => number.into(),
            Self::I16(number) => number.into(),
            Self::U32(number) => number.into(),
            Self::I32(number) => number.into(),
            Self::U64(number) => number.into(),
            Self::I64(number) => number.into(),
            _ => return None,
        })
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::String(text.into())
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN_CHARACTERS: usize = 80;
        const SHOWN_ITEMS: usize = 4;

        match self {
            Self::F32(number) => write!(f, "{number:?}"),
            Self::F64(number) => write!(f, "{number:?}"),
            Self::Bool(truth) => write!(f, "{truth}"),
            Self::String(text) => {
                let text = text.to_str();
                match text.char_indices().nth(SHOWN_CHARACTERS) {
                    Some((end, _)) => write!(f, "\"{}\"... ({} bytes)", Escaped(&text[..end]), text.len()),
                    None => write!(f, "\"{}\"", Escaped(text)),
                }
            }
            Self::Array(array) => {
                let shown = array.iter().take(SHOWN_ITEMS).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
                match array.len() {
                    ..=SHOWN_ITEMS => write!(f, "[{shown}]"),
                    length => write!(f, "[{shown}, ...] ({length} items)"),
                }
            }
            integer => write!(f, "{}", integer.integer().ok_or(fmt::Error)?),
        }
    }
}

impl Array {
    /// Whether there are no items.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Copies of the items, in order.
    pub fn iter(&self) -> impl Iterator<Item = Value> {
        (0..).map_while(|index| self.get(index))
    }
}

/// A string from a file. It is kept as bytes, because some vocabularies hold tokens that are not UTF-8.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Text(Box<[u8]>);

impl Text {
    /// The bytes, exactly as stored.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// The text, with U+FFFD for anything that is not UTF-8.
    pub fn to_str(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.0)
    }
}

impl From<&[u8]> for Text {
    fn from(bytes: &[u8]) -> Self {
        Self(bytes.into())
    }
}

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        text.as_bytes().into()
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\"", self.0.escape_ascii())
    }
}
