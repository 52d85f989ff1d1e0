//! CUDA graphs.

use std::sync::Arc;

use cudarc::driver::sys::{CUgraphInstantiate_flags, CUstreamCaptureMode};
use cudarc::driver::{CudaContext, CudaGraph, result};

use super::{Cuda, During};
use crate::Result;
use crate::driver::{Replayable, Stream};

struct Graph(CudaGraph);

// SAFETY: a graph may be used from any thread, if from one at a time, which its `launch` requires.
unsafe impl Send for Graph {}

/// The graph of what `launches` queues. It gets a stream of its own, so that no other thread's work is caught.
pub fn capture(
    context: &Arc<CudaContext>,
    launches: &dyn Fn(&dyn Stream) -> Result<()>,
) -> Result<Option<Box<dyn Replayable>>> {
    let private = Cuda(context.new_stream().during("cuStreamCreate")?);
    private.0.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED).during("cuStreamBeginCapture")?;
    let queued = launches(&private);
    let graph = private.0.end_capture(CUgraphInstantiate_flags(0)).during("cuStreamEndCapture");
    queued?;
    Ok(graph?.map(|graph| Box::new(Graph(graph)) as Box<dyn Replayable>))
}

impl Replayable for Graph {
    unsafe fn launch(&self, stream: &dyn Stream) -> Result<()> {
        let stream = Cuda::of(stream).expect("the streams of one context have one type");
        stream.context().bind_to_thread().during("cuCtxSetCurrent")?;
        // SAFETY: the graph and the stream are live, and the caller vouches for the graph's memory.
        unsafe { result::graph::launch(self.0.cu_graph_exec(), stream.cu_stream()) }.during("cuGraphLaunch")
    }
}
