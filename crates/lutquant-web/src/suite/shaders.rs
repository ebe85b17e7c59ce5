//! The catalogue's shaders through the browser's own compiler, which is stricter than naga.

use anyhow::{Result, bail};
use lutquant::{Context, catalogue, wgpu};
use lutquant_shaders::Compiler;

use super::devices::is_chromium;
use super::harness::cases::{List, Tier};

pub fn add(list: &mut List) {
    let tier = list.tier;
    list.add("every shader of the catalogue compiles", async move |gpu| Ok(compile_all(gpu, tier).await));
    if is_chromium() {
        list.add("a shader that only naga accepts is noticed", async |gpu| Ok(notices(gpu).await));
        list.add("a shader compiles ahead, unless it is faulty", async |gpu| Ok(compiles_ahead(gpu).await));
    }
}

async fn compile_all(gpu: &Context, tier: Tier) -> String {
    let entries = catalogue::entries().into_iter().filter(|entry| entry.is_baseline() == (tier == Tier::Bare));
    let has_subgroups = gpu.device().features().contains(wgpu::Features::SUBGROUP);
    let (mut count, mut refusals) = (0, Vec::new());
    for entry in entries {
        let could_get = |source: &String| has_subgroups || !source.contains("enable subgroups;");
        let Some(source) = entry.browser_source().filter(could_get) else { continue };
        count += 1;
        refusals.extend(compile(gpu, &source).await.err().map(|error| format!("{}: {error}", entry.name)));
    }
    assert!(count > 0, "the catalogue has no shader for this device");
    assert!(refusals.is_empty(), "{} of {count} were refused; the first is {}", refusals.len(), refusals[0]);
    format!("{count} shaders")
}

async fn notices(gpu: &Context) -> &'static str {
    let source = "@compute @workgroup_size(8)
        fn main(@builtin(local_invocation_index) thread: u32) { if thread == 0u { workgroupBarrier(); } }";
    let error = compile(gpu, source).await.expect_err("a barrier that one thread reaches was accepted");
    assert!(error.to_string().contains("uniform"), "it was refused for another reason: {error}");
    "refused"
}

async fn compiles_ahead(gpu: &Context) -> &'static str {
    let device = gpu.device().as_webgpu().expect("this is a browser");
    let baseline = catalogue::entries().into_iter().find(|entry| entry.is_baseline()).expect("there are baselines");
    let mut source = baseline.shader.compose(Compiler::Browser).expect("it composes");
    assert!(source.compile_ahead(device).await.is_some(), "no pipeline for {}", baseline.name);
    source.text.push('@');
    assert!(source.compile_ahead(device).await.is_none(), "a pipeline of a faulty shader");
    "compiled"
}

/// A warning counts as a refusal, because users would find it in their console.
async fn compile(gpu: &Context, source: &str) -> Result<()> {
    let scope = gpu.device().push_error_scope(wgpu::ErrorFilter::Validation);
    let descriptor = wgpu::ShaderModuleDescriptor { label: None, source: wgpu::ShaderSource::Wgsl(source.into()) };
    let module = gpu.device().create_shader_module(descriptor);
    if let Some(error) = scope.pop().await {
        bail!("{error}");
    }
    match module.get_compilation_info().await.messages.first() {
        Some(remark) => {
            let line = remark.location.and_then(|at| source.lines().nth(at.line_number.checked_sub(1)? as usize));
            bail!("{}, at `{}`", remark.message, line.unwrap_or_default().trim())
        }
        None => Ok(()),
    }
}
