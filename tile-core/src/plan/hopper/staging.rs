//! How the tensors of a Hopper epilogue move, and the shared memory that this takes.

use super::tensor_map::{ALIGNMENT, MappedTensor};
use crate::emit::{Code, KernelBuilder, emit};
use crate::epilogue::{Direction, Phases, Request, Transfer, Transfers, address};
use crate::iterator::{self, Timing};
use crate::program::{Access, Buffer, Domain, Source, Step};

const CONSUMER_WARPS: u32 = 8;
/// The rows of a warp's box: its share of one wgmma.
const BOX_ROWS: u32 = 16;
/// The widest row of a box: one span of the widest swizzle.
const BOX_ROW_BYTES: u32 = 128;
/// Further inputs are read straight from memory, so that some schedule always fits.
const MAX_INPUTS: usize = 4;
const MAX_VECTORS: usize = 8;

/// The way that one tensor moves.
enum Route {
    /// Through a ring of TMA boxes, with the period of its columns if they repeat.
    Boxes(MappedTensor, Option<u32>),
    /// A value for each column, through shared memory.
    Vector,
    Direct,
}

impl Route {
    fn of(access: &Access, direction: Direction, per_row: bool, domain: &Domain, step_columns: u32) -> Self {
        if !per_row {
            return if access.values().next().is_none() { Self::Vector } else { Self::Direct };
        }
        let mut plain = access.clone();
        let mut cycle = None;
        for term in &mut plain.terms {
            if let (Source::Column, &[Step::Cycle(period)]) = (term.coordinate.source, &term.coordinate.steps[..])
                && period.is_multiple_of(step_columns as usize)
                && cycle.is_none()
            {
                term.coordinate.steps.clear();
                cycle = u32::try_from(period).ok();
            }
        }
        let columns = cycle.map_or(domain.columns, |period| period as usize);
        // TMA may write a row's last 16 bytes whole, which only a temporary's padding can take.
        let overruns = direction == Direction::Store
            && matches!(access.buffer, Buffer::Parameter(_))
            && !(columns * access.element.bytes()).is_multiple_of(ALIGNMENT);
        match MappedTensor::new(&plain, (Source::Column, columns), (Source::Row, domain.rows), &domain.batch) {
            Some(tensor) if !overruns => Self::Boxes(tensor, cycle),
            _ => Self::Direct,
        }
    }
}

/// The shared memory between the stages and the exchange: output boxes, input boxes, their barriers, then vectors.
#[derive(Clone, Debug)]
pub struct Staging {
    /// The columns of one step, and of each box.
    pub step_columns: u32,
    /// The boxes in each warp's ring for outputs, and in its ring for each input.
    pub output_slots: u32,
    pub input_slots: u32,
    tile_columns: u32,
    /// The element size of the widest output, of each input and of each vector.
    output: u32,
    inputs: Vec<u32>,
    vectors: Vec<u32>,
}

impl Staging {
    /// The least staging for steps of `step_columns`, unless the boxes of some tensor would be too wide.
    pub fn new(phases: &Phases, tile_columns: u32, step_columns: u32) -> Option<Self> {
        let route =
            |access, direction, per_row| Route::of(access, direction, per_row, &phases.program.domain, step_columns);
        let bytes = |access: &Access| access.element.bytes() as u32;
        let (mut inputs, mut vectors) = (Vec::new(), Vec::new());
        for (access, per_row) in phases.transferred_loads() {
            match route(access, Direction::Load, per_row) {
                Route::Boxes(..) if inputs.len() < MAX_INPUTS => inputs.push(bytes(access)),
                Route::Vector if vectors.len() < MAX_VECTORS => vectors.push(bytes(access)),
                _ => {}
            }
        }
        let boxed = |access: &&Access| {
            matches!(Route::of(access, Direction::Store, true, &phases.program.domain, step_columns), Route::Boxes(..))
        };
        let output = phases.transferred_stores().filter(boxed).map(bytes).max().unwrap_or(0);
        let fits = inputs.iter().chain([&output]).all(|bytes| bytes * step_columns <= BOX_ROW_BYTES);
        (fits && tile_columns.is_multiple_of(step_columns)).then_some(Self {
            step_columns,
            output_slots: 2,
            input_slots: 2,
            tile_columns,
            output,
            inputs,
            vectors,
        })
    }

    fn box_bytes(&self, element_bytes: u32) -> u32 {
        BOX_ROWS * self.step_columns * element_bytes
    }

    /// Where the rings of input `position` start.
    fn input_offset(&self, position: usize) -> u32 {
        let inputs = self.input_slots * self.box_bytes(self.inputs[..position].iter().sum());
        CONSUMER_WARPS * (self.output_slots * self.box_bytes(self.output) + inputs)
    }

    fn barrier_offset(&self, position: usize) -> u32 {
        self.input_offset(self.inputs.len()) + position as u32 * CONSUMER_WARPS * self.input_slots * 8
    }

    fn vector_offset(&self, position: usize) -> u32 {
        // Each of two consumers has two buffers.
        self.barrier_offset(self.inputs.len()) + 4 * self.tile_columns * self.vectors[..position].iter().sum::<u32>()
    }

    pub fn bytes(&self) -> u32 {
        self.vector_offset(self.vectors.len())
    }

    /// The registers that a thread needs for these tensors while its accumulators are still all live.
    pub fn registers(&self) -> u32 {
        let fragments = self.inputs.iter().map(|bytes| self.step_columns / 8 * bytes.max(&2)).sum::<u32>();
        fragments + 2 * self.vectors.len() as u32
    }

    /// Deepens the rings, up to four boxes, with `spare` more bytes.
    pub fn deepen(&mut self, spare: u32) {
        let limit = self.bytes() + spare;
        for (input_slots, output_slots) in [(3, 2), (4, 2), (4, 3), (4, 4)] {
            let deeper = Self { input_slots, output_slots, ..self.clone() };
            if deeper.bytes() <= limit {
                *self = deeper;
            }
        }
    }

    /// This, in words for people.
    pub fn describe(&self) -> String {
        let mut parts = vec![format!("steps of {BOX_ROWS}x{} for each warp", self.step_columns)];
        parts.extend(
            (!self.vectors.is_empty()).then(|| format!("column vectors in shared memory: {}", self.vectors.len())),
        );
        parts.extend(
            (!self.inputs.is_empty()).then(|| format!("TMA inputs: {}, {} deep", self.inputs.len(), self.input_slots)),
        );
        parts.extend((self.output > 0).then(|| format!("TMA stores {} deep", self.output_slots)));
        parts.join("; ")
    }
}

/// Hands out the parts of a [`Staging`], in the order in which it counted them.
pub struct StagedTransfers<'a> {
    staging: &'a Staging,
    phases: &'a Phases<'a>,
    has_outputs: bool,
    inputs: usize,
    vectors: usize,
}

impl<'a> StagedTransfers<'a> {
    pub fn new(staging: &'a Staging, phases: &'a Phases<'a>) -> Self {
        Self { staging, phases, has_outputs: false, inputs: 0, vectors: 0 }
    }

    fn output(&mut self, request: &Request, tensor: &str) -> Transfer {
        let (staging, mut transfer) = (self.staging, Transfer::default());
        if !std::mem::replace(&mut self.has_outputs, true) {
            let (slots, bytes) = (staging.output_slots, staging.box_bytes(staging.output));
            emit!(transfer.setup, "OutputRing<{slots}, {bytes}> outputs(block);");
            emit!(transfer.teardown, "outputs.drain();");
        }
        emit!(
            transfer.step,
            "outputs.store<{}>(block, {tensor}, i0, j0, {});",
            request.access.element,
            request.fragment
        );
        transfer
    }

    fn input(&mut self, request: &Request, tensor_type: &str, tensor: &str, cycle: Option<u32>) -> Transfer {
        let (staging, fragment, element) = (self.staging, request.fragment, request.element);
        let (columns, bands) = (staging.step_columns, self.phases.layout.rows.registers() / 2);
        let steps = bands * staging.tile_columns / columns;
        let (slots, cycle) = (staging.input_slots, cycle.unwrap_or(0));
        let (offset, barriers) = (staging.input_offset(self.inputs), staging.barrier_offset(self.inputs));
        self.inputs += 1;
        let ring = format!("InputRing<{element}, {tensor_type}, {columns}, {bands}, {steps}, {slots}, {cycle}>");
        Transfer {
            setup: format!("{ring} {fragment}_ring(block, {tensor}, {offset}, {barriers});").into(),
            before_product: format!("{fragment}_ring.start(block);").into(),
            step: format!("{fragment}_ring.load(block, i0, j0, {fragment});").into(),
            ..Transfer::default()
        }
    }

    fn vector(&mut self, request: &Request, builder: &mut KernelBuilder) -> Transfer {
        let (columns, offset) = (self.staging.tile_columns, self.staging.vector_offset(self.vectors));
        let (fragment, element) = (request.fragment, request.element);
        let pointer = address::column_pointer(request.access, "column", builder);
        self.vectors += 1;
        builder.include("staging/vector.cuh");
        let fetch = format!("{fragment}_vector.fetch(block, args.columns, [&](i64 column) {{ return {pointer}; }});");
        Transfer {
            setup: format!("StagedVector<{element}, {columns}> {fragment}_vector(block, {offset});").into(),
            before_product: fetch.into(),
            after_product: format!("{fragment}_vector.share(block);").into(),
            step: format!("{fragment}_vector.load(block, j0, {fragment});").into(),
            teardown: Code::default(),
        }
    }
}

impl Transfers for StagedTransfers<'_> {
    fn step(&self) -> [u32; 2] {
        [2, self.staging.step_columns / 4]
    }

    fn transfer(&mut self, request: &Request, builder: &mut KernelBuilder) -> Option<Transfer> {
        let (domain, columns) = (&self.phases.program.domain, self.staging.step_columns);
        match Route::of(request.access, request.direction, request.per_row, domain, columns) {
            Route::Boxes(tensor, cycle) if request.direction == Direction::Store || self.inputs < MAX_INPUTS => {
                builder.include("staging/tma.cuh");
                let passed = tensor.pass([columns, BOX_ROWS], builder);
                Some(match request.direction {
                    Direction::Store => self.output(request, &passed),
                    Direction::Load => self.input(request, &tensor.type_name(), &passed, cycle),
                })
            }
            Route::Vector if self.vectors < MAX_VECTORS => Some(self.vector(request, builder)),
            _ => iterator::transfer(self.phases, self.step(), request, Timing::EachStep, builder),
        }
    }
}
