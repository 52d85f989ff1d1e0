//! Chooses among a program's variants.

use super::deal::{Deal, Variant};
use crate::plan::products::ALTERNATIVES;

/// A server calls one kernel with any number of rows, and each variant is a compile. So up to this many rows, the
/// choice is from a menu that depends only on the other extents.
const MENU_ROWS: usize = 4096;
const MENU_LENGTH: usize = 8;
/// The numbers of rows that a menu is made to suit. Powers of two are the most common, and count this much more.
const SAMPLES: [usize; 21] =
    [4096, 3600, 3072, 2700, 2300, 2048, 1800, 1536, 1200, 1024, 900, 768, 640, 512, 400, 320, 256, 192, 128, 64, 16];
const POWER_OF_TWO_WEIGHT: f64 = 8.0;
/// How much slower than the best a variant may be predicted to be, and still be considered for a menu, or offered to
/// a tuner.
const MENU_MARGIN: f64 = 1.01;
const TUNER_MARGIN: f64 = 1.25;
/// The tiles that are weighed in full for each of the samples.
const SHORTLIST: usize = 6;
/// The model errs alike on all the clusters of a tile, so a tuner gains more from other tiles.
const ALTERNATIVES_PER_TILE: usize = 3;

/// A variant, by its position, with its best deal and its time.
type Costed = (usize, Deal, f64);

/// The variant to run, then the best of all, for a tuner. It is empty if there is no variant.
pub fn choose<'a>(variants: &[Variant<'a>], rows: usize) -> Vec<(Variant<'a>, Deal)> {
    let best = ranked(variants, 0..variants.len(), rows, TUNER_MARGIN);
    let offered = if rows <= MENU_ROWS { menu(variants) } else { Vec::new() };
    let chosen = ranked(variants, offered.into_iter(), rows, 1.0).first().or(best.first()).copied();

    let tile = |costed: &Costed| variants[costed.0].candidate.schedule.tile;
    let is_fresh = |&(rank, costed): &(usize, &Costed)| {
        best[..rank].iter().filter(|better| tile(better) == tile(costed)).count() < ALTERNATIVES_PER_TILE
    };
    let alternatives = best.iter().enumerate().filter(is_fresh).map(|(_, costed)| costed).take(ALTERNATIVES);
    chosen.iter().chain(alternatives).map(|&(position, deal, _)| (variants[position], deal)).collect()
}

/// The positions of a few variants, among which each number of rows finds one that is nearly its best.
fn menu(variants: &[Variant]) -> Vec<usize> {
    let mut pool: Vec<usize> = Vec::new();
    for rows in SAMPLES {
        let near_best = ranked(variants, shortlist(variants, rows), rows, MENU_MARGIN);
        for &(position, ..) in near_best.iter().take(4) {
            pool.extend((!pool.contains(&position)).then_some(position));
        }
    }
    let time =
        |position: usize, rows| variants[position].best_deal(rows, f64::INFINITY).map_or(f64::MAX, |(_, time)| time);
    let times: Vec<_> = pool.iter().map(|&position| SAMPLES.map(|rows| time(position, rows))).collect();
    let least =
        |entries: &[usize], sample: usize| entries.iter().map(|&entry| times[entry][sample]).fold(f64::MAX, f64::min);
    let all: Vec<usize> = (0..pool.len()).collect();
    let ideal: Vec<f64> = (0..SAMPLES.len()).map(|sample| least(&all, sample)).collect();
    let loss = |entries: &[usize]| -> f64 {
        let of_sample = |sample: usize| {
            // A large loss is worse than several small ones.
            let excess = (least(entries, sample) / ideal[sample] - 1.0).min(100.0);
            excess * (4.0 * excess + if SAMPLES[sample].is_power_of_two() { POWER_OF_TWO_WEIGHT } else { 1.0 })
        };
        (0..SAMPLES.len()).map(of_sample).sum()
    };

    // Each place is filled with what helps most, and then filled again in the light of the later ones.
    let mut entries: Vec<usize> = Vec::new();
    for _ in 0..2 * MENU_LENGTH {
        if entries.len() == MENU_LENGTH {
            entries.remove(0);
        }
        let with = |entry: usize| (entry, loss(&[&entries[..], &[entry]].concat()));
        let best = all.iter().copied().map(with).min_by(|a, b| a.1.total_cmp(&b.1));
        entries.extend(best.map(|(entry, _)| entry));
    }
    entries.into_iter().map(|entry| pool[entry]).collect()
}

/// The positions of the variants whose tiles do best in pairs of blocks, which is much quicker to find than a ranking.
fn shortlist(variants: &[Variant], rows: usize) -> impl Iterator<Item = usize> {
    let (mut tiles, mut first, mut least) = (Vec::new(), 0, f64::INFINITY);
    for clusters in variants.chunk_by(|a, b| std::ptr::eq(a.candidate, b.candidate)) {
        let pairs = clusters.iter().filter(|variant| variant.blocks() == 2 || clusters.len() <= 2);
        let time = pairs.map(|variant| variant.rough_time(rows, least * TUNER_MARGIN)).fold(f64::INFINITY, f64::min);
        least = least.min(time);
        tiles.push((time, first..first + clusters.len()));
        first += clusters.len();
    }
    tiles.sort_by(|a, b| a.0.total_cmp(&b.0));
    tiles.into_iter().take(SHORTLIST).flat_map(|(_, positions)| positions)
}

/// Those of the variants at `positions` that take at most `margin` times the least time, the fastest first.
fn ranked(variants: &[Variant], positions: impl Iterator<Item = usize>, rows: usize, margin: f64) -> Vec<Costed> {
    let (mut costed, mut least) = (Vec::new(), f64::INFINITY);
    for position in positions {
        if let Some((deal, time)) = variants[position].best_deal(rows, least * margin) {
            least = least.min(time);
            costed.push((position, deal, time));
        }
    }
    costed.retain(|&(.., time)| time <= least * margin);
    costed.sort_by(|a, b| a.2.total_cmp(&b.2).then(a.0.cmp(&b.0)));
    costed.dedup_by_key(|&mut (position, ..)| position);
    costed
}
