//! Small kernels with planted faults, each next to the same kernel without the fault.

use tile_core::emit::{Argument, DeviceKernel, headers};
use tile_core::program::Buffer;
use tile_core::target::Target;

use crate::{Device, Error, Result};

/// Runs `body` in one block of 128 threads with 512 bytes of shared memory, on a buffer of the words 0 to 127.
fn run(device: &Device, body: &str) -> Result<Vec<u32>> {
    let source = format!(
        "{}namespace tile {{ struct Arguments {{ u32* words; }}; }}
        TILE_KERNEL(128, 1) planted(TILE_ARGUMENTS tile::Arguments args) {{
            using namespace tile;
            u32 *words = args.words, *shared = reinterpret_cast<u32*>(shared_memory()), thread = thread_index();
            {body}
        }}",
        headers::splice(["platform.h"])
    );
    let arguments = vec![(0, Argument::Address(Buffer::Parameter(0)))];
    let (entry, blocks, threads, cluster, shared_bytes, launches_early) = ("planted".into(), 1, 128, 1, 512, false);
    let kernel = DeviceKernel {
        entry,
        source,
        blocks,
        threads,
        cluster,
        shared_bytes,
        launches_early,
        arguments,
        argument_bytes: 8,
    };
    let (stream, mut words) = (device.queue.stream(), Vec::from_iter(0..128));
    let address = stream.allocate(512)?;
    // SAFETY: the allocation has 128 words, and the emulator checks the kernel's own accesses.
    unsafe {
        stream.upload(address, bytemuck::cast_slice(&words))?;
        device.queue.context.function(&kernel)?.launch(stream, &(&kernel).into(), &address.to_ne_bytes())?;
        stream.download(address, bytemuck::cast_slice_mut(&mut words))?;
        stream.free(address, 512)?;
    }
    Ok(words)
}

#[track_caller]
fn assert_fault(device: &Device, body: &str, expected: &str) {
    match run(device, body) {
        Err(Error::Emulation { report, .. }) => assert!(report.contains(expected), "{report}"),
        other => panic!("{other:?}"),
    }
}

fn reversed() -> Result<Vec<u32>> {
    Ok((0..128).rev().collect())
}

const REVERSE: &str = "shared[thread] = words[thread]; sync_block(); words[thread] = shared[127 - thread];";

#[test]
fn a_missing_barrier_is_reported_whichever_warp_runs_first() -> Result<()> {
    for target in [Target::Sm80, Target::Gfx942] {
        let device = Device::emulated(target)?;
        assert_eq!(run(&device, REVERSE), reversed());
        for writer in [0, 127] {
            let body = format!("if (thread == {writer}) shared[0] = 1; sync_warp(); words[thread] = shared[0];");
            assert_fault(&device, &body, "missing barrier");
        }
    }
    Ok(())
}

#[test]
fn an_overrun_or_a_misaligned_access_is_reported() -> Result<()> {
    let device = Device::emulated(Target::Gfx90a)?;
    assert_fault(&device, "words[thread + 1] = 0;", "overrun: 4 bytes at offset 512 of a buffer");
    assert_fault(&device, "words[thread] = words[int(thread) - 1];", "overrun: 4 bytes at offset -4 of a buffer");
    assert_fault(&device, "shared[thread + 1] = 0;", "offset 512 of shared memory");
    assert_fault(&device, "*reinterpret_cast<u64*>(words + 1) = 0;", "misaligned");
    Ok(())
}

#[test]
fn address_sanitizer_reports_overruns_of_buffers_and_of_registers() -> Result<()> {
    let device = Device::emulated_with_address_sanitizer(Target::Gfx942)?;
    assert_eq!(run(&device, REVERSE), reversed());
    assert_fault(&device, "words[thread + 1] = 0;", "heap-buffer-overflow");
    assert_fault(&device, "u32 held[127] = {}; words[0] = held[thread];", "stack-buffer-overflow");
    Ok(())
}

#[test]
fn a_deadlock_is_reported() -> Result<()> {
    let device = Device::emulated(Target::Sm90)?;
    assert_fault(&device, "if (thread < 96) sync_block();", "thread 64 waits at the block's barrier");
    let waiting = "if (thread == 0) mbarrier_init(0, 129); sync_block(); mbarrier_arrive(0); mbarrier_wait(0, 0);";
    assert_fault(&device, waiting, "waits at an mbarrier");
    assert!(run(&device, &waiting.replace("129", "128")).is_ok());
    Ok(())
}

#[test]
fn an_asynchronous_copy_lands_only_at_its_wait() -> Result<()> {
    let device = Device::emulated(Target::Sm80)?;
    let copy = "if (thread < 32) copy_async<16>(16 * thread, words + 4 * thread, 16); commit_copies();
        wait_for_copies<0>(); sync_block(); words[thread] = shared[127 - thread];";
    assert_eq!(run(&device, copy), reversed());
    assert_eq!(run(&device, &copy.replace("<0>", "<1>"))?, [u32::MAX; 128]);
    Ok(())
}
