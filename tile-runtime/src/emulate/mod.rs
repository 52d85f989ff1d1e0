//! Runs generated source on the host, as a GPU would.
//!
//! The C++ is in `emulator/`. Its *machine* is a program that runs one launch, with a fiber for each thread. A kernel
//! is compiled, after a *prelude* that stands in for the hardware, to a library that the machine loads. A launch gets
//! a process of its own and a copy of its buffers, so whatever a faulty kernel does ends as an error here.

mod function;
mod memory;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use function::Emulated;
use memory::Memory;
use parking_lot::Mutex;
use tile_core::emit::DeviceKernel;
use tile_core::target::Target;

use crate::compile::cache::Artifact;
use crate::compile::clang::Clang;
use crate::driver::{Context, Function, Loader};
use crate::{Device, Error, Result, compile};

macro_rules! joined {
    ($($path:literal),*) => {
        concat!($("#line 1 \"", $path, "\"\n", include_str!(concat!("../../emulator/", $path))),*)
    };
}

const PRELUDE: &str = joined!("interface.h", "prelude/platform.h", "prelude/instructions.h");
const MACHINE: &str = joined!(
    "interface.h",
    "machine/machine.h",
    "machine/scheduler.cpp",
    "machine/memory.cpp",
    "machine/copies.cpp",
    "machine/numbers.cpp",
    "machine/matrix.cpp",
    "machine/cluster.cpp",
    "machine/tma.cpp",
    "machine/wgmma.cpp",
    "machine/main.cpp"
);

/// What watches a kernel's accesses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Watcher {
    /// The machine itself, through the calls that clang inserts for ThreadSanitizer and for alignment.
    Machine,
    AddressSanitizer,
}

impl Watcher {
    fn machine_options(self) -> &'static [&'static str] {
        match self {
            Self::Machine => &["-O2"],
            Self::AddressSanitizer => &["-O1", "-fsanitize=address"],
        }
    }

    fn kernel_options(self) -> &'static [&'static str] {
        match self {
            Self::Machine => &[
                "-fsanitize=thread,alignment",
                "-fno-sanitize-recover=alignment",
                "-fno-sanitize-thread-atomics",
                "-fno-sanitize-thread-func-entry-exit",
            ],
            Self::AddressSanitizer => &["-fsanitize=address", "-gline-tables-only"],
        }
    }
}

const LANGUAGE_OPTIONS: &[&str] = &["-std=c++20", "-w", "-x", "c++"];
/// A kernel runs for less time than optimising it would take.
const LIBRARY_OPTIONS: &[&str] =
    &["-O0", "-fno-exceptions", "-fPIC", "-shared", "-nostdlib", "-fno-sanitize-link-runtime", "-Wl,-Bsymbolic"];

struct Emulator {
    target: Target,
    watcher: Watcher,
    machine: Arc<Artifact>,
}

impl Emulator {
    fn new(target: Target, watcher: Watcher) -> Result<Self> {
        if target == Target::Cpu {
            return Err(Error::unsupported("emulating the CPU", "use `Device::cpu()`"));
        }
        let options = [LANGUAGE_OPTIONS, watcher.machine_options(), &["-rdynamic", "-ldl"]].concat();
        Ok(Self { target, watcher, machine: Clang::find()?.build("the emulator", MACHINE, &options)?.into() })
    }
}

impl Loader for Emulator {
    fn load(&self, kernel: &DeviceKernel) -> Result<Box<dyn Function>> {
        let DeviceKernel { entry, source, .. } = kernel;
        let file = compile::dump(entry, source, "cpp")?;
        let call = format!("extern \"C\" void emulated_entry(const tile::Arguments* args) {{ {entry}(*args); }}");
        let source = format!("{PRELUDE}#line 1 \"{file}\"\n{source}\n{call}\n");
        let options = [LANGUAGE_OPTIONS, LIBRARY_OPTIONS, self.watcher.kernel_options()].concat();
        let library = Clang::find()?.build(entry, &source, &options)?;
        Ok(Box::new(Emulated::new(kernel, self.target, self.machine.clone(), library)))
    }
}

impl Device {
    /// A GPU of the `target` family, emulated on the host, for debugging with no such card at hand. It needs clang.
    ///
    /// It runs the source that the card would run. An overrun, a misaligned access, a missing barrier or a deadlock
    /// fails the launch with [`Error::Emulation`]. It tells nothing of speed.
    pub fn emulated(target: Target) -> Result<Self> {
        open(target, Watcher::Machine)
    }

    /// Like [`emulated`](Self::emulated), but AddressSanitizer watches the accesses in place of the emulator. It also
    /// sees overruns of a thread's own arrays, and prints source lines; it does not look for missing barriers.
    pub fn emulated_with_address_sanitizer(target: Target) -> Result<Self> {
        open(target, Watcher::AddressSanitizer)
    }
}

fn open(target: Target, watcher: Watcher) -> Result<Device> {
    type Card = (Arc<Context>, Memory);
    static CARDS: LazyLock<Mutex<HashMap<(Target, Watcher), Card>>> = LazyLock::new(Mutex::default);

    let mut cards = CARDS.lock();
    let (context, memory) = match cards.get(&(target, watcher)) {
        Some(card) => card.clone(),
        None => {
            let loader = Box::new(Emulator::new(target, watcher)?);
            let mut limits = target.limits();
            if target == Target::Sm80 {
                // The first architecture with every instruction that this pipeline can use.
                limits.compute_capability = 89;
            }
            let context = Context::new(format!("an emulated {target:?}"), target, limits, Some(loader));
            cards.entry((target, watcher)).or_insert((context.into(), Memory::default())).clone()
        }
    };
    Ok(Device::new(context, Box::new(memory)))
}
