//! Where a model comes from, and what it takes on a device.

use std::io;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use lutquant::files::ElementType;
use lutquant::{Capabilities, Context, Precision, wgpu};
use lutquant_llama::{Chat, Error, Model, ModelBuilder, ModelFile, Sampling, Source};
use xtask_models::{Recipe, Tensor};

use crate::common::*;

/// It fails once it has given `budget` bytes.
struct Failing {
    bytes: Bytes,
    budget: Arc<AtomicU64>,
}

impl Source for Failing {
    fn length(&self) -> u64 {
        self.bytes.length()
    }

    async fn read(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        let spent = self
            .budget
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(range.end - range.start));
        spent.map_err(|_| io::Error::other("the cable\nis out"))?;
        self.bytes.read(range).await
    }
}

fn own_device(binding_bytes: u64) -> Context {
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle().with_env());
    let adapter = instance.request_adapter(&Default::default()).wait();
    let required_limits = wgpu::Limits { max_storage_buffer_binding_size: binding_bytes, ..Default::default() };
    let (device, queue) =
        adapter.request_device(&wgpu::DeviceDescriptor { required_limits, ..Default::default() }).wait();
    Context::new(&device, &queue, Capabilities::default())
}

fn exact<'a>(gpu: &Context, file: &'a ModelFile) -> ModelBuilder<'a> {
    Model::builder(gpu, file).context(CONTEXT).batch(BATCH).precision(Precision::Exact)
}

fn logits_of(file: &ModelFile) -> Vec<f32> {
    load(file).wait().logits(&random_tokens(9), 1).wait()
}

#[test]
fn a_path_and_shards_in_any_order_give_the_same_model() {
    let (recipe, folder) = (Recipe::tiny("qwen35moe"), tempfile::tempdir().unwrap());
    std::fs::write(folder.path().join("model.gguf"), recipe.bytes()).unwrap();
    let expected = logits_of(&ModelFile::open(folder.path().join("model.gguf")).wait());

    let tensors = recipe.tensors();
    let shard =
        |index: u32, tensors| recipe.clone().set("split.count", 2u32).set("split.no", index).bytes_with(tensors);
    let shards = [shard(1, &tensors[20..]), shard(0, &tensors[..20])].map(|bytes| Bytes(bytes.into()));
    assert_eq!(logits_of(&ModelFile::from_sources(shards.to_vec()).wait()), expected);
    assert!(matches!(ModelFile::from_sources(shards[1..].to_vec()).fail(), Error::File(_)));
}

#[test]
fn a_tensors_scale_is_applied_even_where_that_keeps_it_from_its_neighbours() {
    let (recipe, names) = (Recipe::tiny("llama"), ["blk.0.attn_k", "blk.0.ffn_up"]);
    let [mut doubled, mut scaled] = [(); 2].map(|()| recipe.tensors());
    for name in names {
        let blocks = &mut doubled.iter_mut().find(|tensor| tensor.name == format!("{name}.weight")).unwrap().bytes;
        for block in blocks.chunks_mut(18) {
            let scale = half::f16::from_le_bytes([block[0], block[1]]) * half::f16::from_f32(2.0);
            block[..2].copy_from_slice(&scale.to_le_bytes());
        }
        let (element_type, bytes) = (ElementType::F32, 2f32.to_le_bytes().into());
        scaled.push(Tensor { name: format!("{name}.scale"), element_type, shape: vec![1], bytes });
    }
    let [doubled, scaled] = [doubled, scaled].map(|tensors| logits_of(&open(recipe.bytes_with(&tensors)).wait()));
    assert_same_logits(&scaled, &doubled);
    assert_ne!(scaled, logits_of(&tiny("llama")));
}

#[test]
fn progress_runs_up_to_its_total_and_may_cancel() {
    let (file, mut reports) = (tiny("qwen35moe"), Vec::new());
    let builder = exact(&AT_WEBGPU_LIMITS, &file).on_progress(|progress| {
        reports.push(progress);
        ControlFlow::Continue(())
    });
    let weight_bytes = builder.load().wait().weight_bytes();
    let last = reports[reports.len() - 1];
    assert!(reports.is_sorted_by_key(|progress| progress.done) && reports[0].done == 0 && last.done == last.total);
    assert!((last.total..2 * last.total).contains(&weight_bytes));

    let mut calls = 0;
    let builder = exact(&AT_WEBGPU_LIMITS, &file).on_progress(|_| {
        calls += 1;
        if calls < 5 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    assert!(matches!(builder.load().fail(), Error::Cancelled));
    assert_eq!(calls, 5);
}

#[test]
fn a_source_that_fails_ends_the_loading_with_its_cause() {
    let budget = Arc::new(AtomicU64::new(u64::MAX));
    let source = Failing { bytes: Bytes(Recipe::tiny("llama").bytes().into()), budget: budget.clone() };
    let file = ModelFile::from_sources(vec![source]).wait();
    budget.store(200_000, Ordering::Relaxed);
    assert_eq!(load(&file).fail().to_string(), r"the file could not be read: the cable\nis out");
}

#[test]
fn the_cache_and_a_batch_may_exceed_a_binding() {
    let (file, tokens) = (tiny("llama"), random_tokens(CONTEXT));
    // A layer's keys take 80 KiB, and this batch's queries, keys and values 128.
    let mut paged = exact(&own_device(72 << 10), &file).batch(2 * BATCH).load().wait();
    let mut whole = load(&file).wait();
    assert_eq!(greedy(&mut paged, &tokens[..100], 4), greedy(&mut whole, &tokens[..100], 4));
    assert_same_logits(&paged.logits(&tokens, 1).wait(), &whole.logits(&tokens, 1).wait());
}

#[test]
fn a_context_beyond_the_device_is_refused_before_any_upload() {
    let file = open(Recipe::tiny("llama").set("context_length", 1u32 << 24).bytes()).wait();
    let builder = Model::builder(&own_device(1 << 20), &file).context(1 << 24);
    let error = builder.on_progress(|_| panic!("it has begun to upload")).load().fail();
    assert!(
        matches!(error, Error::ContextBeyondDevice { context: 0x100_0000, bytes, .. } if bytes >> 30 == 16),
        "{error}"
    );
}

/// wgpu has no allocator of its own to ask on Metal.
#[cfg(not(target_vendor = "apple"))]
#[test]
fn unloading_frees_the_memory_and_a_lost_device_is_named() {
    let (gpu, file) = (own_device(128 << 20), tiny("gpt-oss"));
    let held = || gpu.device().generate_allocator_report().unwrap().total_allocated_bytes;
    let (at_first, mut sizes) = (held(), Vec::new());
    for context in [2048, 4096] {
        let mut model = exact(&gpu, &file).context(context).load().wait();
        model.generate(&[1, 2, 3], 9, Sampling::default()).unwrap().next().wait();
        let loaded = held();
        pollster::block_on(model.unload());
        sizes.push([loaded, held()]);
    }
    // The context keeps its tables and its workspace. Only one of the two layers has keys and values for all positions.
    let ([[shorter, left], [longer, still_left]], position_bytes) = ([sizes[0], sizes[1]], 2 * 128 * 4);
    assert!(left == still_left && left < at_first + gpu.workspace_bytes() + (64 << 10), "{at_first}, {sizes:?}");
    assert_eq!((longer - shorter + position_bytes * 1024) / (2048 * position_bytes), 1, "{sizes:?}");

    let mut model = exact(&gpu, &file).context(4096).load().wait();
    gpu.device().destroy();
    assert!(matches!(model.logits(&[1, 2], 1).fail(), Error::DeviceLost));
    assert!(matches!(model.generate(&[1], 2, Sampling::default()).unwrap().next().fail(), Error::DeviceLost));
    assert!(matches!(exact(&gpu, &file).load().fail(), Error::DeviceLost));
}

#[test]
fn a_whole_conversation_can_move_to_another_thread() {
    let converse = async {
        let file = open(Recipe::scripted(&[b"Hello", b"<|im_end|>"])).await?;
        let (mut chat, mut model) = (Chat::new(&file).await?, load(&file).await?);
        let mut reply = chat.reply(&mut model, "Hi", 5, Sampling::default()).await?;
        while reply.next().await?.is_some() {}
        drop(reply);
        model.logits(&[1], 1).await?;
        model.unload().await;
        Ok::<_, Error>(chat)
    };
    assert_eq!(std::thread::spawn(|| converse.wait()).join().unwrap().messages[1].text, "Hello");
}
