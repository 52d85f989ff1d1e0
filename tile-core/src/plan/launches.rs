//! What planning gives.

use std::sync::Arc;

use crate::emit::{Argument, DeviceKernel, Template, TensorMap, Work};
use crate::graph::Graph;
use crate::program::{Buffer, Program, Workspace};
use crate::target::Target;

/// The launches that compute a kernel, in order.
#[derive(Clone)]
pub struct Plan {
    pub(super) graph: Arc<Graph>,
    pub(super) target: Target,
    pub(super) launches: Vec<Launch>,
    pub(super) workspace: Workspace,
}

/// One launch of a plan.
#[derive(Clone)]
#[non_exhaustive]
pub struct Launch {
    /// How a GPU computes it; `None` on the CPU.
    pub kernel: Option<DeviceKernel>,
    /// What it computes. Copies of operands share a launch, and so do the programs of a chain.
    pub(super) programs: Vec<Program>,
    pub(super) schedule: Option<(Arc<Template>, Work)>,
    /// If it is one of a run that is repeated for each slice of a domain: that slice's position, and how many there are.
    pub(super) slice: Option<[usize; 2]>,
}

impl Launch {
    pub(super) fn new(
        kernel: Option<DeviceKernel>,
        programs: Vec<Program>,
        schedule: Option<(Arc<Template>, Work)>,
    ) -> Self {
        Self { kernel, programs, schedule, slice: None }
    }

    /// Makes it that of a slice, whose views are the workspace's from `first_view` on.
    pub(super) fn move_to_slice(&mut self, slice: [usize; 2], first_view: usize) {
        let moved = |buffer: &mut Buffer| {
            if let Buffer::View(position) = buffer {
                *position += first_view;
            }
        };
        self.programs.iter_mut().for_each(|program| program.for_each_access(|access| moved(&mut access.buffer)));
        for (_, argument) in self.kernel.iter_mut().flat_map(|kernel| &mut kernel.arguments) {
            if let Argument::Address(buffer) | Argument::TensorMap(TensorMap { buffer, .. }) = argument {
                moved(buffer);
            }
        }
        self.slice = Some(slice);
    }

    /// What it computes, and what the CPU runs.
    #[doc(hidden)]
    pub fn program(&self) -> &Program {
        &self.programs[0]
    }

    /// The schedule, as labelled lines for people.
    pub fn details(&self) -> Vec<(&'static str, String)> {
        let Some((template, work)) = &self.schedule else { return Vec::new() };
        let (mut details, axis) = (template.details.clone(), work.banded_axis);
        if let Some(time) = work.nanoseconds {
            let band = work.band.clamp(1, work.grid[axis]);
            details.push(("order", format!("bands of {band} along {}", ["rows", "columns"][axis])));
            details.push(("predicted", format!("{:.1} µs", time / 1000.0)));
        }
        details.extend((work.splits > 1).then(|| ("split", format!("K in {} parts", work.splits))));
        details.extend(work.walks.then(|| ("running state", format!("over {} tiles", work.walk))));
        details.extend(work.descends.then(|| ("running state", format!("down the rows, in {} parts", work.parts[0]))));
        details.extend(work.prefetch.map(|_| ("prefetch", "the inputs, in the order of their addresses".into())));
        details
    }
}

impl Plan {
    /// The launches, in order.
    pub fn launches(&self) -> &[Launch] {
        &self.launches
    }

    /// The launches, each with its number, but for those that repeat others on a later slice.
    pub(super) fn distinct_launches(&self) -> impl Iterator<Item = (usize, &Launch)> {
        (1..).zip(&self.launches).filter(|(_, launch)| launch.slice.is_none_or(|[position, _]| position == 0))
    }

    /// The launches, for trying out changes to their source.
    #[doc(hidden)]
    pub fn launches_mut(&mut self) -> &mut [Launch] {
        &mut self.launches
    }

    /// The size of the memory that the launches share.
    pub fn workspace_bytes(&self) -> usize {
        self.workspace.bytes()
    }

    /// The memory that the launches share, and why each part of it is needed.
    #[doc(hidden)]
    pub fn workspace(&self) -> &Workspace {
        &self.workspace
    }

    /// The device source of every launch.
    pub fn source(&self) -> String {
        let sources = self.distinct_launches().filter_map(|(_, launch)| Some(&*launch.kernel.as_ref()?.source));
        sources.collect::<Vec<_>>().join("\n")
    }
}
