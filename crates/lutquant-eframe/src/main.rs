//! A chat in an eframe window, on the window's own device.

mod conversation;
mod task;
mod window;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use eframe::egui_wgpu::WgpuSetup;
use lutquant_llama::lutquant::{self, Capabilities, Context};

use crate::window::Window;

fn main() -> ExitCode {
    let Some(path) = std::env::args_os().nth(1) else {
        eprintln!("usage: lutquant-eframe MODEL.gguf");
        return ExitCode::from(2);
    };
    match run(path.into()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(path: PathBuf) -> eframe::Result {
    let mut options = eframe::NativeOptions::default();
    if let WgpuSetup::CreateNew(setup) = &mut options.wgpu_options.wgpu_setup {
        let of_egui = setup.device_descriptor.clone();
        setup.device_descriptor = Arc::new(move |adapter| {
            let mut descriptor = of_egui(adapter);
            lutquant::extend_device_descriptor(adapter, &mut descriptor);
            descriptor
        });
    }
    let create: eframe::AppCreator = Box::new(|creation| {
        let state = creation.wgpu_render_state.as_ref().ok_or("eframe is not on wgpu")?;
        let gpu = Context::new(&state.device, &state.queue, Capabilities::of(&state.instance, &state.adapter));
        Ok(Box::new(Window::new(&creation.egui_ctx, gpu, path)))
    });
    eframe::run_native("lutquant chat", options, create)
}
