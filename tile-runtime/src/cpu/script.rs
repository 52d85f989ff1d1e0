//! A program's epilogue as instructions over strips, with a register for each live value.

use std::collections::HashMap;

use tile_core::graph::Over;
use tile_core::program::{Domain, Grain, Program, Span, ValueId, ValueOp};

use super::vector::Loop;

/// The size from which an output would push its own start out of the last-level cache.
const STREAMED_BYTES: usize = 16 << 20;

/// Whether a value is kept for each row, and for each column. One that changes from group to group is kept for each.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Form(pub [bool; 2]);

impl Form {
    const FULL: Self = Self([true, true]);

    fn of(span: Span) -> Self {
        Self([span.rows != Grain::Whole, span.columns != Grain::Whole])
    }

    /// The rows and columns that are kept of a strip of this size.
    pub fn size(self, strip: [usize; 2]) -> [usize; 2] {
        [0, 1].map(|axis| if self.0[axis] { strip[axis] } else { 1 })
    }
}

pub enum Action {
    /// Computes a value that is no scalar operation.
    Value(ValueId),
    Map(Loop),
    /// Repeats its operand to a larger form.
    Broadcast,
    /// Ranks its operand's rows, for the program's store at this position.
    StoreTop(usize),
    /// Runs the program's store at this position. One that `streams` is too large for the caches, and goes past them.
    Store {
        position: usize,
        streams: bool,
    },
}

pub struct Instruction {
    pub action: Action,
    /// Positions of earlier instructions.
    pub operands: Vec<usize>,
    pub form: Form,
    /// The size of one result.
    pub bytes: usize,
    /// Whether its result serves every strip of a block.
    pub once: bool,
    /// Where its result goes. A reduction over rows keeps its running extreme in the next one.
    pub register: usize,
    /// A store whose memory may take the result in place of the register, wherever a strip of it is dense.
    pub destination: Option<usize>,
}

#[derive(Default)]
pub struct Script {
    pub instructions: Vec<Instruction>,
    /// The instruction that computes each value.
    pub computing: Vec<usize>,
    pub spans: Vec<Span>,
    pub registers: usize,
    /// The size of the widest result.
    pub widest: usize,
    broadcasts: HashMap<(usize, Form), usize>,
}

impl Script {
    pub fn new(program: &Program) -> Self {
        let mut script = Self { spans: program.spans(), ..Self::default() };
        for id in program.ids() {
            let (value, form) = (&program[id], Form::of(script.spans[id.0]));
            let mut operands: Vec<usize> =
                value.op.operands().iter().map(|operand| script.computing[operand.0]).collect();
            let mut action = Action::Value(id);
            match &value.op {
                ValueOp::Map(op, _, ids) => {
                    operands.iter_mut().for_each(|operand| *operand = script.in_form(*operand, form));
                    let mut element = program[ids[ids.len() - 1]].element;
                    if let Some(wide) = op.cast_passes_through(element, value.element) {
                        let widen = Action::Map(Loop::new(*op, element, wide));
                        (operands, element) = (vec![script.push(widen, operands, form, wide.bytes())], wide);
                    }
                    action = Action::Map(Loop::new(*op, element, value.element));
                }
                // A top is found as it is stored, since it has more results than a register has room for.
                ValueOp::Top(_) | ValueOp::TopPositions(_) => {
                    let input = script.in_form(operands[0], Form::FULL);
                    script.computing.push(input);
                    continue;
                }
                op @ (ValueOp::Reduce(_) | ValueOp::Scan(..) | ValueOp::Cutoff(_)) => {
                    let (per_row, is_cutoff) = (Form::of(Span::PER_ROW), matches!(op, ValueOp::Cutoff(_)));
                    let forms = [Form::FULL, if is_cutoff { Form::FULL } else { per_row }, per_row];
                    operands
                        .iter_mut()
                        .zip(forms)
                        .for_each(|(operand, form)| *operand = script.in_form(*operand, form));
                }
                _ => {}
            }
            let position = script.push(action, operands, form, value.element.bytes());
            script.instructions[position].once &= !matches!(value.op, ValueOp::Reduce(_));
            script.computing.push(position);
        }
        let Domain { batch, rows, columns } = &program.domain;
        let points = batch.iter().chain([rows, columns]).fold(1_usize, |points, &extent| points.saturating_mul(extent));
        for (position, store) in program.stores.iter().enumerate() {
            if program.top_of(store.value).is_some() {
                let operands = vec![script.computing[store.value.0]];
                script.push(Action::StoreTop(position), operands, Form::FULL, 0);
                continue;
            }
            let form = Form::of(store.access.span(&script.spans).join(script.spans[store.value.0]));
            let mut operands = vec![script.in_form(script.computing[store.value.0], form)];
            let producer = &mut script.instructions[operands[0]];
            let is_own =
                program.domain.is_filled_by(store.access.span(&script.spans)) && !program.reads(store.access.buffer);
            let streams = is_own && points.saturating_mul(store.access.element.bytes()) >= STREAMED_BYTES;
            if is_own && !streams && matches!(producer.action, Action::Map(_)) {
                producer.destination = Some(position);
            }
            operands.extend(store.access.values().map(|id| script.computing[id.0]));
            let position =
                script.push(Action::Store { position, streams }, operands, form, store.access.element.bytes());
            script.instructions[position].once = false;
        }
        script.allocate(program);
        script
    }

    fn push(&mut self, action: Action, operands: Vec<usize>, form: Form, bytes: usize) -> usize {
        let same_in_each_row = !form.0[0] || matches!(action, Action::Broadcast);
        let once = same_in_each_row && operands.iter().all(|&operand| self.instructions[operand].once);
        self.widest = self.widest.max(bytes);
        self.instructions.push(Instruction { action, operands, form, bytes, once, register: 0, destination: None });
        self.instructions.len() - 1
    }

    fn in_form(&mut self, operand: usize, form: Form) -> usize {
        let Instruction { form: own, bytes, .. } = self.instructions[operand];
        if own == form {
            return operand;
        }
        self.broadcasts.get(&(operand, form)).copied().unwrap_or_else(|| {
            let position = self.push(Action::Broadcast, vec![operand], form, bytes);
            self.broadcasts.insert((operand, form), position);
            position
        })
    }

    /// Reuses each register after its last reader, unless it must last from strip to strip.
    fn allocate(&mut self, program: &Program) {
        const FOREVER: usize = usize::MAX;
        let mut last_read = vec![0; self.instructions.len()];
        for (position, reader) in self.instructions.iter().enumerate() {
            for &operand in &reader.operands {
                let lasts = self.instructions[operand].once && !reader.once;
                last_read[operand] = last_read[operand].max(if lasts { FOREVER } else { position });
            }
        }
        let running = program.reductions().filter(|(_, reduce)| reduce.over == Over::Rows);
        let running: Vec<usize> = running.map(|(id, _)| self.computing[id.0]).collect();
        running.iter().for_each(|&position| last_read[position] = FOREVER);

        let mut free = Vec::new();
        for position in 0..self.instructions.len() {
            let reused = if last_read[position] == FOREVER { None } else { free.pop() };
            self.instructions[position].register = reused.unwrap_or(self.registers);
            self.registers += usize::from(reused.is_none()) + usize::from(running.contains(&position));
            for &operand in &self.instructions[position].operands {
                if last_read[operand] == position {
                    last_read[operand] = 0;
                    free.push(self.instructions[operand].register);
                }
            }
        }
    }
}
