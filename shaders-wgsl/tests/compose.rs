//! The composer, on a kernel of a few lines.

use lutquant_shaders::syntax::Binding;
use lutquant_shaders::{Compiler, Shader, Wgsl};

const KERNEL: &str = "\
// import test/library: TWICE
// slot action: act
const COUNT = 1u; // param: how often
const FIXED = 3u;
@group(0) @binding(0) var<uniform> args: u32;
@group(0) @binding(1) var<storage, read_write> y: array<u32>;
fn main() {
    for (var i = 0u; i < TWICE / 2u; i++) { // unroll
        for (var j = 0u; j < 1u; j++) { // unroll
            act(i, j);
        }
    }
    for (var i = 0u; i < FIXED; i++) {}
}";
const LIBRARY: &str = "// slot kernel: COUNT\nconst TWICE = 2u * COUNT;";
const ACTION: &str = "enable subgroups;\nenable f16;\n// import test/library: TWICE\nfn act(i: u32, j: u32) {}";

fn unfilled(kernel: &'static str) -> Shader {
    let files = [("test/kernel", kernel), ("test/library", LIBRARY), ("test/action", ACTION)];
    Shader::new::<u32>("test/kernel").files(&files.map(|(name, text)| Wgsl { name, text }))
}

fn shader() -> Shader {
    unfilled(KERNEL).slot("action", "test/action")
}

fn code_of(shader: &Shader, compiler: Compiler) -> String {
    let text = shader.compose(compiler).unwrap().text;
    let code = text.lines().flat_map(|line| line.split("//").next().unwrap().split_whitespace());
    code.collect::<Vec<_>>().join(" ")
}

#[test]
fn marked_loops_unroll_to_the_bound_that_the_parameters_give() {
    let body = |i| format!("{{ const i = {i}u; {{ const j = 0u; act(i, j); }} }} ");
    for count in [0, 2] {
        let code = code_of(&shader().param("COUNT", count), Compiler::Naga);
        let unrolled: String = (0..count).map(body).collect();
        assert!(code.contains(&format!("const COUNT = {count}u;")), "{code}");
        assert!(code.contains(&format!("fn main() {{ {unrolled}for (var i = 0u; i < FIXED; i++) {{}} }}")), "{code}");
    }
}

#[test]
fn each_file_comes_once_and_directives_come_first() {
    let code = code_of(&shader(), Compiler::Naga);
    assert!(code.starts_with("enable f16; const COUNT = 1u;"), "{code}");
    assert_eq!(code.matches("const TWICE").count(), 1);
    assert!(code_of(&shader(), Compiler::Browser).starts_with("enable subgroups; enable f16;"));
    assert_eq!(shader().compose(Compiler::Naga).unwrap().bindings, [Binding::Uniform, Binding::ReadWrite]);
}

#[test]
fn a_marked_line_stays_only_where_subgroups_are_enabled() {
    const ALONE: &str = "const WIDE = true; // if subgroups";
    const WITH_THEM: &str = "enable subgroups;\nconst WIDE = true; // if subgroups";
    for compiler in [Compiler::Naga, Compiler::Browser] {
        let kept = [ALONE, WITH_THEM].map(|kernel| code_of(&unfilled(kernel), compiler).contains("WIDE"));
        assert_eq!(kept, [false, true]);
    }
}

#[test]
fn a_marked_binding_stays_only_where_its_parameter_is_true() {
    const OPTIONAL: &str =
        "const READS = false; // param\n@group(0) @binding(0) var<storage, read> x: u32; // if READS";
    let bindings = |reads: bool| unfilled(OPTIONAL).param("READS", reads).compose(Compiler::Naga).unwrap().bindings;
    assert_eq!([false, true].map(bindings), [vec![], vec![Binding::Read]]);
}

#[test]
fn every_line_is_traced_to_its_file() {
    for compiler in [Compiler::Naga, Compiler::Browser] {
        let source = shader().param("COUNT", 3).compose(compiler).unwrap();
        let locations_of = |text: &str| -> Vec<String> {
            let lines = (1..).zip(source.text.lines()).filter(|(_, line)| line.contains(text));
            lines.map(|(number, _)| source.explain("wrong\n  ┌─ wgsl:9:1\n9 │ code", Some(number))).collect()
        };
        assert_eq!(locations_of("act(i, j);"), ["test/kernel.wgsl:10: wrong"; 3]);
        assert_eq!(locations_of("enable f16"), ["test/action.wgsl:2: wrong"]);
        assert_eq!(locations_of("const TWICE"), ["test/library.wgsl:2: wrong"]);
    }
}

#[test]
fn what_a_kernel_does_not_declare_is_refused() {
    for (shader, fault) in [
        (shader().param("CUONT", 1), "test/kernel.wgsl has no parameter CUONT"),
        (shader().param("FIXED", 1), "test/kernel.wgsl has no parameter FIXED"),
        (shader().slot("table", "common/table"), "test/kernel.wgsl has no slot table"),
        (unfilled(KERNEL), "test/kernel.wgsl:2: nothing fills the slot action"),
        (unfilled(KERNEL).slot("action", "test/library"), "test/kernel.wgsl:2: act is not in test/library.wgsl"),
        (unfilled("// import test/lost: a"), "test/kernel.wgsl:1: there is no test/lost.wgsl"),
        (
            unfilled("for (var i = 0u; i < 2u; i += 2u) { // unroll\n}"),
            "test/kernel.wgsl:1: cannot unroll a loop of this form",
        ),
        (
            unfilled("for (var i = 0u; i < args; i++) { // unroll\n}"),
            "test/kernel.wgsl:1: cannot unroll a loop whose bound is not a constant",
        ),
    ] {
        assert_eq!(shader.compose(Compiler::Naga).unwrap_err(), fault);
    }
}
