//! The named cases, which a browser runs and the native tests run too. A new op gets a line in [`List::add_all`].

use std::fmt::Display;
use std::pin::Pin;
use std::rc::Rc;

use lutquant::FloatType::{self, Bf16, F16, F32};
use lutquant::Precision::{self, Exact, Fast};
use lutquant::{Context, Format, Gate, NormGate, wgpu};

use super::drivers::{check_fallback, check_loss, check_self_test, check_tuner};
use super::guarded::Spacing;
use super::matmul::Case;
use super::ssm::{self, Fusion, Layout, Op};
use super::{Result, e2m1, join, norm, router, rows};

/// For what is the same in all formats. SwiftShader takes seconds to compile a pipeline, and least for this format.
pub const QUICK: Format = Format::Q4_1;
/// The rows end inside a tile.
const M: usize = 74;
const K: usize = 512;
/// In an arena, operands are aligned to only 4 bytes.
const UNALIGNED: Spacing = Spacing { offset: 1, gap: 0 };

/// The kind of device that a case is meant for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tier {
    /// The adapter's limits and features.
    Full,
    /// WebGPU's default limits, and no optional feature.
    Bare,
}

pub struct NamedCase {
    /// Begins with `full: ` or `bare: `.
    pub name: String,
    pub tier: Tier,
    /// The case changes or breaks its context, so no other case may use that.
    pub needs_own_device: bool,
    /// Gives a note on what it found.
    pub run: Box<dyn Fn(Context) -> Running>,
}

type Running = Pin<Box<dyn Future<Output = Result<String>>>>;

pub struct List {
    pub tier: Tier,
    pub cases: Vec<NamedCase>,
}

impl List {
    pub fn new(tier: Tier) -> Self {
        Self { tier, cases: Vec::new() }
    }

    pub fn add_all(&mut self) {
        let is_full = self.tier == Tier::Full;
        let matmul = |format, n| Case::matmul(format, &[M, K], n).seed(format.ggml_id().into());
        let experts = |format, tokens| {
            // They repeat within a token, and some are out of range.
            let ids = [2, 2, 0, -1, 3, 4, 1].into_iter().cycle().take(3 * tokens);
            Case::experts(format, &[4, M, K], tokens, 3).ids(ids)
        };
        let in_arena = |case: Case| case.in_arena(true).spaced([UNALIGNED; 3]);

        // The demo page's sample covers every format's mat-vec and dequantize on the full device.
        for &format in Format::ALL {
            self.matmul(if is_full { "matmul" } else { "mat-vec" }, matmul(format, if is_full { 2 } else { 1 }));
            if !is_full {
                self.rows(format, F32, false);
            }
        }
        self.every_matmul_kernel("n = 1", matmul(QUICK, 1));
        self.every_matmul_kernel("n = 3", matmul(QUICK, 3));
        self.matmul("matmul of many columns", matmul(Format::Iq4Nl, 19));
        self.every_matmul_kernel("n = 19", in_arena(matmul(QUICK, 19)));
        self.matmul_at(Exact, "exact mat-vec", in_arena(matmul(Format::Iq1S, 1)));
        self.matmul("long rows of an odd number of blocks", Case::matmul(QUICK, &[M, 8416], 1));
        self.matmul("batches", Case::matmul(QUICK, &[4, M, K], 1).batches([1, 8]));
        self.matmul("SwiGLU with a bias", matmul(QUICK, 1).gate(Gate::SwiGlu).bias());
        self.matmul("a residual and a scale", matmul(QUICK, 1).accumulate().scales(&[0.25]));
        self.matmul_at(Fast, "f16 in and out", matmul(QUICK, 1).types(F16, F16));
        self.matmul("experts with gpt-oss's gate", experts(Format::Mxfp4, 1).gate(Gate::SwiGluGptOss));
        self.matmul("experts with an input per slot", in_arena(experts(QUICK, 1).input_per_slot(true)));
        self.matmul("experts for several tokens", experts(QUICK, 5));
        self.matmul("experts for several tokens, an input per slot", in_arena(experts(QUICK, 5).input_per_slot(true)));
        self.every_matmul_kernel("a norm, n = 1", matmul(QUICK, 1).norm());
        self.matmul("a norm for many columns, and GeGLU", in_arena(matmul(QUICK, 19).norm().gate(Gate::GeGlu)));
        let shared_expert = matmul(QUICK, 1).gate_against(Gate::Sigmoid, 1).output_scale(0.22).accumulate();
        self.matmul("a gate for each column, and an output scale", in_arena(shared_expert));
        self.matmul("experts with a norm, against gates", experts(QUICK, 5).norm().gate_against(Gate::SwiGlu, M));
        let summed = |tokens| experts(QUICK, tokens).input_per_slot(true).bias().sum_slots().accumulate();
        self.every_matmul_kernel("summed experts", summed(1));
        self.matmul("summed experts for several tokens", in_arena(summed(5)));
        self.add("stack, and gate with up", async |gpu| {
            join::check(gpu, QUICK, [2, K], &[21, 21, 5], 1).await.map(|()| "right")
        });

        for (gate, in_arena) in [(NormGate::Before, false), (NormGate::After, true)] {
            let (spacings, plain) = ([spacing(in_arena); 3], norm::Case::new(3, 200, 5));
            let case =
                norm::Case { gate: Some(gate), is_in_place: in_arena, spacings, in_arena: [in_arena; 3], ..plain };
            self.add(&format!("norm, gated {gate:?}{}", suffix(in_arena)), async move |gpu| {
                case.check(gpu).await.map(|_| "right")
            });
            let case = router::Case { spacings, in_arena: [in_arena; 3], ..router::Case::new(130, 8) };
            self.add(&format!("router{}", suffix(in_arena)), async move |gpu| {
                case.check(gpu, 5).await.map(|()| "right")
            });
        }

        self.rows(Format::Iq3S, F16, true);
        self.rows(Format::Nvfp4, Bf16, true);
        self.e2m1(F32, true);
        self.e2m1(F16, false);
        self.e2m1(Bf16, false);
        for (tokens, in_arena) in [(1, false), (70, true)] {
            self.ssm("Mamba-1 scan", Op::Mamba1([70, 1, 16, 1]), tokens, in_arena);
            self.ssm("Mamba-2 scan", Op::Mamba2([4, 16, 64, 2]), tokens, in_arena);
            self.ssm("fused Mamba-2 scan", Op::FusedScan([4, 16, 64, 2], Fusion::ALL), tokens, in_arena);
            self.ssm("Gated DeltaNet", Op::DeltaNet([2, 4, 40]), tokens, in_arena);
            self.ssm("convolution", Op::Conv { channels: 150, width: 4, bias: true, silu: true }, tokens, in_arena);
        }

        self.add("the self-test passes", async |gpu| check_self_test(gpu, QUICK).await);
        self.add("every call on a lost device says so", check_loss).on_own_device();
        if is_full {
            self.add("ops follow the tuner's profile", async |gpu| check_tuner(gpu, QUICK).await).on_own_device();
            let fallback = async move |gpu: &Context| {
                let has_subgroups = gpu.device().features().contains(wgpu::Features::SUBGROUP);
                let text = if has_subgroups { "subgroup_size" } else { "dot4I8Packed" };
                check_fallback(gpu, &matmul(QUICK, 1), text).await
            };
            self.add("the baseline runs where a fast kernel does not compile", fallback).on_own_device();
        }
    }

    pub fn add<T: Display>(&mut self, name: &str, body: impl AsyncFn(&Context) -> Result<T> + 'static) -> &mut Self {
        let (tier, body) = (self.tier, Rc::new(body));
        let name = format!("{}: {name}", if tier == Tier::Full { "full" } else { "bare" });
        let run = Box::new(move |gpu| -> Running {
            let body = body.clone();
            Box::pin(async move { Ok(body(&gpu).await?.to_string()) })
        });
        self.cases.push(NamedCase { name, tier, needs_own_device: false, run });
        self
    }

    /// For the case that was added last.
    pub fn on_own_device(&mut self) {
        self.cases.last_mut().unwrap().needs_own_device = true;
    }

    /// A browser's bare device has only f32 kernels, so that tier is held to the tighter bounds.
    fn matmul(&mut self, name: &str, case: Case) {
        self.matmul_at(if self.tier == Tier::Full { Fast } else { Exact }, name, case);
    }

    fn matmul_at(&mut self, precision: Precision, name: &str, case: Case) {
        self.add(&format!("{name}, {}{}", case.format, suffix(case.in_arena)), async move |gpu| {
            let trial = case.on(gpu).await?;
            let (kernel, outputs) = trial.check(precision, None).await?;
            // The baseline's results are right too, and would hide a kernel that does not compile.
            let has_subgroups = gpu.device().features().contains(wgpu::Features::SUBGROUP);
            assert!(!has_subgroups || kernel.name() != "f32", "the op fell back on the baseline");
            Ok(format!("{} {:.0e}", kernel.name(), trial.expected.assert_mean_error(&outputs, precision, kernel)))
        });
    }

    fn every_matmul_kernel(&mut self, name: &str, case: Case) {
        self.add(&format!("every kernel, {name}, {}", case.format), async move |gpu| {
            let trial = case.on(gpu).await?;
            let notes = trial.check_variants().await?.into_iter().map(|(precision, kernel, outputs)| {
                format!("{} {:.0e}", kernel.name(), trial.expected.assert_mean_error(&outputs, precision, kernel))
            });
            Ok(notes.collect::<Vec<_>>().join(", "))
        });
    }

    fn rows(&mut self, format: Format, output: FloatType, in_arena: bool) {
        let spacings = [spacing(in_arena); 2];
        let case = rows::Case { spacings, in_arena, ..rows::Case::new(format, [1, 37, K], output) };
        self.add(&format!("dequantize and get_rows, {format} to {output:?}{}", suffix(in_arena)), async move |gpu| {
            case.check_range(gpu, 0..37).await?;
            case.check_ids(gpu, &[36, 0, -1, 5, 37, 5], 6).await?;
            Ok("equal")
        });
    }

    fn e2m1(&mut self, output: FloatType, in_arena: bool) {
        self.add(&format!("E2M1 to {output:?}{}", suffix(in_arena)), async move |gpu| {
            let trials = e2m1::Trial::of_each_kernel(gpu, output).await?;
            for trial in &trials {
                trial.check(gpu, 20_001, [spacing(in_arena).offset; 2], in_arena).await?;
            }
            Ok(trials.iter().map(|trial| trial.op.kernel().name()).collect::<Vec<_>>().join(", "))
        });
    }

    /// Two sequences, which find their state by id.
    fn ssm(&mut self, name: &str, op: Op, tokens: usize, in_arena: bool) {
        let layout = Layout { spacings: [spacing(in_arena); 9], in_arena: [in_arena; 9], ..Default::default() };
        self.add(&format!("{name}, {tokens} tokens{}", suffix(in_arena)), async move |gpu| {
            let trial = ssm::Trial::with_ids(op, &[2, 0], 3, tokens).laid_out(layout);
            let (kernels, expected, mut worst) = (trial.every_kernel(gpu), trial.reference(), 0f64);
            for &(precision, kernel) in &kernels {
                worst = worst.max(trial.check(gpu, precision, kernel).await?.assert_mean_error(&expected, op));
            }
            Ok(format!("{} kernels, {worst:.0e}", kernels.len()))
        });
    }
}

fn spacing(in_arena: bool) -> Spacing {
    if in_arena { UNALIGNED } else { Spacing::default() }
}

fn suffix(in_arena: bool) -> &'static str {
    if in_arena { ", in an arena" } else { "" }
}
