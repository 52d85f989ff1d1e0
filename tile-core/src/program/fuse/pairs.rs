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
        let (program, mut candidates) = (|position: usize| &self.steps[position].programs()[0], Vec::new());
        let is_consumer = |&last: &usize| matches!(&self.steps[last], Step::Program(own) if has_plain_products(own, 1));
        for last in (0..self.steps.len()).filter(is_consumer) {
            for operand in program(last).operands().filter(|operand| self.readers[&operand.buffer] == 1) {
                candidates.extend(self.writers.get(&operand.buffer).map(|&first| (first, last, operand.buffer)));
            }
        }
        candidates.retain(|&(first, last, _)| self.may_pair(first, last));
        candidates.sort_by_cached_key(|&(first, ..)| Reverse(likeness(program(first))));
        for (first, last, link) in candidates {
            self.join(first, last, link);
        }
    }

    /// Whether two steps may be a pair, which then computes no operand.
    pub fn may_pair(&self, first: usize, last: usize) -> bool {
        let [Step::Program(producer), Step::Program(consumer)] = [&self.steps[first], &self.steps[last]] else {
            return false;
        };
        // A pair would write the weights of a quantised MLP out, which costs more than any chain of them saves.
        let decodes = |program: &Program, position: usize| {
            (0..2).flat_map(|side| self.formulas(program, position, side)).flatten().any(|formula| formula.expands())
        };
        // Two products of one input are a gated MLP's, which is mostly too wide for a chain and has a norm to compute.
        let is_gated = producer.operands().enumerate().any(|(at, a)| producer.operands().take(at).any(|b| a == b));
        self.steps.iter().all(|step| !matches!(step, Step::GroupIndex { .. }))
            && (likeness(producer) != [false; 3] || !is_gated && !decodes(producer, first) && !decodes(consumer, last))
    }

    /// The pair of two programs, of which the first stores `link`. That is taken to have no other reader.
    pub fn pair(&self, producer: &Program, consumer: &Program, link: Buffer) -> Option<Pair> {
        let [producer, consumer] = oriented(producer, consumer, link)?;
        let reads = |buffer: Buffer| {
            consumer.main_loop_inputs().chain(consumer.loads()).filter(|access| access.buffer == buffer).count()
        };
        let is_private = |buffer: &Buffer| *buffer == link || self.readers.get(buffer) == Some(&reads(*buffer));
        let private: Vec<_> = temporaries(&producer).filter(is_private).collect();
        let chain =
            Chain::new(&producer, &consumer, &private, self.may_reorder()).filter(|chain| !races(chain, &producer));
        Some(Pair { apart: vec![producer, consumer], chain, private })
    }

    fn join(&mut self, first: usize, last: usize, link: Buffer) -> Option<()> {
        let [Step::Program(producer), Step::Program(consumer)] = [&self.steps[first], &self.steps[last]] else {
            return None;
        };
        let Pair { apart: both, mut chain, mut private } =
            self.pair(producer, consumer, link).filter(|_| self.can_wait(producer, first, last))?;
        self.take(first, |_| true);
        let mut apart = Vec::new();
        if let Some(chain) = chain.as_mut().filter(|chain| chain.parts() == [1, 1]) {
            for operand in 0..2 {
                let buffer = chain.operands()[operand].buffer;
                let copy = self.lone_copy(buffer, 1, last, &[&both[0], &both[1]]);
                if copy.and_then(|copy| chain.absorb(operand, &copy)).is_some() {
                    apart.extend(self.take_writers(&[buffer]));
                    private.push(buffer);
                }
            }
            let (domain, extents) = (&both[1].domain, &self.graph.class.extents);
            let shared = (0..domain.batch.len()).rfind(|&at| extents[domain.batch[at]] > 1 && chain.shares_keys(at));
            shared.filter(|_| extents[domain.rows] == 1).inspect(|&dimension| chain.make_rows_of(dimension));
        }
        apart.extend(both);
        self.steps[last] = Step::Pair(Box::new(Pair { apart, chain, private }));
        Some(())
    }
}

/// The ways in which a program looks like attention's scores, the most telling first.
fn likeness(producer: &Program) -> [bool; 3] {
    let is_batched = producer.operands().all(|operand| operand.terms.len() > 2);
    [producer.reductions().next().is_some(), producer.coordinate_values().next().is_some(), is_batched]
}

/// Whether it has from one to `most` products, each with an accumulator to itself.
fn has_plain_products(program: &Program, most: usize) -> bool {
    let is_plain = program.groups.is_none() && program.products().all(|product| product.is_plain());
    let count = program.products().count();
    (1..=most).contains(&count) && count == program.accumulators.len() && is_plain
}

/// Whether some block of the launch could read what another has already written.
fn races(chain: &Chain, producer: &Program) -> bool {
    let values = chain.operands()[1].buffer;
    overwrites(chain.outer(), producer) || producer.stores.iter().any(|store| store.access.buffer == values)
}

/// Both programs the way round in which `link` is the left operand, if they then have the same batch and rows.
fn oriented(producer: &Program, consumer: &Program, link: Buffer) -> Option<[Program; 2]> {
    if !has_plain_products(producer, Chain::MAX_PARTS) || !has_plain_products(consumer, 1) {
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
