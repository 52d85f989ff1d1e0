//! What the launchers that `#[tile_kernel]` generates call. Once a variant is recorded, nothing here allocates or
//! takes a lock.

use std::any::TypeId;
use std::sync::OnceLock;

use tile_core::PlanError;
use tile_core::graph::Graph;

use crate::{Argument, Device, Error, Kernel, Prepared, Result};

/// The recorded variants of one kernel: a list that only grows.
#[derive(Default)]
pub struct Variants(OnceLock<Box<Variant>>);

struct Variant {
    key: (TypeId, u64),
    kernel: Result<Kernel, PlanError>,
    rest: Variants,
}

impl Variants {
    /// An empty list.
    pub const fn new() -> Self {
        Self(OnceLock::new())
    }

    /// The variant that `record` records. A generic function has one `static` for all its instances, but its closures
    /// have a type for each, so that type stands for the kernel's type and const arguments.
    #[inline]
    pub fn get<R: Fn() -> Result<Graph, PlanError> + 'static>(&self, selectors: u64, record: R) -> Result<&Kernel> {
        self.find((TypeId::of::<R>(), selectors), &record)
    }

    fn find(&self, key: (TypeId, u64), record: &dyn Fn() -> Result<Graph, PlanError>) -> Result<&Kernel> {
        let (mut list, mut recorded) = (self, None);
        loop {
            match list.0.get() {
                Some(variant) if variant.key == key => {
                    return variant.kernel.as_ref().map_err(|fault| fault.clone().into());
                }
                Some(variant) => list = &variant.rest,
                None => {
                    // Tile code may use other variants, so it runs outside the cell. If another thread fills the
                    // cell first, the search goes on from there.
                    let new = || Box::new(Variant { key, kernel: record().map(Kernel::new), rest: Self::new() });
                    recorded = list.0.set(recorded.unwrap_or_else(new)).err();
                }
            }
        }
    }
}

/// Queues a variant.
pub fn launch<const N: usize>(kernel: &Kernel, device: &Device, arguments: [Option<Argument<'_>>; N]) -> Result<()> {
    with_present(arguments, |arguments| kernel.launch(device, arguments))
}

/// Prepares a variant.
pub fn prepare<const N: usize>(
    kernel: &Kernel,
    device: &Device,
    arguments: [Option<Argument<'_>>; N],
) -> Result<Prepared> {
    with_present(arguments, |arguments| kernel.prepare(device, arguments))
}

/// Queues a prepared launch, if `kernel` is the variant that it was prepared for.
pub fn launch_prepared<const N: usize>(
    kernel: &Kernel,
    prepared: &mut Prepared,
    arguments: [Option<Argument<'_>>; N],
) -> Result<()> {
    if kernel != prepared.kernel() {
        return Err(Error::OtherVariant { kernel: kernel.graph().name.clone() });
    }
    with_present(arguments, |arguments| prepared.launch(arguments))
}

/// Calls `call` with the arguments that are present.
fn with_present<'a, T, const N: usize>(
    arguments: [Option<Argument<'a>>; N],
    call: impl FnOnce(&mut [Argument<'a>]) -> T,
) -> T {
    let count = arguments.iter().flatten().count();
    let mut present = arguments.into_iter().flatten();
    let mut packed: [Argument; N] = std::array::from_fn(|_| present.next().unwrap_or_else(|| Argument::number(false)));
    call(&mut packed[..count])
}

/// Defines a macro that keeps its input if `$feature` is on. A `#[cfg]` in generated code would ask the user's crate.
macro_rules! gate {
    ($name:ident, $feature:literal, $dollar:tt) => {
        #[cfg(feature = $feature)]
        #[doc(hidden)]
        #[macro_export]
        macro_rules! $name { ($dollar($dollar code:tt)*) => { $dollar($dollar code)* }; }
        #[cfg(not(feature = $feature))]
        #[doc(hidden)]
        #[macro_export]
        macro_rules! $name {
            ($dollar($dollar code:tt)*) => {};
        }
        pub use $name;
    };
}

gate!(with_candle, "candle", $);
gate!(with_python, "python", $);
