//! A plan, made ready for one device.

use std::{panic, thread};

use tile_core::plan::{Plan, TensorLayout};
use tile_core::target::Target;

use super::step::Step;
use super::{Argument, Kernel, argument};
use crate::compile::device_kernels;
use crate::device::with_access;
use crate::driver::Stream;
use crate::{Device, Error, Result};

/// A kernel for one device and one set of layouts.
pub struct Executable {
    pub kernel: Kernel,
    pub layouts: Vec<TensorLayout>,
    pub workspace_bytes: usize,
    planning_tag: u64,
    work: Work,
}

enum Work {
    Cpu(Plan),
    Gpu(Vec<Step>),
}

impl Executable {
    pub fn new(kernel: &Kernel, device: &Device, arguments: &[Argument<'_>]) -> Result<Self> {
        Self::of_plan(kernel, device, arguments, loaded_plan(kernel, device, arguments)?)
    }

    pub fn of_plan(kernel: &Kernel, device: &Device, arguments: &[Argument<'_>], plan: Plan) -> Result<Self> {
        let step = |launch| Step::new(kernel.graph(), device, plan.workspace(), launch);
        let steps = device_kernels(&plan).map(step).collect::<Result<_>>()?;
        Ok(Self {
            kernel: kernel.clone(),
            layouts: argument::tensors(arguments).map(|(region, _)| region.layout.clone()).collect(),
            workspace_bytes: plan.workspace().bytes(),
            planning_tag: device.planning_tag(),
            work: if device.target() == Target::Cpu { Work::Cpu(plan) } else { Work::Gpu(steps) },
        })
    }

    pub fn is_for(&self, kernel: &Kernel, device: &Device, arguments: &[Argument<'_>]) -> bool {
        let layouts = argument::tensors(arguments).map(|(region, _)| &region.layout);
        self.kernel == *kernel && self.planning_tag == device.planning_tag() && layouts.eq(&self.layouts)
    }

    /// Queues every launch on the device's stream.
    ///
    /// # Safety
    /// It was made for `device`; `arguments` are checked and fit its layouts; `workspace` is the address of
    /// `workspace_bytes` on the device's stream, which nothing else uses until these launches are queued.
    pub unsafe fn run(&self, device: &Device, arguments: &mut [Argument<'_>], workspace: u64) -> Result<()> {
        let uses = argument::tensors(arguments).map(|(region, kind)| (&*region.storage, kind));
        with_access(&device.queue, uses, false, || {
            // SAFETY: the arguments' borrows keep outputs apart, and a storage is freed only after its uses.
            unsafe { self.enqueue(device, device.queue.stream(), |position| arguments[position].word(), workspace) }
        })
    }

    /// Queues every launch on `stream`, where `word` gives each argument's address or bits.
    ///
    /// # Safety
    /// That of [`run`](Self::run), and the launches run within [`with_access`] to the tensors.
    pub unsafe fn enqueue(
        &self,
        device: &Device,
        stream: &dyn Stream,
        word: impl Fn(usize) -> u64,
        workspace: u64,
    ) -> Result<()> {
        match &self.work {
            Work::Cpu(plan) => {
                let graph = self.kernel.graph();
                let words: Vec<_> = (0..graph.parameters.len()).map(word).collect();
                // SAFETY: the caller vouches for the addresses.
                let faults = unsafe { crate::cpu::run(plan, &words, workspace) }?;
                let raise =
                    |at: usize| device.session.faults.raise(&device.queue, &graph.name, &graph.parameters[at].name);
                faults.into_iter().try_for_each(raise)
            }
            // SAFETY: as above.
            Work::Gpu(steps) => steps.iter().try_for_each(|step| unsafe { step.launch(stream, &word, workspace) }),
        }
    }
}

/// The plan for a call, with its launches loaded.
fn loaded_plan(kernel: &Kernel, device: &Device, arguments: &[Argument<'_>]) -> Result<Plan> {
    let plan = kernel.plan_for(device, arguments)?;
    match device.load(&plan) {
        // A bundle may have been built for other sizes or for a card with other limits, and still have a good schedule.
        Err(no_compiler @ Error::MissingLibrary { .. }) => {
            let problem = Kernel::problem(device, arguments);
            let planned = |pipeline| kernel.with_pipeline(pipeline).plan_with(&problem).ok();
            let mut others = kernel.alternatives(&problem)?.filter_map(planned);
            others.find(|plan| device.load(plan).is_ok()).ok_or(no_compiler)
        }
        loaded => loaded.map(|()| plan),
    }
}

impl Device {
    /// Compiles and loads the launches of `plan` ahead of their first call, in parallel. Sizes are not compiled in,
    /// so this serves every call that leads to the same schedule.
    pub fn load(&self, plan: &Plan) -> Result<()> {
        self.load_all(std::slice::from_ref(plan))
    }

    pub(super) fn load_all(&self, plans: &[Plan]) -> Result<()> {
        let context = &self.queue.context;
        let new: Vec<_> = plans.iter().flat_map(device_kernels).filter(|launch| !context.has_loaded(launch)).collect();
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
