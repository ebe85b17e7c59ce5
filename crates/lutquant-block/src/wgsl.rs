/// A WGSL file, under the name that imports and error messages use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Wgsl {
    /// Such as `matmul/gemv`.
    pub name: &'static str,
    /// Its contents.
    pub text: &'static str,
}

/// The file `NAME.wgsl` in the calling crate's `src`, named `CRATE/NAME`. Call it from a file in that folder.
#[doc(hidden)]
#[macro_export]
macro_rules! wgsl {
    ($name:literal) => {
        $crate::Wgsl { name: concat!(env!("CARGO_PKG_NAME"), "/", $name), text: include_str!(concat!($name, ".wgsl")) }
    };
}
