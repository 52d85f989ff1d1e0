//! What is known of an outline's steps, for moving a program into a later step that could share its launch.

use std::collections::HashMap;

use super::outline::Step;
use super::shaped::ShapedGraph;
use crate::program::{Buffer, Program, Store};
use crate::scalar::Precision;

pub struct Finder<'a> {
    pub graph: &'a ShapedGraph<'a>,
    /// A program that has moved into another step is left with no stores.
    pub steps: &'a mut [Step],
    /// How often each buffer is read, and the step that writes each temporary.
    pub readers: HashMap<Buffer, usize>,
    pub writers: HashMap<Buffer, usize>,
}

/// Joins the programs that could share a launch: as [fans](super::fans), [pairs](super::pairs), [folds](super::folds) or
/// [computed](super::computed) operands.
pub fn join_steps(graph: &ShapedGraph, steps: &mut Vec<Step>) {
    if steps.len() < 2 {
        return;
    }
    let (mut readers, mut writers) = (HashMap::<Buffer, usize>::new(), HashMap::new());
    for (position, step) in steps.iter().enumerate() {
        let ends = if let Step::GroupIndex { groups, .. } = step { Some(&groups.ends) } else { None };
        let reads = step.programs().iter().flat_map(|program| program.main_loop_inputs().chain(program.loads()));
        reads.chain(ends).for_each(|access| *readers.entry(access.buffer).or_default() += 1);
        writers.extend(step.programs().iter().flat_map(temporaries).map(|buffer| (buffer, position)));
    }
    let mut finder = Finder { graph, steps, readers, writers };
    finder.join_fans();
    finder.join_pairs();
    finder.join_folds();
    finder.join_computed();
    steps.retain(|step| !matches!(step, Step::Program(program) if program.stores.is_empty()));
}

impl Finder<'_> {
    /// Whether a factor for each row may move across an operand's rounding.
    pub fn may_reorder(&self) -> bool {
        self.graph.graph.math != Some(Precision::Exact)
    }

    /// The part of a program that stores `buffer`, if that has no more than so many `reads`, all at step `last`, and the
    /// part could as well run there, beside `others`.
    pub fn lone_copy(&self, buffer: Buffer, reads: usize, last: usize, others: &[&Program]) -> Option<Program> {
        let &position = self.writers.get(&buffer).filter(|_| self.readers[&buffer] == reads)?;
        let Step::Program(whole) = &self.steps[position] else { return None };
        let copy = only_stores(whole, |store| store.access.buffer == buffer);
        let is_free = copy.stores.len() == 1
            && copy.pipelines.is_empty()
            && !others.iter().chain([&whole]).any(|other| overwrites(other, &copy));
        (is_free && self.can_wait(&copy, position, last)).then_some(copy)
    }

    /// Takes out the parts of programs that store these buffers, of which each has a [`lone_copy`](Self::lone_copy).
    pub fn take_writers(&mut self, buffers: &[Buffer]) -> Vec<Program> {
        let mut positions: Vec<usize> = buffers.iter().map(|buffer| self.writers[buffer]).collect();
        positions.sort_unstable();
        positions.dedup();
        let is_taken = |store: &Store| buffers.contains(&store.access.buffer);
        positions.into_iter().filter_map(|position| self.take(position, is_taken)).collect()
    }

    /// Takes some stores out of a step's program, as a program of their own.
    pub fn take(&mut self, position: usize, is_taken: impl Fn(&Store) -> bool) -> Option<Program> {
        let Step::Program(program) = &mut self.steps[position] else { return None };
        let taken = only_stores(program, &is_taken);
        *program = only_stores(program, |store| !is_taken(store));
        Some(taken)
    }

    /// Whether a program of step `first` gives the same result just before step `last`, and changes nothing by waiting.
    pub fn can_wait(&self, program: &Program, first: usize, last: usize) -> bool {
        let mut between = self.steps[first + 1..last].iter().flat_map(Step::programs);
        between.all(|other| !overwrites(other, program) && !overwrites(program, other))
    }
}

pub fn only_stores(program: &Program, is_kept: impl Fn(&Store) -> bool) -> Program {
    let stores = program.stores.iter().filter(|store| is_kept(store)).cloned().collect();
    Program { stores, ..program.clone() }.pruned()
}

pub fn temporaries(program: &Program) -> impl Iterator<Item = Buffer> {
    program.stores.iter().map(|store| store.access.buffer).filter(|buffer| matches!(buffer, Buffer::Temporary(_)))
}

/// Whether one program stores what another reads.
pub fn overwrites(writer: &Program, reader: &Program) -> bool {
    writer.stores.iter().any(|store| reader.reads(store.access.buffer))
}
