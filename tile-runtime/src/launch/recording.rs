//! Sequences of launches that are recorded once and replayed as one graph.

use std::cell::RefCell;
use std::fmt;
use std::sync::Arc;

use super::{Argument, Executable, argument};
use crate::device::{Origin, Queue, Storage, Use, with_access};
use crate::driver::{Replayable, Stream};
use crate::{Device, Error, Result};

thread_local! {
    static RECORDER: RefCell<Option<Recorder>> = const { RefCell::new(None) };
}

/// What [`Device::capture`] has seen so far on this thread.
struct Recorder {
    queue: Arc<Queue>,
    calls: Vec<Call>,
    uses: Vec<(Arc<Storage>, Use)>,
}

struct Call {
    executable: Arc<Executable>,
    /// Each argument's address or bits.
    words: Vec<u64>,
}

/// Launches with fixed tensors and numbers, from [`Device::capture`]. It keeps their memory and its own workspace
/// alive, whatever else is dropped.
pub struct Recording {
    /// Absent where the driver has no graphs, and the calls are queued one by one.
    graph: Option<Box<dyn Replayable>>,
    calls: Vec<Call>,
    uses: Vec<(Arc<Storage>, Use)>,
    workspace: Storage,
    device: Device,
}

impl Device {
    /// Records, without running them, the kernels that `launches` queues on this device from this thread.
    ///
    /// They may be compiled meanwhile. Allocating, copying to or from the host and synchronising are refused, since a
    /// replay would not repeat them.
    ///
    /// ```
    /// # use tile_runtime::{Device, kernels::add};
    /// # fn main() -> tile_runtime::Result<()> {
    /// let device = Device::best()?;
    /// let (mut x, mut y) = (device.zeros::<f32>([2])?, device.zeros::<f32>([2])?);
    /// let mut double = device.capture(|| add(&device, &x, &x, &mut y))?;
    /// x.copy_from(&[1.0, 2.0])?;
    /// double.replay()?;
    /// assert_eq!(y.to_vec()?, [2.0, 4.0]);
    /// # Ok(()) }
    /// ```
    pub fn capture(&self, launches: impl FnOnce() -> Result<()>) -> Result<Recording> {
        /// Ends the recording even if `launches` panics.
        struct Stop;
        impl Drop for Stop {
            fn drop(&mut self) {
                RECORDER.take();
            }
        }

        if RECORDER.with_borrow(Option::is_some) {
            return Err(Error::Capturing { action: "begin another capture" });
        }
        let _stop = Stop;
        RECORDER.set(Some(Recorder { queue: self.queue.clone(), calls: Vec::new(), uses: Vec::new() }));
        launches()?;
        let Recorder { calls, uses, .. } = RECORDER.take().expect("only this function ends a recording");

        let bytes = calls.iter().map(|call| call.executable.workspace_bytes).max().unwrap_or(0);
        let workspace = Storage::allocate(&self.queue, bytes)?;
        let mut recording = Recording { graph: None, calls, uses, workspace, device: self.clone() };
        if !recording.calls.is_empty() {
            // SAFETY: this only builds the graph, and `replay` answers for running it.
            recording.graph = self.queue.stream().capture(&|stream| unsafe { recording.enqueue(stream) })?;
        }
        Ok(recording)
    }

    /// The stream, for an `action` that cannot be part of a capture, ours or anyone's.
    pub(crate) fn stream_outside_capture(&self, action: &'static str) -> Result<&dyn Stream> {
        if is_recording(self) { Err(Error::Capturing { action }) } else { self.queue.outside_capture(action) }
    }
}

/// Whether launches on `device` from this thread are to be [recorded](record).
#[inline]
pub(super) fn is_recording(device: &Device) -> bool {
    // A thread's other locals may hold tensors, and be dropped after this one.
    let is_ours = |recorder: &Recorder| Arc::ptr_eq(&recorder.queue, &device.queue);
    RECORDER.try_with(|recorder| recorder.borrow().as_ref().is_some_and(is_ours)).unwrap_or(false)
}

/// Adds a launch, whose arguments are checked, to this thread's recording.
pub(super) fn record(executable: Arc<Executable>, arguments: &[Argument<'_>]) -> Result<()> {
    if argument::tensors(arguments).any(|(region, _)| region.storage.origin == Origin::Borrowed) {
        return Err(Error::unsupported(
            "capturing a view of a `CudaSlice`",
            "the recording could outlive the slice; use `Device::view_raw` and keep it alive yourself",
        ));
    }
    RECORDER.with_borrow_mut(|recorder| {
        let Recorder { calls, uses, .. } = recorder.as_mut().expect("the caller saw a recording");
        calls.push(Call { executable, words: arguments.iter().map(Argument::word).collect() });
        for (region, kind) in argument::tensors(arguments) {
            match uses.iter_mut().find(|(known, _)| Arc::ptr_eq(known, &region.storage)) {
                Some((_, known)) => *known = kind.max(*known),
                None => uses.push((region.storage.clone(), kind)),
            }
        }
    });
    Ok(())
}

impl Recording {
    /// Queues the launches again, on what their tensors hold by then.
    ///
    /// On the CPU, where nothing orders the work of two threads, a replay and another thread's use of one of its
    /// tensors must not overlap if either writes it; the later one gets [`Error::InUse`].
    pub fn replay(&mut self) -> Result<()> {
        let stream = self.device.stream_outside_capture("replay a recording")?;
        let uses = self.uses.iter().map(|(storage, kind)| (&**storage, *kind));
        with_access(&self.device.queue, uses, true, || match &self.graph {
            // SAFETY: the recording owns all that the graph refers to, and `&mut self` keeps this thread its only user.
            Some(graph) => unsafe { graph.launch(stream) },
            // SAFETY: as above.
            None => unsafe { self.enqueue(stream) },
        })
    }

    /// # Safety
    /// `stream` is of the device's context, and what is queued runs only within [`with_access`] to the tensors.
    unsafe fn enqueue(&self, stream: &dyn Stream) -> Result<()> {
        self.calls.iter().try_for_each(|Call { executable, words }| {
            // SAFETY: the words are from arguments that were checked, and the workspace suits every call.
            unsafe { executable.enqueue(&self.device, stream, |position| words[position], self.workspace.address) }
        })
    }
}

impl fmt::Debug for Recording {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "a recording of {} kernels on {}", self.calls.len(), self.device)
    }
}
