//! The widgets.

use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use eframe::egui::{self, Button, Key, ProgressBar, ScrollArea, TextEdit, Ui};
use futures_channel::mpsc::{UnboundedSender, unbounded};
use lutquant_llama::Piece;
use lutquant_llama::lutquant::Context;

use crate::conversation::{self, Event, Request};
use crate::task::Task;

/// Half a frame at 60 Hz.
const MODEL_TIME: Duration = Duration::from_millis(8);

pub struct Window {
    task: Task,
    requests: UnboundedSender<Request>,
    events: Receiver<Event>,
    phase: Phase,
    exchanges: Vec<Exchange>,
    draft: String,
    note: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// With the share that is done.
    Loading(f32),
    Ready,
    Answering,
    Failed,
}

#[derive(Default)]
struct Exchange {
    question: String,
    reasoning: String,
    answer: String,
    tokens_per_second: Option<f32>,
}

impl eframe::App for Window {
    /// Unlike `ui`, this is called while the window is hidden too.
    fn logic(&mut self, _: &egui::Context, _: &mut eframe::Frame) {
        self.task.run_for(if self.is_busy() { MODEL_TIME } else { Duration::ZERO });
        while let Ok(event) = self.events.try_recv() {
            self.hear(event);
        }
    }

    fn ui(&mut self, ui: &mut Ui, _: &mut eframe::Frame) {
        egui::Panel::bottom("controls").show(ui, |ui| {
            self.composer(ui);
            self.status(ui);
        });
        egui::CentralPanel::default().show(ui, |ui| {
            let log = ScrollArea::vertical().auto_shrink(false).stick_to_bottom(true);
            log.show(ui, |ui| self.exchanges.iter().for_each(|exchange| exchange.show(ui)));
        });
    }
}

impl Window {
    pub fn new(egui: &egui::Context, gpu: Context, path: PathBuf) -> Self {
        let ((requests, asked), (told, events)) = (unbounded(), mpsc::channel());
        let task = Task::new(egui, conversation::run(gpu, path, asked, told));
        let (exchanges, draft, note) = Default::default();
        Self { task, requests, events, phase: Phase::Loading(0.0), exchanges, draft, note }
    }

    fn is_busy(&self) -> bool {
        matches!(self.phase, Phase::Loading(_) | Phase::Answering)
    }

    fn hear(&mut self, event: Event) {
        match event {
            Event::Loading(progress) => self.phase = Phase::Loading(progress.done as f32 / progress.total as f32),
            Event::Wrote { piece, tokens_per_second } => {
                let exchange = self.exchanges.last_mut().expect("a question came first");
                exchange.tokens_per_second = tokens_per_second;
                match piece {
                    Piece::Answer(text) => exchange.answer += &text,
                    Piece::Reasoning(text) => exchange.reasoning += &text,
                    _ => {}
                }
            }
            Event::Refused(question) => {
                self.exchanges.pop();
                self.draft.insert_str(0, &question);
            }
            Event::Ready(note) => (self.phase, self.note) = (Phase::Ready, note),
            Event::Failed(error) => (self.phase, self.note) = (Phase::Failed, error.to_string()),
        }
    }

    fn composer(&mut self, ui: &mut Ui) {
        ui.add_space(6.0);
        let field = ui.add(TextEdit::singleline(&mut self.draft).hint_text("Message").desired_width(f32::INFINITY));
        let has_entered = field.lost_focus() && ui.input(|input| input.key_pressed(Key::Enter));
        if has_entered || ui.cumulative_frame_nr() == 0 {
            field.request_focus();
        }
        ui.horizontal(|ui| {
            let can_send = self.phase == Phase::Ready && !self.draft.trim().is_empty();
            if ui.add_enabled(can_send, Button::new("Send")).clicked() || can_send && has_entered {
                let question = std::mem::take(&mut self.draft);
                self.exchanges.push(Exchange { question: question.clone(), ..Default::default() });
                self.send(Request::Ask(question), Phase::Answering);
            }
            if ui.add_enabled(self.phase == Phase::Answering, Button::new("Stop")).clicked() {
                self.send(Request::Stop, Phase::Answering);
            }
            if ui.add_enabled(self.phase == Phase::Ready, Button::new("New chat")).clicked() {
                self.exchanges.clear();
                self.send(Request::NewChat, Phase::Ready);
            }
        });
    }

    fn status(&self, ui: &mut Ui) {
        ui.horizontal_wrapped(|ui| {
            if self.is_busy() {
                ui.spinner();
                ui.weak(format!("{:.0} frames/s", ui.input(|input| input.stable_dt).recip()));
            }
            match self.phase {
                Phase::Loading(share) => {
                    ui.add(ProgressBar::new(share).text(if share < 1.0 { "Loading" } else { "Compiling" }))
                }
                _ => ui.colored_label(ui.visuals().warn_fg_color, &self.note),
            }
        });
    }

    fn send(&mut self, request: Request, phase: Phase) {
        _ = self.requests.unbounded_send(request);
        self.phase = phase;
        self.note.clear();
    }
}

impl Exchange {
    fn show(&self, ui: &mut Ui) {
        ui.strong(&self.question);
        if !self.reasoning.is_empty() {
            ui.weak(&self.reasoning);
        }
        ui.label(&self.answer);
        if let Some(rate) = self.tokens_per_second {
            ui.small(format!("{rate:.1} tokens/s"));
        }
        ui.add_space(12.0);
    }
}
