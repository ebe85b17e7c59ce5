//! Futures hand control back while the GPU or the context's threads work, and those threads rest and end.

use lutquant::{Format, Matrix, Upload, prepare_all};

use crate::common::{Device, Frames, Wait, assert_near, constant_rows, upload_ones};

#[test]
fn futures_sleep_while_the_gpu_works() {
    let (gpu, shape) = (Device::WebGpu.open(), [3072, 2048]);
    let (y, blocks) = (gpu.create_zeroed_buffer(16 << 20).wait(), constant_rows([1.0], shape[0] * shape[1]));
    let matrix = Matrix::new(Format::Iq4Nl, &shape, &blocks).unwrap();
    assert_woken_by_the_poller(async || assert_eq!(gpu.read::<u32>(&y).await.unwrap().len(), 4 << 20));
    assert_woken_by_the_poller(async || drop(gpu.upload(&matrix).await.unwrap()));
}

/// A future that waited inside `poll`, or that kept waking itself, never would be. On a busy machine the GPU may be done
/// before the future goes to sleep, so it gets many tries.
fn assert_woken_by_the_poller(future: impl AsyncFn()) {
    let sleeps = |_| {
        let (mut frames, mut has_slept) = (Frames::new(future()), false);
        loop {
            has_slept |= frames.await_waking().name() == Some("lutquant poller");
            if frames.poll().is_some() {
                return has_slept;
            }
        }
    };
    assert!((0..200).any(sleeps));
}

#[test]
fn compiling_and_repacking_take_many_polls() {
    let (gpu, shape) = (Device::WebGpu.open(), [24_576, 2048]);
    let blocks = constant_rows([1.0], shape[0] * shape[1]);
    let matrix = Matrix::new(Format::Iq4Nl, &shape, &blocks).unwrap();
    let (weights, polls) = run(gpu.upload(&matrix));
    assert!(polls > blocks.len() >> 22, "{polls} polls for {} bytes", blocks.len());
    let weights = weights.unwrap();

    // A workspace is there after the first, so only compiling is left to wait for.
    gpu.matmul(&weights).prepare().wait();
    let (ops, polls) = run(prepare_all([gpu.matmul(&weights).accumulate(true).prepare()]));
    assert!(ops.is_ok() && polls > 1, "{polls} polls");
    assert_near(&run(gpu.multiply(&weights, &[1.0; 2048])).0.unwrap(), &[2048.0; 24_576]);
}

#[test]
fn the_self_test_and_the_tuner_run_in_a_frame_loop() {
    let gpu = Device::WebGpu.open();
    assert!(run(gpu.self_test(&[])).0.unwrap().passed());
    let tuner = gpu.tuner().op(&gpu.matmul(&upload_ones(&gpu, &[16, 32]))).budget(std::time::Duration::ZERO);
    assert_eq!(run(tuner.run()).0.unwrap().entries().len(), 1);
}

/// Also counts the polls. Any executor can take the future, because it is `Send`.
fn run<F: Future + Send>(future: F) -> (F::Output, usize) {
    let mut frames = Frames::new(future);
    (1..).find_map(|polls| Some((frames.poll_when_woken()?, polls))).unwrap()
}

const _: fn(Upload) -> Box<dyn Send + Sync> = |upload| Box::new(upload);

#[cfg(target_os = "linux")]
#[test]
fn threads_rest_while_idle_and_end_with_their_context() {
    use std::fs;

    use crate::common::assert_works;
    use crate::common::process::{alone, assert_comes_true};

    // Each thread's state, time on a core, and count of waits.
    let ours = || -> Vec<String> {
        let threads = fs::read_dir("/proc/self/task").unwrap().flatten().map(|thread| thread.path());
        let read = |thread: std::path::PathBuf| ["stat", "status"].map(|file| fs::read_to_string(thread.join(file)));
        let described = threads.filter_map(|thread| {
            let [stat, status] = read(thread).map(Result::ok);
            let stat: Vec<String> = stat?.split(' ').take(16).map(String::from).collect();
            Some(stat.join(" ") + status?.lines().find(|line| line.starts_with("voluntary")).unwrap_or_default())
        });
        described.filter(|thread| thread.contains("(lutquant ")).collect()
    };
    alone(module_path!(), "threads_rest_while_idle_and_end_with_their_context", || {
        let gpu = Device::WebGpu.open();
        // No poll has to start them. A thread takes its name once it runs.
        assert_comes_true(|| ours().len() >= 2);
        assert_works(&gpu);
        assert_comes_true(|| {
            let before = ours();
            std::thread::sleep(std::time::Duration::from_millis(300));
            before.iter().all(|thread| thread.contains(") S ")) && ours() == before
        });

        let weights = upload_ones(&gpu, &[16, 64]);
        assert!(Frames::new(gpu.matmul(&weights).max_columns(512).prepare()).poll_when_woken().is_none());
        drop((weights, gpu));
        assert_comes_true(|| ours().is_empty());
    });
}
