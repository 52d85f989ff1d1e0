//! The CPU device.
//!
//! A program's domain is cut into [blocks](blocking), which threads take in turn. A block's [products](product) go to
//! a buffer of the thread's own. Its epilogue is then [interpreted](worker) one strip of rows at a time, each value
//! by one [vectorised loop](vector), so that nothing but the stores leaves the cache.

mod address;
mod blocking;
mod cache;
mod copy;
mod formula;
mod lookup;
mod matrix;
mod order;
mod product;
mod reduce;
mod script;
mod square;
mod vector;
mod worker;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;
use tile_core::plan::Plan;
use tile_core::program::{Program, RowGroups, Source};

use crate::Result;
use address::{Memory, read_integer};
use blocking::Blocking;
use script::Script;
use vector::Bytes;
use worker::Worker;

/// Runs a plan, and returns the positions of the parameters that held an index past the end.
///
/// # Safety
/// `parameters` holds each number's bits and each tensor's address. The tensors have the layouts that the plan was made
/// for, and `workspace` is the address of its workspace. Nothing else writes any of them, or reads an output, meanwhile.
pub unsafe fn run(plan: &Plan, parameters: &[u64], workspace: u64) -> Result<Vec<usize>> {
    let planned = plan.workspace();
    let mut faults = BTreeSet::new();
    for launch in plan.launches() {
        let mut extended = planned.clone();
        let (blocking, programs) = Blocking::with_partials(launch.program(), &mut extended)?;
        let partials = Bytes::new(extended.bytes() - planned.bytes());
        let first_partial = partials.pointer().expose_provenance();
        let address = |offset: usize| match offset.checked_sub(planned.bytes().next_multiple_of(ALIGNMENT)) {
            Some(past) => first_partial + past,
            None => workspace as usize + offset,
        };
        let memory = Memory { parameters, workspace: &extended, address: &address };
        for (position, program) in programs.iter().enumerate() {
            let mut blocking = if position == 0 { blocking.clone() } else { Blocking::whole_rows(program) };
            if let Some(RowGroups { ends, count, parameter }) = &program.groups {
                let (start, step) = (memory.start(ends.buffer), ends.stride(Source::Group) * ends.element.bytes());
                // SAFETY: the caller vouches for the tensors, one of which holds this many ends.
                let ends = (0..*count).map(|group| unsafe { read_integer(ends.element, start.add(group * step)) });
                faults.extend((!blocking.follow_groups(ends)).then_some(*parameter));
            }
            // SAFETY: the caller vouches for the tensors and the workspace, and `partials` holds the rest.
            faults.extend(unsafe { run_program(program, &blocking, &memory) });
        }
    }
    Ok(faults.into_iter().collect())
}

const ALIGNMENT: usize = tile_core::program::Workspace::ALIGNMENT;

/// # Safety
/// Every access of `program` lies within what `memory` points to, which nothing else uses meanwhile.
unsafe fn run_program(program: &Program, blocking: &Blocking, memory: &Memory) -> BTreeSet<usize> {
    let script = Script::new(program);
    let next = AtomicUsize::new(0);
    let work = |_| {
        let mut worker = Worker::new(program, &script, blocking, memory);
        while let Some(blocks) = blocking.job(next.fetch_add(1, Ordering::Relaxed)) {
            // SAFETY: the caller vouches for the accesses, and no two jobs write the same element.
            blocks.for_each(|block| unsafe { worker.run(&block) });
        }
        cache::finish_streams();
        worker.faults
    };
    match blocking.threads() {
        1 => work(0),
        threads => (0..threads).into_par_iter().flat_map_iter(work).collect(),
    }
}
