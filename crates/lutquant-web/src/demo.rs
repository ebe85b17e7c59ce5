//! What the demo page calls. It gets plain data back, and does all the drawing.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use js_sys::{Function, JSON};
use lutquant::files::{Escaped, LocatedTensor, TensorInfo};
use lutquant::{Context, Descriptor, Format, Weights, wgpu};
use peak_alloc::PeakAlloc;
use serde_json::{Value, json};
use wasm_bindgen::prelude::*;

use crate::check::{self, Excerpt};
use crate::model::Model;
use crate::source::Source;
use crate::{failure, from_js, report_device_errors, speed};

/// The host holds a tile of whole rows while it repacks them. No model's rows come near this.
const LONGEST_ROW: usize = 1 << 18;

/// The size of wasm memory would not do for a figure, because it never shrinks.
#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

/// The page's GPU.
#[wasm_bindgen]
pub struct Demo {
    gpu: Context,
}

#[wasm_bindgen]
impl Demo {
    /// Opens a device on the browser's adapter.
    pub async fn open() -> Result<Demo, JsError> {
        let gpu = Context::request().await?;
        report_device_errors(&gpu);
        Ok(Self { gpu })
    }

    /// Whether the device still answers. A lost one never does again.
    #[wasm_bindgen(js_name = isAlive)]
    pub async fn is_alive(&self) -> bool {
        let round_trip = async { self.gpu.read::<u32>(&self.gpu.create_zeroed_buffer(4).await?).await };
        round_trip.await.is_ok()
    }

    /// What the device offers.
    pub fn device(&self) -> Result<JsValue, JsValue> {
        let device = self.gpu.device();
        let (info, limits) = (device.adapter_info(), device.limits());
        let has_subgroups = device.features().contains(wgpu::Features::SUBGROUP);
        let described = json!({
            "isSoftware": info.device_type == wgpu::DeviceType::Cpu,
            "subgroups": has_subgroups.then_some([info.subgroup_min_size, info.subgroup_max_size]),
            "workgroupBytes": limits.max_compute_workgroup_storage_size,
            "bindingBytes": limits.max_storage_buffer_binding_size,
            "timedShape": speed::shape(&self.gpu),
        });
        JSON::parse(&described.to_string())
    }

    /// Checks every tensor of a model, whose `files` are blobs or URLs. `listener` is called with the name and the
    /// data of each event, and cancels by throwing. The last event is `finish` or `fail`.
    pub async fn check(&self, files: Vec<JsValue>, listener: Function) -> Result<(), JsError> {
        HEAP.reset_peak_usage();
        let run = async {
            let mut sources = Vec::new();
            for file in files {
                sources.push(Source::open(file).await?);
            }
            Run { gpu: &self.gpu, model: Model::open(sources).await?, listener: &listener }.check_all().await
        };
        let ending = match run.await {
            Ok(()) => emit(&listener, "finish", json!({ "peakBytes": HEAP.peak_usage() })),
            Err(error) => emit(&listener, "fail", failure::describe(&error)),
        };
        ending.map_err(crate::to_js)
    }
}

struct Run<'a> {
    gpu: &'a Context,
    model: Model,
    listener: &'a Function,
}

/// A tensor that agrees with the CPU.
struct Passed {
    format: Format,
    /// Of its mat-vec, unless it is a vector.
    error: Option<f64>,
    blocks: Vec<u8>,
}

impl Run<'_> {
    async fn check_all(&self) -> Result<()> {
        let tensors = self.model.header.tensors();
        self.emit("tensors", tensors.clone().map(describe).collect())?;
        let mut timed = HashSet::new();
        for (index, info) in tensors.enumerate() {
            let result = |status: &str, error: Option<f64>, failure: Option<Value>| {
                self.emit("result", json!({ "index": index, "status": status, "error": error, "failure": failure }))
            };
            let tensor = match self.runnable(info).await {
                Ok(tensor) => tensor,
                Err(reason) => {
                    result("skipped", None, Some(explain(reason)?))?;
                    continue;
                }
            };
            let checked = async {
                let Passed { format, error, blocks } = self.check(index, &tensor).await?;
                if error.is_some() && timed.insert(format) {
                    self.time(format, &blocks).await?;
                }
                Ok(error)
            };
            match checked.await {
                Ok(error) => result("passed", error, None)?,
                Err(reason) => result("failed", None, Some(explain(reason)?))?,
            }
        }
        Ok(())
    }

    async fn runnable(&self, info: &TensorInfo) -> Result<LocatedTensor<'_>> {
        let tensor = self.model.tensor(info.name()).await?;
        let shape = Descriptor::of_tensor(info, tensor.scales())?;
        ensure!(shape.size_in_bytes() > 0, "it is empty");
        let length = shape.row_length();
        ensure!(length <= LONGEST_ROW, "its rows have {length} weights, and this page takes {LONGEST_ROW}");
        Ok(tensor)
    }

    async fn check(&self, index: usize, tensor: &LocatedTensor<'_>) -> Result<Passed> {
        let progress = |bytes| self.emit("progress", json!({ "index": index, "bytes": bytes }));
        progress(0)?;
        let weights = self.model.upload(self.gpu, tensor, progress).await?;
        let compared = self.compare(tensor, &weights).await;
        // So a model may be larger than the GPU's memory too.
        weights.destroy();
        compared
    }

    async fn compare(&self, tensor: &LocatedTensor<'_>, weights: &Weights) -> Result<Passed> {
        let shape = weights.descriptor();
        let mut excerpts = Excerpt::read_all(&self.model, tensor, shape).await?;
        check::decoding(self.gpu, weights, &excerpts).await?;
        let error = match shape.shape() {
            [] | [_] => None,
            _ => Some(check::mat_vec(self.gpu, weights, &excerpts).await?),
        };
        Ok(Passed { format: shape.format(), error, blocks: excerpts.swap_remove(0).blocks })
    }

    async fn time(&self, format: Format, blocks: &[u8]) -> Result<()> {
        let speed::Speed { seconds, bytes, kernel } = speed::measure(self.gpu, format, blocks).await?;
        self.emit("speed", json!({ "format": format.name(), "seconds": seconds, "bytes": bytes, "kernel": kernel }))
    }

    fn emit(&self, event: &str, data: Value) -> Result<()> {
        emit(self.listener, event, data)
    }
}

fn emit(listener: &Function, event: &str, data: Value) -> Result<()> {
    let data = JSON::parse(&data.to_string()).map_err(from_js)?;
    listener.call2(&JsValue::NULL, &event.into(), &data).map(drop).map_err(from_js)
}

fn describe(info: &TensorInfo) -> Value {
    let (name, format) = (Escaped(info.name()).to_string(), info.element_type().to_string());
    json!({ "name": name, "format": format, "shape": info.shape(), "bytes": info.size_in_bytes() })
}

/// The failure of one tensor, unless it is that of the whole check.
fn explain(reason: anyhow::Error) -> Result<Value> {
    if failure::ends_the_check(&reason) { Err(reason) } else { Ok(failure::describe(&reason)) }
}
