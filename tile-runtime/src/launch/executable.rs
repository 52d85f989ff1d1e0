//! A plan, made ready for one device.

use std::{panic, thread};

use tile_core::plan::{Plan, TensorLayout};
use tile_core::target::Target;

use super::step::Step;
use super::{Argument, Kernel, argument};
use crate::compile::device_kernels;
use crate::{Device, Result};

/// A kernel for one device and one set of layouts.
pub struct Executable {
    pub kernel: Kernel,
    pub layouts: Vec<TensorLayout>,
    pub workspace_bytes: usize,
    /// The target, and the multiprocessors that the plan counts on.
    target: (Target, u32),
    work: Work,
}

enum Work {
    Cpu(Plan),
    Gpu(Vec<Step>),
}

impl Executable {
    pub fn new(kernel: &Kernel, device: &Device, arguments: &[Argument<'_>]) -> Result<Self> {
        Self::of_plan(kernel, device, arguments, kernel.plan_for(device, arguments)?)
    }

    pub fn of_plan(kernel: &Kernel, device: &Device, arguments: &[Argument<'_>], plan: Plan) -> Result<Self> {
        Ok(Self {
            kernel: kernel.clone(),
            layouts: argument::tensors(arguments).map(|(region, _)| region.layout.clone()).collect(),
            workspace_bytes: plan.workspace().bytes(),
            target: (device.target(), device.processors),
            work: if device.target() == Target::Cpu {
                Work::Cpu(plan)
            } else {
                Work::Gpu(steps(kernel, device, &plan)?)
            },
        })
    }

    pub fn is_for(&self, kernel: &Kernel, device: &Device, arguments: &[Argument<'_>]) -> bool {
        let layouts = argument::tensors(arguments).map(|(region, _)| &region.layout);
        self.kernel == *kernel && self.target == (device.target(), device.processors) && layouts.eq(&self.layouts)
    }

    /// Queues every launch.
    ///
    /// # Safety
    /// It was made for `device`; `arguments` are checked and fit its layouts; `workspace` is the address of
    /// `workspace_bytes` on the device's stream, which nothing else uses until these launches are queued.
    pub unsafe fn run(&self, device: &Device, arguments: &mut [Argument<'_>], workspace: u64) -> Result<()> {
        let queue = &device.queue;
        argument::tensors(arguments).try_for_each(|(region, kind)| region.storage.before(queue, kind))?;
        let queued = match &self.work {
            Work::Cpu(plan) => {
                let (graph, words) = (self.kernel.graph(), arguments.iter().map(Argument::word).collect::<Vec<_>>());
                // SAFETY: the caller vouches for the layouts, and the arguments' borrows keep outputs apart.
                let faults = unsafe { crate::cpu::run(plan, &words, workspace) }?;
                let raise = |at: usize| device.session.faults.raise(queue, &graph.name, &graph.parameters[at].name);
                faults.into_iter().try_for_each(raise)
            }
            // SAFETY: as above, and each storage is freed only after the work of every stream that used it.
            Work::Gpu(steps) => steps.iter().try_for_each(|step| unsafe { step.launch(queue, arguments, workspace) }),
        };
        argument::tensors(arguments).for_each(|(region, kind)| region.storage.after(queue, kind));
        queued
    }
}

fn steps(kernel: &Kernel, device: &Device, plan: &Plan) -> Result<Vec<Step>> {
    device.load(plan)?;
    device_kernels(plan).map(|launch| Step::new(kernel.graph(), device, plan.workspace(), launch)).collect()
}

impl Device {
    /// Compiles and loads the launches of `plan` ahead of their first call, in parallel. Sizes are not compiled in,
    /// so this serves every call that leads to the same schedule.
    pub fn load(&self, plan: &Plan) -> Result<()> {
        let context = &self.queue.context;
        let new: Vec<_> = device_kernels(plan).filter(|launch| !context.has_loaded(launch)).collect();
        if !new.is_empty() {
            self.queue.outside_capture("compile a kernel that was not prepared")?;
        }
        // Not rayon: the caller may be one of its threads, and these block on compiles that others have begun.
        new.chunks(thread::available_parallelism().map_or(1, usize::from)).try_for_each(|batch| {
            thread::scope(|scope| {
                let others: Vec<_> = batch[1..].iter().map(|launch| scope.spawn(|| context.function(launch))).collect();
                context.function(batch[0])?;
                let mut results = others.into_iter().map(|compile| compile.join());
                results.try_for_each(|result| result.unwrap_or_else(|cause| panic::resume_unwind(cause)).map(drop))
            })
        })
    }
}
