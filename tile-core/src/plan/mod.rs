//! Decides how a graph runs on one device for one set of sizes.

mod display;
mod gpu;
mod hopper;
mod problem;
mod products;

pub use problem::{Problem, TensorLayout};

use crate::emit::DeviceKernel;
use crate::program::{Program, Workspace};
use crate::target::Target;

/// The launches that compute a kernel, in order.
#[derive(Clone, Debug)]
pub struct Plan {
    name: String,
    target: Target,
    launches: Vec<Launch>,
    workspace: Workspace,
}

/// One launch of a plan.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Launch {
    /// What it computes.
    pub program: Program,
    /// How a GPU computes it; `None` on the CPU, which runs the program itself.
    pub kernel: Option<DeviceKernel>,
    /// The schedule, as labelled lines for people.
    pub details: Vec<(&'static str, String)>,
}

impl Plan {
    /// The launches, in order.
    pub fn launches(&self) -> &[Launch] {
        &self.launches
    }

    /// The memory that the launches share, and why each part of it is needed.
    pub fn workspace(&self) -> &Workspace {
        &self.workspace
    }

    /// The device source of every launch.
    pub fn source(&self) -> String {
        let sources = self.launches.iter().filter_map(|launch| Some(launch.kernel.as_ref()?.source.as_str()));
        sources.collect::<Vec<_>>().join("\n")
    }
}
