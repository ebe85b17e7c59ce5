use crate::Wgsl;
use crate::uniform::{Layout, Uniform};

/// A kernel's file, with what fills its slots and the values of its parameters. It is cheap to make and to compare;
/// [`compose`](Self::compose) turns it into WGSL.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Shader {
    /// The name of the kernel's file.
    pub kernel: &'static str,
    /// The Rust twin of the kernel's `args`.
    pub args: &'static Layout,
    pub label: String,
    /// Whether every index is within its array by construction, so that bounds checks may be left out.
    pub stays_in_bounds: bool,
    /// Those of other crates.
    pub(crate) files: Vec<Wgsl>,
    pub(crate) slots: Vec<(&'static str, &'static str)>,
    pub(crate) params: Vec<(&'static str, String)>,
}

impl Shader {
    pub fn new<Args: Uniform>(kernel: &'static str) -> Self {
        let (files, slots, params) = Default::default();
        let label = format!("lutquant {kernel}");
        Self { kernel, args: Args::LAYOUT, label, stays_in_bounds: false, files, slots, params }
    }

    /// Makes files of another crate known, as a kernel, an import or what fills a slot.
    pub fn files(mut self, files: &[Wgsl]) -> Self {
        self.files.extend(files);
        self
    }

    /// Fills `slot` with `file`. Several files may fill one slot together.
    pub fn slot(mut self, slot: &'static str, file: &'static str) -> Self {
        self.slots.push((slot, file));
        self
    }

    /// Overwrites the default of a parameter, in whichever of the shader's files declares it.
    pub fn param(mut self, name: &'static str, value: impl Value) -> Self {
        self.params.push((name, value.to_wgsl()));
        self
    }

    /// Sets the parameters of common/mma.wgsl.
    pub fn mma(self, dim: u32) -> Self {
        let fragment = |number: &str, role: &str| format!("coop_mat{dim}x{dim}<{number}, {role}>");
        self.param("MMA_DIM", dim)
            .param("FragA", fragment("f16", "A").as_str())
            .param("FragB", fragment("f16", "B").as_str())
            .param("Acc", fragment("f32", "C").as_str())
    }

    /// Fills the slot `subgroups`.
    pub fn subgroups(self, has_subgroups: bool) -> Self {
        self.slot("subgroups", if has_subgroups { "common/subgroups" } else { "common/no_subgroups" })
    }
}

/// What a parameter can be set to. A string is WGSL already: the name of a constant, or a type.
pub trait Value {
    fn to_wgsl(&self) -> String;
}

impl Value for u32 {
    fn to_wgsl(&self) -> String {
        format!("{self}u")
    }
}

impl Value for f32 {
    fn to_wgsl(&self) -> String {
        format!("{self:e}f")
    }
}

impl Value for bool {
    fn to_wgsl(&self) -> String {
        self.to_string()
    }
}

impl Value for &str {
    fn to_wgsl(&self) -> String {
        self.to_string()
    }
}

impl<Item: Value> Value for Vec<Item> {
    fn to_wgsl(&self) -> String {
        format!("array({})", self.iter().map(Value::to_wgsl).collect::<Vec<_>>().join(", "))
    }
}
