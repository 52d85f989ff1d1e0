//! Plans two chained products as one launch where a loop takes them, and otherwise in slices.

use super::select::{KnownChain, MAX_ARGUMENT_BYTES, MAX_WEIGHT, Memos, Selector};
use crate::PlanError;
use crate::emit::KernelBuilder;
use crate::loops::chained;
use crate::loops::fixup;
use crate::loops::reductions::{Edges, Reductions};
use crate::loops::sizes::Sizes;
use crate::program::{Chain, Pair, Program, Slices, Stage};
use crate::schedule::chained::{Pin, check_pipeline};
use crate::target::Target;

/// The scores of one slice for each SM or thread: enough to keep it busy, and few enough for a cache.
const SLICE_POINTS: usize = 1 << 18;

impl Selector<'_> {
    /// Adds the launches of `stages`, in order.
    pub fn plan_stages(&mut self, stages: Vec<Stage>) -> Result<(), PlanError> {
        stages.into_iter().try_for_each(|stage| match stage {
            Stage::Program(program) => self.plan_all(vec![program]),
            Stage::Pair(pair) => self.plan_pair(*pair),
            Stage::Fan(fan) => self.plan_fan(*fan),
            Stage::Computed(computed) => self.plan_computed(&computed),
        })
    }

    fn plan_pair(&mut self, Pair { mut apart, chain, private }: Pair) -> Result<(), PlanError> {
        let copies = apart.len() - 2;
        if self.try_chain(chain, &apart[copies..])? {
            self.workspace.release(&private);
            return Ok(());
        }
        let slices = self.slices(&apart[copies..])?;
        apart.truncate(if slices.is_some() { copies } else { copies + 2 });
        self.plan_apart(apart)?;
        slices.map_or(Ok(()), |slices| self.plan_slices(&slices))
    }

    pub(super) fn plan_apart(&mut self, programs: impl IntoIterator<Item = Program>) -> Result<(), PlanError> {
        self.plan_all(programs.into_iter().map(Program::reshaped).collect())
    }

    /// Adds the launches of a chain of these programs, or else changes nothing and returns false.
    pub(super) fn try_chain(&mut self, chain: Option<Chain>, programs: &[Program]) -> Result<bool, PlanError> {
        let (temporaries, launches) = (self.workspace.temporaries().len(), self.launches.len());
        if let Some(chain) = chain.filter(|_| self.card.target != Target::Cpu)
            && let Some(pin) = self.chain_pin(programs)?
            && self.launch_chain(chain, pin)?
        {
            return Ok(true);
        }
        self.workspace.truncate(temporaries);
        self.launches.truncate(launches);
        Ok(false)
    }

    pub(super) fn slices(&mut self, pair: &[Program]) -> Result<Option<Slices>, PlanError> {
        Slices::new(&pair[0], &pair[1], SLICE_POINTS * self.card.sms(), self.workspace)
    }

    /// What the pins of a pair fix of its chain, or none if one fixes what only a product by itself has.
    fn chain_pin(&self, pair: &[Program]) -> Result<Option<Pin>, PlanError> {
        let mut pin = Pin::default();
        for program in pair {
            let Some(own) = self.pin(program)? else { continue };
            if check_pipeline(&own, self.card.target).is_err() {
                return Ok(None);
            }
            pin = Pin {
                rows: own.rows.or(pin.rows),
                keys: own.keys.or(pin.keys),
                stages: own.stages.or(pin.stages),
                splits: own.splits.or(pin.splits),
            };
        }
        Ok(Some(pin))
    }

    pub(super) fn plan_slices(&mut self, slices: &Slices) -> Result<(), PlanError> {
        self.workspace.release(&[slices.replaced]);
        // A schedule that a tuner tried on one slice alone would not have the others' temporaries.
        let (temporaries, tuning) = (self.workspace.temporaries().len(), (self.surveys.take(), self.trial.take()));
        for slice in 0..slices.count() {
            // Each slice is planned as the first was, and so gets the same temporaries.
            self.workspace.truncate(temporaries);
            let (first, first_view) = (self.launches.len(), self.workspace.add_views(slices.views(slice)));
            self.plan_all(slices.programs(slice))?;
            self.launches[first..]
                .iter_mut()
                .for_each(|launch| launch.move_to_slice([slice, slices.count()], first_view));
        }
        (self.surveys, self.trial) = tuning;
        Ok(())
    }

    /// Returns whether the launches that it has added are the whole of the chain's.
    fn launch_chain(&mut self, mut chain: Chain, pin: Pin) -> Result<bool, PlanError> {
        let look_up = |chain: &Chain, memos: &Memos, card| {
            let is_light = chain.programs.iter().map(Program::weight).sum::<usize>() <= MAX_WEIGHT;
            let class = chained::Class::of(chain, pin, card).filter(|_| is_light)?;
            Some(memos.chains.get(class, |class| class.schedule().map(KnownChain::new)))
        };
        let mut known = look_up(&chain, self.memos, self.card);
        if known.as_deref().is_some_and(Option::is_none) {
            let copies = chained::repack(&mut chain, &self.card, self.workspace)?;
            if copies.is_empty() {
                return Ok(false);
            }
            self.plan_copies(copies, 1)?;
            known = look_up(&chain, self.memos, self.card);
        }
        let (Some(Some(known)), chain) = (known.as_deref(), &chain) else { return Ok(false) };
        let (schedule, graph, card) = (&known.schedule, self.graph, self.card);
        let Some(work) = chained::work(schedule, chain) else { return Ok(false) };

        let mut programs = chain.programs.clone();
        if work.splits > 1 {
            programs[Chain::OUTER] = chained::partial_sums(chain, work.splits, self.workspace)?;
        }
        programs.extend(chain.summaries(&schedule.masks, schedule.keys as usize, self.workspace)?);
        let mut earlier: Vec<_> = programs[chain.programs.len()..].iter().cloned().map(Program::reshaped).collect();
        if schedule.has_counter() {
            programs.push(chained::counter(self.workspace)?);
            earlier.extend(programs.last().filter(|_| schedule.skipping.takes_tickets(&work)).cloned());
        }
        self.plan_all(earlier)?;

        let key = (Program::classes(&programs), chained::needs_promotion(schedule, &work));
        let template = known.templates.get(key, |(classes, promotes)| {
            chained::write(schedule, chain, *promotes, KernelBuilder::new(graph, classes))
        });
        let parts = (work.splits > 1).then(|| programs[Chain::OUTER].clone());
        let first = self.launches.len();
        self.launch(programs, template, work)?;
        if let Some(parts) = parts {
            let both = vec![chain.outer().clone(), parts];
            let merging = fixup::work(&Sizes::of(&both[0]), Reductions::of(&both[0]), work.splits, &card);
            let key = (Program::classes(&both), Edges::of(&both[0], &merging));
            let template = known.merges.get(key, |(classes, edges)| {
                chained::write_merge(chain, *edges, &card, KernelBuilder::new(graph, classes))
            });
            self.launch(both, template, merging)?;
        }
        Ok(self.argument_bytes(first) <= MAX_ARGUMENT_BYTES)
    }
}
