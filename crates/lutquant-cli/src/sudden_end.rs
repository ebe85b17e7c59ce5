//! A signal, or a lack of memory, ends the command without leaving an unfinished output behind.

use std::alloc::{GlobalAlloc, Layout, System};
use std::fmt;
use std::io::{self, Write};

use anyhow::Result;
use signal_hook::low_level;

use crate::output;

/// The process still dies of the signal, which is how a shell knows to end its loop.
#[cfg(unix)]
pub fn watch_signals() -> Result<()> {
    use signal_hook::consts::{SIGINT, SIGTERM};

    #[cfg(target_os = "linux")]
    explain_crashes_under_a_limit();
    let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM])?;
    std::thread::Builder::new().spawn(move || {
        signals.forever().for_each(|signal| output::discard_and(|| _ = low_level::emulate_default_handler(signal)));
    })?;
    Ok(())
}

#[cfg(windows)]
pub fn watch_signals() -> Result<()> {
    Ok(ctrlc::set_handler(|| output::discard_and(|| low_level::exit(130)))?)
}

/// Under `ulimit -v`, lavapipe does not report a failed allocation. It hands out memory that faults, or it aborts.
#[cfg(target_os = "linux")]
fn explain_crashes_under_a_limit() {
    use rustix::process::{Resource, getrlimit};

    extern "C" fn explain(_: libc::c_int) {
        exit_with(format_args!("crashed, most likely because `ulimit -v` leaves the GPU's driver too little memory"));
    }

    if getrlimit(Resource::As).current.is_some() {
        for signal in [libc::SIGSEGV, libc::SIGABRT] {
            // SAFETY: the handler allocates nothing, and never returns to the code that crashed.
            unsafe { libc::signal(signal, explain as *const () as libc::sighandler_t) };
        }
    }
}

/// The system's allocator. Where Rust would abort, it fails as any other error does.
struct ExitsWhenFull;

#[global_allocator]
static ALLOCATOR: ExitsWhenFull = ExitsWhenFull;

// SAFETY: every call passes through to the system's allocator under the caller's own guarantees, and none unwinds.
unsafe impl GlobalAlloc for ExitsWhenFull {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: see above.
        or_exit(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: see above.
        or_exit(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        // SAFETY: see above.
        or_exit(unsafe { System.realloc(pointer, layout, bytes) }, bytes)
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: see above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

fn or_exit(pointer: *mut u8, bytes: usize) -> *mut u8 {
    if pointer.is_null() {
        exit_with(format_args!("out of memory: there is no room for another {bytes} bytes"));
    }
    pointer
}

/// Nothing here allocates. The lock is held to the end, so that other threads add no line of their own.
fn exit_with(cause: fmt::Arguments<'_>) -> ! {
    let mut stderr = io::stderr().lock();
    output::try_to_discard();
    _ = writeln!(stderr, "error: {cause}");
    low_level::exit(1)
}
