//! One way to run a class of products: a main loop's variant, and the launches around its own.

use std::sync::Arc;

use crate::emit::{Template, Work};
use crate::loops::interface::{Variant, Works};
use crate::loops::model::coefficients;
use crate::loops::reductions::Edges;
use crate::loops::sizes::Sizes;
use crate::loops::split_k::Splits;
use crate::memo::Memo;
use crate::program::Program;
use crate::target::Card;
use Coefficient::*;

coefficients! {
    /// The nanoseconds of the launch that finishes a split K; of each byte of sums that it reads; and of each part,
    /// which it waits for eight at a time.
    Finishing = 1190.0,
    FinishedByte = 0.000499,
    FinishedPart = 53.0,
    /// The nanoseconds of the launch that copies operands, and of each byte that it copies.
    Copying = 1070.0,
    CopiedByte = 0.000619,
    /// The nanoseconds of a launch that runs an epilogue by itself, and of each byte that it moves.
    Epilogue = 1950.0,
    EpilogueByte = 0.000206,
}

/// How much slower than the best a division may be in its first raster order, and still be tried in the others.
const ORDER_MARGIN: f64 = 1.02;

/// The nanoseconds of a launch that reads and writes so many bytes in all.
pub fn copy_time(bytes: f64, card: &Card) -> f64 {
    MODEL.fitted[Copying] + MODEL.fitted[CopiedByte] * bytes / 2.0 / card.relative_bandwidth()
}

pub struct Way {
    pub variant: Arc<dyn Variant>,
    pub route: Route,
    pub splits: Option<Splits>,
    /// Whether its walks leave partial results, which takes other source than finishing their rows does.
    pub leaves_parts: bool,
    pub templates: Memo<(Program, Edges), Template>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Route {
    Direct,
    /// The left operand, the right or both are copied to aligned lines first.
    Copied([bool; 2]),
    /// It only stores the sums, and an epilogue that moves so many bytes at each point follows.
    Cut(f64),
}

impl Route {
    pub const CUT_REASON: &str = "a tile that holds whole rows would be slower than two launches";
}

impl Way {
    /// Its fastest work, with the time of all its launches. It may give none that takes more than `limit`.
    pub fn best_work(&self, sizes: &Sizes, card: &Card, limit: f64) -> Option<Work> {
        let divisions = self.divisions(sizes, card, limit);
        let least = divisions.iter().map(Work::time).fold(f64::INFINITY, f64::min);
        let hopeful = divisions.iter().filter(|division| division.time() <= least * ORDER_MARGIN);
        hopeful.flat_map(|division| self.orders(sizes, card, division)).min_by(|a, b| a.time().total_cmp(&b.time()))
    }

    /// About that time, from one raster order for each division.
    pub fn rough_time(&self, sizes: &Sizes, card: &Card, limit: f64) -> f64 {
        self.divisions(sizes, card, limit).iter().map(Work::time).fold(f64::INFINITY, f64::min)
    }

    /// A time that no way of its tile beats.
    pub fn least_time(&self, sizes: &Sizes, card: &Card) -> f64 {
        self.with_own_sizes(sizes, |own| self.variant.least_time(own)) + self.around(sizes, card, 2, MODEL.fitted)
    }

    /// The divisions that might take less than `limit`, each in one raster order and with the time of all its launches.
    pub fn divisions(&self, sizes: &Sizes, card: &Card, limit: f64) -> Works {
        let limit = limit - self.around(sizes, card, 2, MODEL.fitted);
        let mut divisions = self.with_own_sizes(sizes, |own| self.variant.divisions(own, limit));
        divisions.retain(|work| work.leaves_parts() == self.leaves_parts);
        divisions.iter_mut().for_each(|work| *work = self.timed(sizes, card, *work));
        divisions
    }

    /// One of those, in each raster order that is worth comparing.
    pub fn orders(&self, sizes: &Sizes, card: &Card, &division: &Work) -> impl Iterator<Item = Work> {
        let orders = self.with_own_sizes(sizes, |own| self.variant.orders(own, &division));
        orders
            .into_iter()
            .map(move |(banded_axis, band)| self.timed(sizes, card, Work { banded_axis, band, ..division }))
    }

    fn timed(&self, sizes: &Sizes, card: &Card, work: Work) -> Work {
        Work { nanoseconds: Some(self.time(sizes, card, &work, [self.variant.model().fitted, MODEL.fitted])), ..work }
    }

    /// The time of all its launches, given values for its variant's model and for the [`MODEL`] of the others.
    pub fn time(&self, sizes: &Sizes, card: &Card, work: &Work, [own, others]: [&[f64]; 2]) -> f64 {
        self.with_own_sizes(sizes, |sizes| self.variant.time(sizes, work, own))
            + self.around(sizes, card, work.splits, others)
    }

    /// Lends `ask` the sizes that the variant sees.
    fn with_own_sizes<T>(&self, sizes: &Sizes, ask: impl FnOnce(&Sizes) -> T) -> T {
        if let Route::Copied(copied) = self.route { ask(&sizes.after_copies(copied)) } else { ask(sizes) }
    }

    /// The nanoseconds of the launches before and after the variant's, if a split K has this many `parts`.
    fn around(&self, sizes: &Sizes, card: &Card, parts: usize, c: &[f64]) -> f64 {
        let moving = |bytes: f64| bytes / card.relative_bandwidth();
        let route = match self.route {
            Route::Direct => 0.0,
            Route::Copied([left, right]) => {
                let bytes = sizes.operand_bytes();
                c[Copying] + c[CopiedByte] * moving(bytes[0] * f64::from(left) + bytes[1] * f64::from(right))
            }
            Route::Cut(bytes) => c[Epilogue] + c[EpilogueByte] * moving(sizes.points() * bytes),
        };
        let Some(splits) = self.splits else { return route };
        route + c[Finishing] + parts as f64 * (sizes.points() * splits.bytes * c[FinishedByte] + c[FinishedPart])
    }
}
