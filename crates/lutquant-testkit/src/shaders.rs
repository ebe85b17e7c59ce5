//! Holds what the host takes a kernel to be against naga's reading of it.

use lutquant_shaders::syntax::Binding;
use lutquant_shaders::uniform::Layout;
use lutquant_shaders::{Compiler, Shader, Source};
use naga::common::wgsl::TypeContext;
use naga::{AddressSpace, Handle, Module, StorageAccess, Type, TypeInner};

/// Bindings count up from 0 in group 0 and have the kinds that the composer found. The first has the name, the
/// fields, their offsets and types, and the size of its Rust twin.
#[track_caller]
pub fn assert_matches_host(shader: &Shader) {
    let (source, module) = parse(shader);
    let bound: Vec<_> =
        module.global_variables.iter().filter_map(|(_, global)| Some((global.binding?, global))).collect();
    let found = bound.iter().map(|(at, global)| (at.group, at.binding, kind_of(global.space)));
    let expected = (0..).zip(&source.bindings).map(|(index, &kind)| (0, index, Some(kind)));
    assert_eq!(Vec::from_iter(found), Vec::from_iter(expected), "the bindings of {}", shader.kernel);
    assert_eq!(describe_wgsl(&module, bound[0].1.ty), describe_twin(shader.args), "the uniform of {}", shader.kernel);
}

/// The composed shader, and naga's reading of it.
#[track_caller]
pub fn parse(shader: &Shader) -> (Source, Module) {
    let source = shader.compose(Compiler::Naga).unwrap_or_else(|fault| panic!("{fault}"));
    let module = naga::front::wgsl::parse_str(&source.text).unwrap_or_else(|error| {
        panic!("{}", source.explain(error.message(), error.location(&source.text).map(|at| at.line_number)))
    });
    (source, module)
}

/// As WebGPU counts them, with each variable rounded up to 16 bytes.
pub fn workgroup_bytes(module: &Module) -> u32 {
    workgroup_variables(module).map(|(_, size)| size.next_multiple_of(16)).sum()
}

/// What common/mma.wgsl asks of workgroup memory. No software adapter notices a breach.
#[track_caller]
pub fn assert_fragments_are_aligned(module: &Module) {
    for (name, size) in workgroup_variables(module) {
        assert!(size.is_multiple_of(16), "{name} has {size} bytes");
    }
}

/// The name and the bytes of each.
fn workgroup_variables(module: &Module) -> impl Iterator<Item = (&str, u32)> {
    let shared = module.global_variables.iter().filter(|(_, global)| global.space == AddressSpace::WorkGroup);
    shared.map(|(_, global)| {
        (global.name.as_deref().unwrap_or_default(), module.types[global.ty].inner.size(module.to_ctx()))
    })
}

fn kind_of(space: AddressSpace) -> Option<Binding> {
    match space {
        AddressSpace::Uniform => Some(Binding::Uniform),
        AddressSpace::Storage { access } if access.contains(StorageAccess::STORE) => Some(Binding::ReadWrite),
        AddressSpace::Storage { .. } => Some(Binding::Read),
        _ => None,
    }
}

fn describe_wgsl(module: &Module, ty: Handle<Type>) -> String {
    let inner = &module.types[ty].inner;
    let size = inner.size(module.to_ctx()) as usize;
    let TypeInner::Struct { members, .. } = inner else {
        return describe(&module.to_ctx().type_to_string(ty), size, Vec::new());
    };
    let fields = members.iter().map(|member| {
        (member.name.as_deref().unwrap_or_default(), member.offset as usize, describe_wgsl(module, member.ty))
    });
    describe(module.types[ty].name.as_deref().unwrap_or_default(), size, fields.collect())
}

fn describe_twin(layout: &Layout) -> String {
    let fields = layout.fields.iter().map(|&(name, offset, ty)| (name, offset, describe_twin(ty)));
    describe(layout.name, layout.size, fields.collect())
}

fn describe(name: &str, size: usize, fields: Vec<(&str, usize, String)>) -> String {
    let fields: String = fields.iter().map(|(name, offset, ty)| format!(" {name} at {offset}: {ty};")).collect();
    format!("{name} ({size} bytes{fields})")
}
