//! Joins WGSL files under a generated header of `const` and `alias` lines.

use std::collections::BTreeMap;
use std::fmt::Display;

use crate::unroll::unroll;

/// A whole shader, whose entry point is `main`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Shader {
    pub label: String,
    /// The bindings of group 0, in order.
    pub bindings: &'static [Binding],
    pub shared_group: SharedGroup,
    /// Whether every index is within its array by construction, so that bounds checks may be left out.
    pub stays_in_bounds: bool,
    uses_subgroups: bool,
    text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binding {
    Uniform,
    Read,
    Write,
}

/// What group 1 holds. It is apart from group 0 so that the workspace can be replaced under calls that are bound.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SharedGroup {
    None,
    /// Two read-only bindings: the caller's inputs, or twice the workspace.
    Inputs,
    /// The workspace, writable.
    Workspace,
}

/// Browsers demand `enable subgroups;`, and naga rejects it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compiler {
    Naga,
    Browser,
}

impl Shader {
    pub fn source(&self, compiler: Compiler) -> String {
        let enable = if self.uses_subgroups && compiler == Compiler::Browser { "enable subgroups;\n" } else { "" };
        format!("{enable}{}", self.text)
    }
}

#[derive(Debug, Default)]
pub struct Composer {
    directives: String,
    header: String,
    /// The `u32` constants, which may bound an unrolled loop.
    counts: BTreeMap<&'static str, u32>,
    files: Vec<&'static str>,
    uses_subgroups: bool,
}

impl Composer {
    /// Enables square cooperative matrices of `SIDE`, as the types `Left` and `Right` in f16, and `Sum` in f32.
    pub fn cooperative_matrices(&mut self, side: u32) -> &mut Self {
        // naga counts every variable as non-uniform, and so would refuse them in any loop.
        self.directives += "enable f16;\nenable wgpu_cooperative_matrix;\ndiagnostic(off, derivative_uniformity);\n";
        self.enable_subgroups()
            .count("SIDE", side)
            .alias("Left", format_args!("coop_mat{side}x{side}<f16, A>"))
            .alias("Right", format_args!("coop_mat{side}x{side}<f16, B>"))
            .alias("Sum", format_args!("coop_mat{side}x{side}<f32, C>"))
    }

    pub fn enable_subgroups(&mut self) -> &mut Self {
        self.uses_subgroups = true;
        self
    }

    pub fn count(&mut self, name: &'static str, value: u32) -> &mut Self {
        self.counts.insert(name, value);
        self.constant(name, format_args!("{value}u"))
    }

    /// The value of a count that has been set.
    pub fn count_of(&self, name: &str) -> u32 {
        self.counts[name]
    }

    pub fn flag(&mut self, name: &str, value: bool) -> &mut Self {
        self.constant(name, value)
    }

    /// An array of `items`, which are WGSL expressions.
    pub fn array(&mut self, name: &str, items: impl Iterator<Item = String>) -> &mut Self {
        self.constant(name, format_args!("array({})", items.collect::<Vec<_>>().join(", ")))
    }

    pub fn alias(&mut self, name: &str, ty: impl Display) -> &mut Self {
        self.header += &format!("alias {name} = {ty};\n");
        self
    }

    pub fn file(&mut self, text: &'static str) -> &mut Self {
        self.files.push(text);
        self
    }

    pub fn finish(&self, label: String, bindings: &'static [Binding], shared_group: SharedGroup) -> Shader {
        let mut text = format!("{}{}", self.directives, self.header);
        for file in &self.files {
            text.push('\n');
            unroll(&file.lines().collect::<Vec<_>>(), &self.counts, &mut text);
        }
        Shader { label, bindings, shared_group, stays_in_bounds: false, uses_subgroups: self.uses_subgroups, text }
    }

    fn constant(&mut self, name: &str, value: impl Display) -> &mut Self {
        self.header += &format!("const {name} = {value};\n");
        self
    }
}
