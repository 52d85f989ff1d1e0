//! One thread's run of a program: its buffers, and the interpreter of the epilogue.

use std::collections::BTreeSet;
use std::ops::Range;

use tile_core::element::{Element, ElementType, Number};
use tile_core::graph::Over;
use tile_core::program::{Access, LookupKind, Program, Reduce, Source, Store, ValueId, ValueOp};
use tile_core::with_element;

use super::address::{Memory, Strip, checked, read_integer};
use super::blocking::{Block, Blocking};
use super::cache::CACHE_LINE;
use super::copy::copy;
use super::matrix::Matrix;
use super::order;
use super::product::Multiplier;
use super::reduce::Folding;
use super::script::{Action, Instruction, Script};
use super::vector::{Bytes, room, values};

pub struct Worker<'a> {
    program: &'a Program,
    strip: Strip<'a>,
    strip_rows: usize,
    registers: Bytes,
    register_bytes: usize,
    accumulators: Vec<Bytes>,
    multiplier: Multiplier,
    /// The parameters that held an index past the end.
    pub faults: BTreeSet<usize>,
}

impl<'a> Worker<'a> {
    pub fn new(program: &'a Program, script: &'a Script, blocking: &Blocking, memory: &'a Memory) -> Self {
        let [rows, columns] = blocking.block;
        // An odd number of cache lines, so that registers do not compete for the same cache sets.
        let register_bytes = ((blocking.strip_rows * columns * script.widest).div_ceil(CACHE_LINE) | 1) * CACHE_LINE;
        Self {
            program,
            strip: Strip::new(memory, script),
            strip_rows: blocking.strip_rows,
            registers: Bytes::new(script.registers * register_bytes),
            register_bytes,
            accumulators: program
                .accumulators
                .iter()
                .map(|sum| Bytes::new(rows * columns * sum.element.bytes()))
                .collect(),
            multiplier: Multiplier::new(program, blocking.block),
            faults: BTreeSet::new(),
        }
    }

    /// # Safety
    /// The block is one of the blocking's, every access is valid at its points, and no other thread writes what it uses.
    /// The thread [finishes its streams](super::cache::finish_streams) before anything reads what the block stores.
    pub unsafe fn run(&mut self, block: &Block) {
        self.strip.points = block.clone();
        self.strip.batch.clone_from(&self.program.domain.batch);
        let mut entry = block.entry;
        for place in self.strip.batch.iter_mut().rev() {
            (*place, entry) = (entry % *place, entry / *place);
        }
        let ([above, before], size) = (block.overlap, [block.rows.len(), block.columns.len()]);
        (self.strip.points.rows.start, self.strip.points.columns.start) =
            (block.rows.start - above, block.columns.start - before);
        for (sum, buffer) in self.program.accumulators.iter().zip(&self.accumulators) {
            let (sums, bytes) = (buffer.pointer(), sum.element.bytes());
            // SAFETY: the caller's; the buffer holds a whole block.
            unsafe {
                if block.group.is_none() && self.program.groups.is_some() {
                    sums.write_bytes(0, size[0] * size[1] * bytes);
                    continue;
                }
                self.multiplier.multiply(sum, &self.strip, sums, &mut self.faults);
                for row in (0..size[0]).filter(|_| block.overlap != [0, 0]) {
                    let own = sums.add(((above + row) * (before + size[1]) + before) * bytes);
                    own.copy_to(sums.add(row * size[1] * bytes), size[1] * bytes);
                }
            }
        }
        self.strip.points.columns.start = block.columns.start;
        // SAFETY: the caller's.
        unsafe { self.run_strips(block, self.strip.script.instructions.len(), |_| {}) };
    }

    /// Runs a formula on a block of one batch entry, and copies what it would store to `panel`.
    ///
    /// # Safety
    /// Every load is valid at the block's points, and `panel` has room for them.
    pub unsafe fn compute_into(&mut self, block: &Block, batch: &[usize], panel: Matrix) {
        (self.strip.points, self.strip.batch) = (block.clone(), batch.to_vec());
        let (store, earlier) = self.strip.script.instructions.split_last().expect("a formula has one store");
        // SAFETY: the caller's; the store's operand has been computed when each strip ends.
        unsafe {
            self.run_strips(block, earlier.len(), |strip| {
                let skipped = (strip.points.rows.start - block.rows.start) * panel.strides[0] * store.bytes;
                let lines = Matrix { start: panel.start.add(skipped), ..panel };
                copy(strip.result(store.operands[0]), lines, strip.size(), store.bytes);
            });
        }
    }

    /// Executes the first `count` instructions on each strip of a block, and then lends the strip to `finish`.
    ///
    /// # Safety
    /// As for [`run`](Self::run), and the block's products are computed.
    unsafe fn run_strips(&mut self, block: &Block, count: usize, finish: impl Fn(&Strip)) {
        for start in block.rows.clone().step_by(self.strip_rows) {
            self.strip.points.rows = start..block.rows.end.min(start + self.strip_rows);
            for (position, instruction) in self.strip.script.instructions[..count].iter().enumerate() {
                if !instruction.once || start == block.rows.start {
                    // SAFETY: the caller's; operands come first, and no strip is larger than a block's first.
                    self.strip.results[position] = unsafe { self.execute(instruction, block) };
                }
            }
            finish(&self.strip);
        }
    }

    /// Returns where the result is.
    ///
    /// # Safety
    /// As for [`run`](Self::run), and the instruction's operands are computed.
    unsafe fn execute(&mut self, instruction: &Instruction, block: &Block) -> *const u8 {
        let Instruction { action, operands, form, bytes, register, destination, .. } = instruction;
        let size = form.size(self.strip.size());
        let stored = destination.and_then(|position| self.strip.matrix(&self.program.stores[position].access));
        let own = self.registers.pointer().wrapping_add(register * self.register_bytes);
        let register = stored.filter(|matrix| matrix.is_dense(size)).map_or(own, |matrix| matrix.start);
        let inputs =
            [0, 1, 2].map(|at| operands.get(at).map_or(std::ptr::null(), |&operand| self.strip.results[operand]));
        // SAFETY: the caller's; the script gives each operand the form that is read here, in another register.
        unsafe {
            match *action {
                Action::Map(ref function) => function.run(inputs, register, size[0] * size[1]),
                Action::Broadcast => {
                    copy(self.strip.result(operands[0]), Matrix::dense(register, size[1]), size, *bytes)
                }
                Action::Value(id) => return self.compute(id, inputs, size, register, block),
                Action::StoreTop(position) => self.store_top(&self.program.stores[position], inputs[0]),
                Action::Store { position, streams } => {
                    let access = &self.program.stores[position].access;
                    if self.is_writer(access, form.0, block) {
                        self.strip.store(access, size, inputs[0], streams);
                    }
                }
            }
        }
        register
    }

    /// # Safety
    /// As for [`execute`](Self::execute), and `input` holds the strip's whole rows of the top's input.
    unsafe fn store_top(&self, Store { access, value }: &Store, input: *const u8) {
        let ((id, top), [rows, columns]) = (self.program.top_of(*value).expect("it stores a top"), self.strip.size());
        let stride = access.stride(Source::Rank);
        // SAFETY: the caller's; the store has a place for each rank.
        with_element!(self.program[id].element, T => unsafe {
            for (number, row) in values::<T>(input, rows * columns).chunks(columns).enumerate() {
                let (first, positions) = (self.strip.address(access, number, 0), order::top(row, top.count));
                for (rank, position) in (0..top.count).map(|rank| (rank, positions.get(rank))) {
                    if *value == id {
                        *first.cast::<T>().add(rank * stride) = position.map_or(T::from_number(Number::lowest(T::TYPE)), |&at| row[at]);
                    } else {
                        *first.cast::<i64>().add(rank * stride) = position.map_or(-1, |&at| at as i64);
                    }
                }
            }
        });
    }

    /// Whether this strip is the one that writes a value that other strips have too.
    fn is_writer(&self, access: &Access, [per_row, per_column]: [bool; 2], block: &Block) -> bool {
        let Block { rows, columns, .. } = &self.strip.points;
        (per_row || if access.depends_on(Source::RowPart) { rows.end == block.rows.end } else { rows.start == 0 })
            && (per_column || access.depends_on(Source::ColumnPart) || columns.start == 0)
    }

    /// # Safety
    /// As for [`execute`](Self::execute), with the value's operands, size and register.
    unsafe fn compute(
        &mut self,
        id: ValueId,
        inputs: [*const u8; 3],
        size: [usize; 2],
        register: *mut u8,
        block: &Block,
    ) -> *const u8 {
        let (program, count) = (self.program, size[0] * size[1]);
        let element = program[id].element;
        let put = |bits: u64| {
            // SAFETY: a register is aligned, and has room for at least one value.
            with_element!(element, T => unsafe { register.cast::<T>().write(T::from_raw(bits)) });
        };
        // SAFETY: the caller's.
        unsafe {
            match program[id].op {
                ValueOp::Constant(number) => put(number.bits),
                ValueOp::Extent(extent) => put(extent as u64),
                ValueOp::Number(position) => put(self.strip.memory.parameters[position]),
                ValueOp::Coordinate(ref coordinate) => {
                    for (place, result) in room::<i64>(register, count).iter_mut().enumerate() {
                        *result = self
                            .strip
                            .coordinate(coordinate, place / size[1], place % size[1])
                            .map_or(-1, |at| at as i64);
                    }
                }
                ValueOp::Load(ref access) => {
                    let is_constant = program.stores.iter().all(|store| store.access.buffer != access.buffer);
                    return self.strip.load(access, size, register, is_constant);
                }
                ValueOp::Accumulator(position) => {
                    let skipped = (self.strip.points.rows.start - block.rows.start) * size[1];
                    return self.accumulators[position].pointer().add(skipped * element.bytes());
                }
                ValueOp::Reduce(ref reduce) => self.reduce(reduce, inputs, register, block),
                ValueOp::CheckedIndex { index, extent, parameter } => {
                    let element = program[index].element;
                    for (place, position) in room::<i64>(register, count).iter_mut().enumerate() {
                        let index = read_integer(element, inputs[0].add(place * element.bytes()));
                        *position = checked(index, extent, parameter, &mut self.faults).map_or(-1, |at| at as i64);
                    }
                }
                ValueOp::SwapColumns(..) if size[1] == 1 => register.copy_from(inputs[0], count * element.bytes()),
                ValueOp::SwapColumns(_, width) => {
                    let half = |start: *const u8, side: usize| {
                        Matrix::dense(start.add(side * width * element.bytes()), 2 * width)
                    };
                    for side in 0..2 {
                        copy(
                            half(inputs[0], side),
                            half(register, 1 - side),
                            [count / (2 * width), width],
                            element.bytes(),
                        );
                    }
                }
                ValueOp::Scan(..) => with_element!(element, T => {
                    let rows = values::<T>(inputs[0], count).chunks(size[1]).zip(room::<T>(register, count).chunks_mut(size[1]));
                    rows.for_each(|(row, results)| order::scan(row, results));
                }),
                ValueOp::Cutoff([keys, weights, target]) => {
                    let columns = self.strip.size()[1];
                    for (row, result) in room::<i64>(register, count).iter_mut().enumerate() {
                        let weights = widened(program[weights].element, inputs[1], row * columns..(row + 1) * columns);
                        let target = widened(program[target].element, inputs[2], row..row + 1)[0];
                        *result = with_element!(program[keys].element, T => {
                            order::cutoff(&values::<T>(inputs[0], count * columns)[row * columns..][..columns], &weights, target)
                        });
                    }
                }
                ValueOp::Lookup(ref lookup) => match &lookup.kind {
                    &LookupKind::CountBelow(limit) => self.strip.count_below(lookup, limit, room(register, count)),
                    LookupKind::Sum(order) => with_element!(lookup.elements.element, T => {
                        self.strip.sum_runs::<T>(lookup, order.as_ref(), room(register, count))
                    }),
                },
                ValueOp::Map(..) | ValueOp::Top(_) | ValueOp::TopPositions(_) | ValueOp::Sorted(_) => {
                    unreachable!("it has an action of its own, or was rewritten")
                }
            }
        }
        register
    }

    /// # Safety
    /// As for [`compute`](Self::compute).
    unsafe fn reduce(&self, reduce: &Reduce, inputs: [*const u8; 3], register: *mut u8, block: &Block) {
        let Block { rows, columns, .. } = &self.strip.points;
        let folding = Folding {
            kind: reduce.kind,
            over: reduce.over,
            size: self.strip.size(),
            first_position: if reduce.over == Over::Rows { rows.start } else { columns.start },
            starts: rows.start == block.rows.start,
            ends: rows.end == block.rows.end,
            input: inputs[0],
            positions: inputs[1],
            results: register,
            extremes: register.wrapping_add(self.register_bytes),
        };
        // SAFETY: the caller's; the script keeps the next register for a reduction over rows.
        unsafe { folding.run(self.program[reduce.input].element) }
    }
}

/// # Safety
/// `start` holds elements of this type up to the end of `places`.
unsafe fn widened(element: ElementType, start: *const u8, places: Range<usize>) -> Vec<f64> {
    // SAFETY: the caller's.
    with_element!(element, T => unsafe { values::<T>(start, places.end) }[places].iter().map(|value| value.to_f64()).collect())
}
