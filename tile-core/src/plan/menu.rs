//! Chooses among the ways to run a class of products.
//!
//! A server calls one kernel with any number of rows, and each variant is a compile. So the choice is from a short menu,
//! which depends only on the rough size of the other extents.

use std::ops::Range;

use smallvec::SmallVec;

use super::way::Route;
use super::ways::Ways;
use crate::emit::Work;
use crate::epilogue::Coverage;
use crate::loops::sizes::Sizes;
use crate::schedule::Pipeline;
use crate::target::Card;

/// The binaries of one menu, with those of the launches before and after its ways.
const BINARIES: usize = 12;
/// A decoder has few rows, and meets new columns at every token, so its part of a menu serves wide ranges of them.
const FEW_ROWS: Part = Part { rows: &[128, 90, 64, 40, 16, 6, 2, 1], column_bits: 3, length: 4, least_gain: 0.1 };
#[rustfmt::skip]
const MANY_ROWS: Part = Part {
    rows: &[
        32768, 24000, 16384, 11500, 8192, 6500, 5200, 4096, 3600, 3072, 2700, 2300, 2048, 1800, 1536, 1200, 1024, 900, 768,
        640, 512, 400, 320, 256, 192,
    ],
    column_bits: 7,
    length: BINARIES,
    least_gain: 0.0,
};
/// Powers of two are the most common numbers of rows, and count this much more.
const POWER_OF_TWO_WEIGHT: f64 = 8.0;
/// How much slower than the best a way may be predicted to be, and still be considered for a menu, be weighed in full
/// for a call, or be offered to a tuner.
const MENU_MARGIN: f64 = 1.01;
const CALL_MARGIN: f64 = 1.05;
const TUNER_MARGIN: f64 = 1.25;
/// A way that is sure to take this much more than the best time is of no use for that number of rows.
const HOPELESS_EXCESS: f64 = 0.3;
/// The tiles that are weighed in full for each of the samples, for a call, and for a tuner.
const MENU_TILES: usize = 4;
const CALL_WAYS: usize = 3;
const TUNER_TILES: usize = 12;
/// The schedules that a tuner is offered. A model errs alike on all of one tile's, so it gains more from other tiles.
const ALTERNATIVES: usize = 24;
const ALTERNATIVES_PER_TILE: usize = 3;

/// A part of a menu.
struct Part {
    /// The numbers of rows that it is made to suit, from the greatest.
    rows: &'static [usize],
    /// The significant bits of the columns that it depends on.
    column_bits: u32,
    /// The most ways of the menu up to its end.
    length: usize,
    /// What a way must take off the weighted losses, for a place that a later part could use.
    least_gain: f64,
}

/// A way, by its position, with its best work.
type Costed = (usize, Work);

impl Ways {
    /// The way to run a call, unless none suits its sizes.
    pub fn choose(&self, sizes: &Sizes, card: &Card) -> Option<Costed> {
        let part = |number: usize, part: &Part, earlier: &[usize]| {
            self.menus[number].get(sizes.typical(part.column_bits), |typical| self.menu(part, earlier, typical, card))
        };
        let menu = part(0, &FEW_ROWS, &[]);
        let menu = if sizes.rows <= FEW_ROWS.rows[0] { menu } else { part(1, &MANY_ROWS, &menu) };
        let (mut rough, mut least) = (SmallVec::<[(f64, usize); BINARIES]>::new(), f64::INFINITY);
        for &position in menu.iter() {
            rough.push((self.all[position].rough_time(sizes, card, least * CALL_MARGIN), position));
            least = least.min(rough[rough.len() - 1].0);
        }
        rough.retain(|&mut (time, _)| time.is_finite() && time <= least * CALL_MARGIN);
        rough.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut best = self.ranked(rough.into_iter().take(CALL_WAYS).map(|(_, position)| position), sizes, card, 1.0);
        if best.is_empty() {
            best = self.ranked(self.shortlist(sizes, card, MENU_TILES), sizes, card, 1.0);
        }
        best.first().copied()
    }

    /// The pipelines that pin the best ways of all, on the menu or not.
    pub fn alternatives(&self, sizes: &Sizes, card: &Card) -> Vec<Pipeline> {
        let mut pipelines: Vec<Pipeline> = Vec::new();
        for (position, work) in self.ranked(self.shortlist(sizes, card, TUNER_TILES), sizes, card, TUNER_MARGIN) {
            let way = &self.all[position];
            let Some(pinned) = way.variant.pinned(&work).filter(|_| !matches!(way.route, Route::Cut(_))) else {
                continue;
            };
            let tile = |pipeline: &Pipeline| pipeline.tile.map(|[rows, columns, _]| [rows, columns]);
            let alike = pipelines.iter().filter(|better| tile(better) == tile(&pinned)).count();
            pipelines.extend((alike < ALTERNATIVES_PER_TILE && !pipelines.contains(&pinned)).then_some(pinned));
        }
        pipelines.truncate(ALTERNATIVES);
        // Any pin leads away from the loops that read operands in place.
        let copies = self.all.iter().any(|way| matches!(way.route, Route::Copied(_)));
        pipelines.extend((copies && pipelines.is_empty()).then(|| Pipeline::on(card.target)));
        pipelines
    }

    /// The `earlier` positions and a few more, among which each of the part's numbers of rows finds nearly its best way.
    fn menu(&self, part: &Part, earlier: &[usize], typical: &Sizes, card: &Card) -> Vec<usize> {
        let (mut samples, mut pool) = (Vec::new(), earlier.to_vec());
        for sizes in part.rows.iter().map(|&rows| Sizes { rows, ..typical.clone() }) {
            let near_best = self.ranked(self.shortlist(&sizes, card, MENU_TILES), &sizes, card, MENU_MARGIN);
            for &(position, _) in near_best.iter().take(4) {
                pool.extend((!pool.contains(&position)).then_some(position));
            }
            samples.extend(near_best.first().map(|(_, work)| (sizes, work.time())));
        }
        let loss = |position: usize, &(ref sizes, ideal): &(Sizes, f64)| {
            let work = self.all[position].best_work(sizes, card, ideal * (1.0 + HOPELESS_EXCESS));
            let excess = work.map_or(100.0, |work| work.time() / ideal - 1.0);
            // A large loss is worse than several small ones.
            excess * (4.0 * excess.abs() + if sizes.rows.is_power_of_two() { POWER_OF_TWO_WEIGHT } else { 1.0 })
        };
        let losses: Vec<Vec<f64>> =
            pool.iter().map(|&position| samples.iter().map(|sample| loss(position, sample)).collect()).collect();

        let fill = |entries: &mut Vec<usize>| {
            while entries.len() < part.length {
                let least =
                    |sample: usize| entries.iter().map(|&entry| losses[entry][sample]).fold(f64::INFINITY, f64::min);
                let least: Vec<f64> = (0..samples.len()).map(least).collect();
                let with = |entry: usize| losses[entry].iter().zip(&least).map(|(loss, least)| loss.min(*least)).sum();
                let fits = |entry: &usize| self.binaries(entries.iter().chain([entry]).map(|&at| pool[at])) <= BINARIES;
                let each = (0..pool.len()).filter(fits).map(|entry| (entry, with(entry)));
                match each.min_by(|a: &(_, f64), b| a.1.total_cmp(&b.1)) {
                    Some((entry, loss)) if loss + part.least_gain < least.iter().sum() => entries.push(entry),
                    _ => break,
                }
            }
        };
        // Each place is filled with what helps most, and then filled again in the light of the later ones.
        let mut entries = Vec::from_iter(0..earlier.len());
        fill(&mut entries);
        for _ in earlier.len()..entries.len() {
            entries.remove(earlier.len());
            fill(&mut entries);
        }
        entries.sort_unstable();
        entries.into_iter().map(|entry| pool[entry]).collect()
    }

    /// The binaries that calls need, if they take the ways at `positions`.
    fn binaries(&self, positions: impl Iterator<Item = usize>) -> usize {
        let (mut own, [mut splits, mut copies, mut cuts, mut folds]) = (0, [false; 4]);
        for way in positions.map(|position| &self.all[position]) {
            own += 1;
            splits |= way.splits.is_some();
            copies |= matches!(way.route, Route::Copied(_));
            cuts |= matches!(way.route, Route::Cut(_));
            folds |= way.leaves_parts;
        }
        folds |= splits && self.reductions.coverage() == Coverage::Walk;
        // An epilogue that is cut off has one kernel for a single row, and one for more.
        own + [splits, copies, cuts, cuts, folds, self.reductions.over_rows].into_iter().filter(|&is| is).count()
    }

    /// The positions of the ways of the `length` tiles whose typical ways do best, which is much quicker to find than a
    /// ranking.
    fn shortlist(&self, sizes: &Sizes, card: &Card, length: usize) -> impl Iterator<Item = usize> + use<> {
        let mut tiles: Vec<_> =
            self.tiles.iter().map(|tile| (self.all[tile.start].least_time(sizes, card), tile)).collect();
        tiles.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.start.cmp(&b.1.start)));

        let mut best: Vec<(f64, Range<usize>)> = Vec::new();
        for (least, tile) in tiles {
            let limit = best.get(length - 1).map_or(f64::INFINITY, |&(time, _)| time);
            if least >= limit {
                break;
            }
            let typical = self.all[tile.clone()].iter().filter(|way| way.variant.is_typical());
            let time = typical.map(|way| way.rough_time(sizes, card, limit)).fold(f64::INFINITY, f64::min);
            best.insert(best.partition_point(|&(better, _)| better <= time), (time, tile.clone()));
        }
        best.into_iter().take(length).flat_map(|(_, positions)| positions)
    }

    /// Those of the ways at `positions` that take at most `margin` times the least time, the fastest first.
    fn ranked(&self, positions: impl Iterator<Item = usize>, sizes: &Sizes, card: &Card, margin: f64) -> Vec<Costed> {
        let (mut costed, mut least) = (Vec::new(), f64::INFINITY);
        for position in positions {
            if let Some(work) = self.all[position].best_work(sizes, card, least * margin) {
                least = least.min(work.time());
                costed.push((position, work));
            }
        }
        costed.retain(|(_, work)| work.time() <= least * margin);
        costed.sort_by(|a, b| a.1.time().total_cmp(&b.1.time()).then(a.0.cmp(&b.0)));
        costed
    }
}
