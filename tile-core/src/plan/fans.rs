//! Plans scores that several products multiply. They are computed again for each, if that keeps them out of memory.

use super::select::Selector;
use crate::PlanError;
use crate::program::{Chain, Fan, Fold, Pair};

type Branch = (Pair, Option<Fold>);

impl Selector<'_> {
    pub(super) fn plan_fan(&mut self, Fan { apart, mut branches, links }: Fan) -> Result<(), PlanError> {
        let (workspace, launches) = (self.workspace.clone(), self.launches.len());
        while let Some(branch) = branches.pop() {
            if !self.plan_branch(&branch, &mut branches)? {
                *self.workspace = workspace;
                self.launches.truncate(launches);
                return self.plan_apart(apart);
            }
        }
        self.workspace.release(&links);
        Ok(())
    }

    /// Plans a branch, perhaps with one that it takes from `others`. Returns false if it would write all its scores.
    fn plan_branch(&mut self, branch: &Branch, others: &mut Vec<Branch>) -> Result<bool, PlanError> {
        for position in 0..others.len() {
            if self.try_branches(&[&others[position], branch])? {
                others.remove(position);
                return Ok(true);
            }
        }
        if self.try_branches(&[branch])? {
            return Ok(true);
        }
        let Some(slices) = self.slices(&branch.0.apart)? else { return Ok(false) };
        self.plan_slices(&slices)?;
        self.plan_apart(branch.1.iter().map(|fold| fold.apart.clone())).map(|()| true)
    }

    /// Plans one or two branches as one chain, which if it can takes in their folds too.
    fn try_branches(&mut self, branches: &[&Branch]) -> Result<bool, PlanError> {
        let joined = |chain: &dyn Fn(&Branch) -> Option<Chain>| {
            branches.iter().map(|branch| chain(branch)).reduce(|a, b| a?.joined(&b?)).flatten()
        };
        let programs: Vec<_> = branches.iter().flat_map(|(pair, _)| pair.apart.clone()).collect();
        let folds = branches.iter().filter_map(|(_, fold)| fold.as_ref());
        if self.try_chain(joined(&|(pair, fold)| pair.chain.as_ref()?.with_fold(fold.as_ref()?)), &programs)? {
            self.workspace.release(&folds.map(|fold| fold.temporary).collect::<Vec<_>>());
        } else if self.try_chain(joined(&|(pair, _)| pair.chain.clone()), &programs)? {
            self.plan_apart(folds.map(|fold| fold.apart.clone()))?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }
}
