//! Chains that do more in one pass over their keys: the sums of two chains, or those of several batch entries.

use super::Chain;
use crate::program::builder::Builder;
use crate::program::{Fold, Link, Product, Source};

impl Chain {
    fn is_plain(&self) -> bool {
        self.states.is_empty() && self.lines == [None; 2] && self.outer().accumulators.len() == 1
    }

    /// One chain with the sums of both, if they share their scores.
    pub fn joined(&self, other: &Self) -> Option<Self> {
        let both = [self, other];
        let are_alike = self.programs.iter().zip(&other.programs).all(|(a, b)| a.domain == b.domain);
        if !are_alike || self.summed != other.summed || !both.iter().all(|chain| chain.is_plain()) {
            return None;
        }
        let joined = |position: usize| {
            let (mut builder, mut stores) = (Builder::default(), Vec::new());
            for (part, chain) in both.into_iter().enumerate() {
                let mut program = chain.programs[position].clone();
                match position {
                    Self::FEEDER => program.stores[0].access = Link::Operand(part).into(),
                    _ => {
                        let left = &mut program.accumulators[0].products[0].left;
                        *left = Self::operand_link(part, left.element);
                    }
                }
                stores.extend(builder.import(&program, |builder, _, value| builder.push(value.op, value.element)));
            }
            builder.finish(self.programs[position].domain.clone(), stores, Vec::new())
        };
        let joint = self.of([Self::OUTER, Self::FEEDER].map(joined).into());
        let [scores, ..] = joint.parts();
        (scores == self.parts()[0].max(other.parts()[0])).then_some(joint)
    }

    /// This chain with the sum along a batch dimension that follows it.
    pub fn with_fold(&self, fold: &Fold) -> Option<Self> {
        let programs = vec![fold.after(self.outer()), self.feeder().clone()];
        self.is_plain().then(|| Self { summed: Some(fold.dimension), ..self.of(programs) })
    }

    /// For each part of the sums, the part of the scores whose keys are its values, if they all have one.
    pub fn values_among_keys(&self) -> Option<Vec<usize>> {
        let (feeder, columns) = (self.feeder(), self.outer().domain.columns);
        let among_keys = |values: &Product| {
            let mut turned = values.right.clone();
            turned.exchange(Source::Column, Source::Depth);
            feeder.products().position(|keys| keys.depth == columns && keys.right == turned)
        };
        self.outer().products().map(among_keys).collect::<Option<_>>().filter(|_| self.lines == [None; 2])
    }
}
