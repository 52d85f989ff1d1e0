//! Finds the pairs of programs in an outline of which the second multiplies what the first computes from a product.

use std::cmp::Reverse;

use super::finder::{Finder, overwrites, temporaries};
use super::outline::Step;
use crate::program::{Access, Buffer, Chain, Program, Source};

/// Two such programs, with the same batch and rows. The producer's columns are the consumer's K.
#[derive(Clone)]
pub struct Pair {
    /// The programs that do the work one after another: any that copy keys or values, the producer and the consumer.
    pub apart: Vec<Program>,
    /// The same work in one launch, if it can be rewritten so.
    pub chain: Option<Chain>,
    /// The temporaries that nothing else reads, and that the chain does without.
    pub private: Vec<Buffer>,
}

impl Finder<'_> {
    /// Replaces such programs by pairs. Where one could be in two, the pair that looks more like attention wins, since
    /// scores are mostly far larger than what comes before and after them.
    pub fn join_pairs(&mut self) {
        if self.steps.iter().any(|step| matches!(step, Step::GroupIndex { .. })) {
            return;
        }
        let (program, mut candidates) = (|position: usize| &self.steps[position].programs()[0], Vec::new());
        for last in (0..self.steps.len()).filter(|&last| has_one_product(program(last))) {
            for operand in program(last).operands().filter(|operand| self.readers[&operand.buffer] == 1) {
                candidates.extend(self.writers.get(&operand.buffer).map(|&first| (first, last, operand.buffer)));
            }
        }
        let likeness = |producer: &Program| {
            let is_batched = producer.operands().all(|operand| operand.terms.len() > 2);
            [producer.reductions().next().is_some(), producer.coordinate_values().next().is_some(), is_batched]
        };
        // A pair would write the weights of a quantised MLP out, which costs more than any chain of them saves.
        let decodes = |position: usize| {
            let formulas = (0..2).flat_map(|side| self.formulas(program(position), position, side));
            formulas.flatten().any(|formula| formula.expands())
        };
        candidates
            .retain(|&(first, last, _)| likeness(program(first)) != [false; 3] || !decodes(first) && !decodes(last));
        candidates.sort_by_cached_key(|&(first, ..)| Reverse(likeness(program(first))));
        for (first, last, link) in candidates {
            self.join(first, last, link);
        }
    }

    fn join(&mut self, first: usize, last: usize, link: Buffer) -> Option<()> {
        let [Step::Program(producer), Step::Program(consumer)] = [&self.steps[first], &self.steps[last]] else {
            return None;
        };
        let [producer, consumer] =
            oriented(producer, consumer, link).filter(|[producer, _]| self.can_wait(producer, first, last))?;
        let reads = |buffer: Buffer| {
            consumer.main_loop_inputs().chain(consumer.loads()).filter(|access| access.buffer == buffer).count()
        };
        let is_private = |buffer: &Buffer| self.readers.get(buffer) == Some(&reads(*buffer));
        let mut private: Vec<_> = temporaries(&producer).filter(is_private).collect();

        let mut chain =
            Chain::new(&producer, &consumer, &private, self.may_reorder()).filter(|chain| !races(chain, &producer));
        self.take(first, |_| true);
        let mut apart = Vec::new();
        if let Some(chain) = &mut chain {
            for operand in 0..2 {
                let buffer = chain.operands()[operand].buffer;
                let copy = self.lone_copy(buffer, 1, last, &[&producer, &consumer]);
                if copy.and_then(|copy| chain.absorb(operand, &copy)).is_some() {
                    apart.extend(self.take_writers(&[buffer]));
                    private.push(buffer);
                }
            }
            let (domain, extents) = (&consumer.domain, &self.graph.class.extents);
            let shared = (0..domain.batch.len()).rfind(|&at| extents[domain.batch[at]] > 1 && chain.shares_keys(at));
            shared.filter(|_| extents[domain.rows] == 1).inspect(|&dimension| chain.make_rows_of(dimension));
        }
        apart.extend([producer, consumer]);
        self.steps[last] = Step::Pair(Box::new(Pair { apart, chain, private }));
        Some(())
    }
}

fn has_one_product(program: &Program) -> bool {
    let is_plain = program.groups.is_none() && program.products().all(|product| product.is_plain());
    program.products().count() == 1 && is_plain
}

/// Whether some block of the launch could read what another has already written.
fn races(chain: &Chain, producer: &Program) -> bool {
    let values = chain.operands()[1].buffer;
    overwrites(chain.outer(), producer) || producer.stores.iter().any(|store| store.access.buffer == values)
}

/// Both programs the way round in which `link` is the left operand, if they then have the same batch and rows.
fn oriented(producer: &Program, consumer: &Program, link: Buffer) -> Option<[Program; 2]> {
    if !has_one_product(producer) || !has_one_product(consumer) {
        return None;
    }
    let left = |program: &Program| program.accumulators[0].products[0].left.clone();
    // A pinned tile has the rows and columns that its user wrote.
    let turned =
        |program: &Program| program.pipelines.iter().all(|pin| pin.tile.is_none()).then(|| program.transposed())?;
    let consumer = if left(consumer).buffer == link { consumer.clone() } else { turned(consumer)? };
    let read: Access = left(&consumer).with_source(Source::Depth, Source::Column);
    let stores_it = |producer: &Program| producer.stores.iter().any(|store| store.access == read);
    let producer = Some(producer.clone()).filter(stores_it).or_else(|| turned(producer).filter(stores_it))?;
    let (own, other) = (&producer.domain, &consumer.domain);
    let agrees = own.batch == other.batch && own.rows == other.rows && read.depends_on(Source::Column);
    (agrees && read.is_strided()).then_some([producer, consumer])
}
