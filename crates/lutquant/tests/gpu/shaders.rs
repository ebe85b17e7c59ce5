//! Every shader of the catalogue, through naga alone. These tests need no device.

use std::collections::HashSet;
use std::sync::LazyLock;

use lutquant::Format;
use lutquant::catalogue::{DeviceClass, Entry, entries};
use lutquant_shaders::Shader;
use lutquant_testkit::shaders::{assert_fragments_are_aligned, assert_matches_host, workgroup_bytes};
use naga::back::{hlsl, msl, spv};
use naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};
use naga::{
    AddressSpace, ArraySize, BinaryOperator, Block, Expression, Function, Handle, MathFunction, Module, ScalarKind,
    Statement, TypeInner,
};

struct Parsed {
    entry: Entry,
    module: Module,
    info: ModuleInfo,
}

static CATALOGUE: LazyLock<Result<Vec<Parsed>, String>> = LazyLock::new(|| {
    let parse_entry = |entry: Entry| {
        let parsed = parse(&entry.source(), capabilities_of(entry.device));
        let (module, info) = parsed.map_err(|error| format!("{}: {error}", entry.name))?;
        Ok(Parsed { entry, module, info })
    };
    entries().into_iter().map(parse_entry).collect()
});

fn catalogue() -> &'static [Parsed] {
    CATALOGUE.as_ref().unwrap_or_else(|error| panic!("{error}"))
}

fn capabilities_of(device: DeviceClass) -> Capabilities {
    match device {
        DeviceClass::Bare => Capabilities::empty(),
        DeviceClass::Browser | DeviceClass::Metal => Capabilities::SUBGROUP,
        DeviceClass::Discrete => {
            let subgroups = Capabilities::SUBGROUP | Capabilities::SUBGROUP_BARRIER;
            subgroups | Capabilities::SHADER_FLOAT16 | Capabilities::COOPERATIVE_MATRIX
        }
    }
}

fn parse(source: &str, capabilities: Capabilities) -> Result<(Module, ModuleInfo), String> {
    let module = naga::front::wgsl::parse_str(source).map_err(|error| error.emit_to_string(source))?;
    let info = Validator::new(ValidationFlags::all(), capabilities).validate(&module);
    Ok((module, info.map_err(|error| error.emit_to_string(source))?))
}

#[test]
fn every_format_has_a_valid_matmul_for_every_class_of_device() {
    for format in Format::ALL {
        let is_of_format = |name: &str| name.starts_with("matmul/") && name.contains(&format!(" {format} "));
        let matmuls = catalogue().iter().filter(|parsed| is_of_format(&parsed.entry.name));
        let devices: HashSet<_> = matmuls.map(|parsed| parsed.entry.device).collect();
        assert_eq!(devices.len(), DeviceClass::ALL.len(), "{format}");
    }
}

#[test]
fn every_format_has_the_kernels_for_many_columns() {
    for format in Format::ALL {
        for kernel in ["gemm", "tiled"] {
            let start = format!("matmul/{kernel} {format} ");
            assert!(catalogue().iter().any(|parsed| parsed.entry.name.starts_with(&start)), "{start}");
        }
    }
}

#[test]
fn every_kernel_is_in_the_catalogue_and_is_what_the_host_takes_it_for() {
    let mut kernels = HashSet::new();
    for Parsed { entry, .. } in catalogue().iter().filter(|parsed| kernels.insert(parsed.entry.shader.kernel)) {
        assert_matches_host(&entry.shader);
    }
    let all = lutquant_shaders::FILES.iter().filter(|file| file.text.contains("@compute"));
    assert_eq!(kernels, all.map(|file| file.name).collect());
}

#[test]
#[should_panic(expected = "the uniform of e2m1/convert")]
fn a_twin_whose_fields_are_swapped_is_noticed() {
    lutquant_shaders::uniform! {
        struct Arena { output_start: u32, input_start: u32, input_is_in_output: u32, output_halves: u32 }
    }
    assert_matches_host(&Shader::new::<Arena>("e2m1/convert").slot("method", "e2m1/methods"));
}

#[test]
fn cooperative_kernels_keep_their_fragments_aligned() {
    let modules: Vec<_> =
        catalogue().iter().map(|parsed| &parsed.module).filter(|module| is_cooperative(module)).collect();
    assert!(!modules.is_empty());
    modules.into_iter().for_each(assert_fragments_are_aligned);
}

#[test]
fn all_translate_to_spir_v() {
    let options = spv::Options { lang_version: (1, 6), ..Default::default() };
    for Parsed { entry, module, info } in catalogue() {
        spv::write_vec(module, info, &options, None).unwrap_or_else(|error| panic!("{}: {error}", entry.name));
    }
}

#[test]
fn all_but_the_cooperative_translate_to_msl() {
    let options = msl::Options { lang_version: (2, 3), ..Default::default() };
    for Parsed { entry, module, info } in catalogue().iter().filter(|parsed| !is_cooperative(&parsed.module)) {
        let written = msl::write_string(module, info, &options, &Default::default());
        let (_, translation) = written.unwrap_or_else(|error| panic!("{}: {error}", entry.name));
        assert!(translation.entry_point_names.iter().all(Result::is_ok), "{}", entry.name);
    }
}

#[test]
fn all_but_the_cooperative_translate_to_hlsl() {
    for Parsed { entry, module, info } in catalogue().iter().filter(|parsed| !is_cooperative(&parsed.module)) {
        // FXC stops at 5.1.
        let shader_model = if entry.is_baseline() { hlsl::ShaderModel::V5_1 } else { hlsl::ShaderModel::V6_4 };
        let options = hlsl::Options { shader_model, ..Default::default() };
        let written = hlsl::Writer::new(&mut String::new(), &options, &Default::default()).write(module, info, None);
        let reflection = written.unwrap_or_else(|error| panic!("{}: {error}", entry.name));
        assert!(reflection.entry_point_names.iter().all(Result::is_ok), "{}", entry.name);
    }
}

#[test]
fn workgroups_keep_to_their_claim_and_to_the_limits() {
    for Parsed { entry, module, .. } in catalogue() {
        let (name, limits, bytes) = (&entry.name, entry.device.limits(), workgroup_bytes(module));
        assert!(entry.workgroup_bytes.is_none_or(|claim| bytes <= claim), "{name} takes {bytes} bytes");
        assert!(bytes <= limits.max_compute_workgroup_storage_size, "{name} takes {bytes} bytes");
        let threads: u32 = module.entry_points[0].workgroup_size.iter().product();
        assert!(threads <= limits.max_compute_invocations_per_workgroup, "{name} has {threads} threads");
        let is_storage = |global: &naga::GlobalVariable| matches!(global.space, AddressSpace::Storage { .. });
        let buffers = module.global_variables.iter().filter(|(_, global)| is_storage(global)).count() as u32;
        assert!(buffers <= limits.max_storage_buffers_per_shader_stage, "{name} binds {buffers} buffers");
    }
}

#[test]
fn none_holds_a_construct_that_other_compilers_mishandle() {
    for Parsed { entry, module, info } in catalogue() {
        let mut traps = traps_in(module, info);
        let is_for_all = |trap| matches!(trap, Trap::ConstArrayIndexed | Trap::StructInput | Trap::FloatBitsMultiplied);
        traps.retain(|&trap| entry.is_baseline() || is_for_all(trap));
        assert!(traps.is_empty(), "{}: {traps:?}", entry.name);
        let has_directive =
            entry.source().lines().any(|line| line.starts_with("enable") || line.starts_with("requires"));
        assert!(!(entry.is_baseline() && has_directive), "{}", entry.name);
    }
}

#[test]
fn each_trap_is_noticed() {
    for (source, trap) in [
        ("fn f(i: u32) { var v: vec4<f32>; if i > 0u { v[i] = 1.0; } }", Trap::VectorStoreIndexed),
        ("fn f(i: u32) -> i32 { return dot4I8Packed(i, i); }", Trap::LanguageExtension),
        ("fn g(p: ptr<function, u32>) {} fn f() { var a: array<u32, 2>; g(&a[1]); }", Trap::LanguageExtension),
        ("override N = 4u; var<workgroup> a: array<u32, N>;", Trap::OverrideSizedArray),
        ("const A = array(1u, 2u); fn f(i: u32) -> u32 { return A[i]; }", Trap::ConstArrayIndexed),
        ("fn f(i: u32) -> u32 { const a = array(1u, 2u); return a[i]; }", Trap::ConstArrayIndexed),
        (
            "struct In { @builtin(workgroup_id) id: vec3<u32> } @compute @workgroup_size(1) fn main(input: In) {}",
            Trap::StructInput,
        ),
        ("fn f(x: f32, one: u32) -> u32 { return bitcast<u32>(x * x) * one; }", Trap::FloatBitsMultiplied),
    ] {
        let (module, info) = parse(source, Capabilities::empty()).unwrap();
        assert_eq!(traps_in(&module, &info), [trap], "{source}");
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Trap {
    /// FXC refuses a store to `v[i]`.
    VectorStoreIndexed,
    /// Safari fails silently on this and the next.
    LanguageExtension,
    OverrideSizedArray,
    /// Drivers copy the array for every thread, or every look-up.
    ConstArrayIndexed,
    /// naga writes HLSL that DXC refuses, if a subgroup's built-in value comes to `main` within a struct.
    StructInput,
    /// Given `bitcast<u32>(a * b) * c` in a loop, NVIDIA's compiler may multiply `b` by `c` beforehand, as floats.
    FloatBitsMultiplied,
}

fn traps_in(module: &Module, info: &ModuleInfo) -> Vec<Trap> {
    let mut traps = Vec::new();
    if module.types.iter().any(|(_, ty)| matches!(ty.inner, TypeInner::Array { size: ArraySize::Pending(_), .. })) {
        traps.push(Trap::OverrideSizedArray);
    }
    if module.entry_points.iter().flat_map(|entry| &entry.function.arguments).any(|input| input.binding.is_none()) {
        traps.push(Trap::StructInput);
    }
    let entry_points = module.entry_points.iter().enumerate();
    let entry_points = entry_points.map(|(index, entry)| (&entry.function, info.get_entry_point(index)));
    for (function, info) in module.functions.iter().map(|(handle, body)| (body, &info[handle])).chain(entry_points) {
        let type_of = |expression: Handle<Expression>| info[expression].ty.inner_with(&module.types);
        let is_float_bits = |operand: Handle<Expression>| match function.expressions[operand] {
            Expression::Bitcast { expr, .. } => type_of(expr).scalar_kind() == Some(ScalarKind::Float),
            _ => false,
        };
        for (_, expression) in function.expressions.iter() {
            match *expression {
                Expression::Access { base, .. }
                    if matches!(type_of(base), TypeInner::Array { .. }) && is_constant(function, base) =>
                {
                    traps.push(Trap::ConstArrayIndexed)
                }
                Expression::Math { fun, .. } if is_packed_integer_function(fun) => traps.push(Trap::LanguageExtension),
                Expression::Binary { op: BinaryOperator::Multiply, left, right }
                    if is_float_bits(left) || is_float_bits(right) =>
                {
                    traps.push(Trap::FloatBitsMultiplied)
                }
                _ => {}
            }
        }
        let points_to_vector = |pointer| {
            let target = type_of(pointer).pointer_base_type();
            target.is_some_and(|ty| matches!(ty.inner_with(&module.types), TypeInner::Vector { .. }))
        };
        // Without an extension, a pointer argument is a whole private or function variable.
        let is_unrestricted = |&argument: &Handle<Expression>| {
            let is_part =
                matches!(function.expressions[argument], Expression::Access { .. } | Expression::AccessIndex { .. });
            let space = type_of(argument).pointer_space();
            space.is_some_and(|space| is_part || !matches!(space, AddressSpace::Function | AddressSpace::Private))
        };
        visit(&function.body, &mut |statement| match statement {
            Statement::Store { pointer, .. } => {
                if matches!(function.expressions[*pointer], Expression::Access { base, .. } if points_to_vector(base)) {
                    traps.push(Trap::VectorStoreIndexed);
                }
            }
            Statement::Call { arguments, .. } if arguments.iter().any(is_unrestricted) => {
                traps.push(Trap::LanguageExtension)
            }
            _ => {}
        });
    }
    traps
}

fn is_constant(function: &Function, expression: Handle<Expression>) -> bool {
    match &function.expressions[expression] {
        Expression::Constant(_) | Expression::Literal(_) | Expression::ZeroValue(_) => true,
        Expression::Splat { value, .. } => is_constant(function, *value),
        Expression::Compose { components, .. } => components.iter().all(|&part| is_constant(function, part)),
        _ => false,
    }
}

fn is_packed_integer_function(function: MathFunction) -> bool {
    use MathFunction::*;
    [Dot4I8Packed, Dot4U8Packed, Pack4xI8, Pack4xU8, Pack4xI8Clamp, Pack4xU8Clamp, Unpack4xI8, Unpack4xU8]
        .contains(&function)
}

fn is_cooperative(module: &Module) -> bool {
    module.types.iter().any(|(_, ty)| matches!(ty.inner, TypeInner::CooperativeMatrix { .. }))
}

fn visit(block: &Block, visitor: &mut impl FnMut(&Statement)) {
    for statement in block.iter() {
        visitor(statement);
        let inner = match statement {
            Statement::Block(body) => vec![body],
            Statement::If { accept, reject, .. } => vec![accept, reject],
            Statement::Loop { body, continuing, .. } => vec![body, continuing],
            Statement::Switch { cases, .. } => cases.iter().map(|case| &case.body).collect(),
            _ => Vec::new(),
        };
        inner.into_iter().for_each(|block| visit(block, visitor));
    }
}

#[test]
fn every_table_can_be_a_const_array_for_the_benchmark() {
    let kernel = lutquant::Kernel::parse("f32:1.1.8.1.1").map(lutquant::Kernel::with_const_table);
    for &format in Format::ALL.iter().filter(|format| format.has_table()) {
        let weights = lutquant::Descriptor::new(format, &[16, 256]).unwrap();
        let entry = lutquant::catalogue::matmul(&weights, 1, Default::default(), DeviceClass::Bare, kernel).unwrap();
        parse(&entry.source(), Capabilities::empty()).unwrap_or_else(|error| panic!("{format}: {error}"));
    }
}
