//! The one suite that runs on every device. [`tile_support::harness`] describes its options.

mod arguments;
mod attention;
mod backward;
mod bad_indices;
mod batch_sums;
mod capture;
mod chains;
mod computed;
mod edges;
mod elementwise;
mod foreign;
mod grouped;
mod hopper;
mod iterator;
mod kernels;
mod language;
mod launches;
mod multistage;
mod new_sizes;
mod nodes;
mod numerics;
mod padding;
mod products;
mod quantized;
mod random;
mod random_graphs;
mod rows;
mod scalar_code;
mod scalars;
mod selection;
mod simt;
mod sparse;
mod streams;
mod tensors;
mod training;
mod transpose;
mod warm_starts;
mod weights;
mod workloads;

use tile_runtime::{Device, Target};
use tile_support::harness::{self, Kind, Slot, require, skip};

#[global_allocator]
static ALLOCATOR: tile_support::CountingAllocator = tile_support::CountingAllocator;

static SLOTS: &[Slot] = &[
    Slot { name: "cpu", kind: Kind::Cpu, open: Device::cpu },
    Slot { name: "cuda", kind: Kind::Cuda, open: || gpu(Device::cuda(0)) },
    Slot { name: "hopper_as_sm80", kind: Kind::OtherGpu, open: hopper_as_sm80 },
    Slot { name: "hip", kind: Kind::OtherGpu, open: || gpu(Device::hip(0)) },
    Slot { name: "emulated_sm80", kind: Kind::Emulated, open: || require(Device::emulated(Target::Sm80)) },
    Slot { name: "emulated_sm90", kind: Kind::Emulated, open: || require(Device::emulated(Target::Sm90)) },
    Slot { name: "emulated_gfx90a", kind: Kind::Emulated, open: || require(Device::emulated(Target::Gfx90a)) },
    Slot { name: "emulated_gfx942", kind: Kind::Emulated, open: || require(Device::emulated(Target::Gfx942)) },
    Slot { name: "emulated_gfx950", kind: Kind::Emulated, open: || require(Device::emulated(Target::Gfx950)) },
];

/// Skips the test where there is no such GPU, and fails it where there is one that cannot be used.
fn gpu(opened: tile_runtime::Result<Device>) -> Device {
    opened.unwrap_or_else(|_| {
        Device::best().unwrap();
        skip("there is no such GPU")
    })
}

fn hopper_as_sm80() -> Device {
    let device = gpu(Device::cuda(0));
    needs(&device, Target::Sm90);
    device.with_target(Target::Sm80).unwrap()
}

/// Skips the test unless `device` is of this family.
fn needs(device: &Device, target: Target) {
    if device.target() != target {
        skip(format!("the device is not {target:?}"));
    }
}

fn main() {
    harness::main(SLOTS, Vec::new())
}
