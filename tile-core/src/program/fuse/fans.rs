//! Finds the scores that several products multiply, as in attention's backward pass. Each may compute them again.

use super::finder::{Finder, only_stores, overwrites};
use super::folds::Fold;
use super::outline::Step;
use super::pairs::Pair;
use crate::program::{Buffer, Program, ValueOp};

/// A program that stores nothing but operands of later products, with those products.
#[derive(Clone)]
pub struct Fan {
    /// The programs that do the work one after another, through memory.
    pub apart: Vec<Program>,
    /// Each product with a producer of its own, and any sum along a batch dimension that follows it.
    pub branches: Vec<(Pair, Option<Fold>)>,
    /// The temporaries of the scores.
    pub links: Vec<Buffer>,
}

impl Finder<'_> {
    pub fn join_fans(&mut self) {
        for first in 0..self.steps.len() {
            _ = self.join_fan(first, true).or_else(|| self.join_fan(first, false));
        }
    }

    fn join_fan(&mut self, first: usize, with_folds: bool) -> Option<()> {
        let Step::Program(producer) = &self.steps[first] else { return None };
        let links: Vec<_> = producer.stores.iter().map(|store| store.access.buffer).collect();
        let reads = links.iter().map(|link| self.readers.get(link).filter(|_| self.writers.contains_key(link)));
        let reads = reads.sum::<Option<usize>>().filter(|&reads| reads > 1 && !producer.accumulators.is_empty())?;

        let (mut members, mut branches) = (vec![first], Vec::new());
        for (position, step) in self.steps.iter().enumerate().skip(first + 1) {
            if !step.programs().iter().any(|program| links.iter().any(|&link| program.reads(link))) {
                continue;
            }
            let Step::Program(whole) = step else { return None };
            self.may_pair(first, position).then(|| members.push(position))?;
            for consumer in by_accumulator(whole)? {
                let link = consumer.operands().map(|operand| operand.buffer).find(|buffer| links.contains(buffer))?;
                let pair = self.pair(&only_stores(producer, |store| store.access.buffer == link), &consumer, link)?;
                let fold = self.fold_of(&pair.apart[1]).filter(|_| with_folds);
                branches.push((pair, fold));
            }
        }
        let folds = || branches.iter().filter_map(|(_, fold)| fold.as_ref());
        members.extend(folds().map(|&(position, _)| position));
        members.sort_unstable();
        members.dedup();

        // The branches run in any order, and all at the last step.
        let (program, last) = (|position: usize| &self.steps[position].programs()[0], members[members.len() - 1]);
        let is_all_folds = |&(position, _): &(usize, Fold)| {
            let own = folds().filter(|fold| fold.0 == position).map(|(_, fold)| fold.apart.stores.len());
            own.sum::<usize>() == program(position).stores.len()
        };
        let each = branches.iter().enumerate().flat_map(|(branch, (pair, fold))| {
            pair.apart.iter().chain(fold.iter().map(|(_, fold)| &fold.apart)).map(move |program| (branch, program))
        });
        let is_producer = |program: &Program| links.contains(&program.stores[0].access.buffer);
        let are_independent = each.clone().filter(|(_, writer)| !is_producer(writer)).all(|(branch, writer)| {
            each.clone().all(|(other, reader)| other == branch && !is_producer(reader) || !overwrites(writer, reader))
        });
        let can_wait = |&member: &usize| {
            (member..last)
                .filter(|other| !members.contains(other))
                .flat_map(|other| self.steps[other].programs())
                .all(|other| !overwrites(other, program(member)) && !overwrites(program(member), other))
        };
        if branches.len() != reads || !folds().all(is_all_folds) || !are_independent || !members.iter().all(can_wait) {
            return None;
        }

        let branches = branches.into_iter().map(|(pair, fold)| (pair, fold.map(|(_, fold)| fold))).collect();
        let apart = members.iter().filter_map(|&member| self.take(member, |_| true)).collect();
        self.steps[last] = Step::Fan(Box::new(Fan { apart, branches, links }));
        Some(())
    }
}

/// A program for each accumulator, if every store needs exactly one.
fn by_accumulator(program: &Program) -> Option<Vec<Program>> {
    let part = |position: usize| {
        let own = program.computed_from(|id| program[id].op == ValueOp::Accumulator(position));
        only_stores(program, |store| store.values().any(|id| own[id.0]))
    };
    let parts: Vec<_> = (0..program.accumulators.len()).map(part).collect();
    let stores = parts.iter().map(|part| part.stores.len()).sum::<usize>();
    (stores == program.stores.len() && parts.iter().all(|part| part.accumulators.len() == 1)).then_some(parts)
}
