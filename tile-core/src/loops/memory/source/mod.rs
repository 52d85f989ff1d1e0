//! Writes the kernel of a program with no product.

mod lookahead;
mod staging;

use super::residency::{exchange_bytes, fewest_blocks};
use super::schedule::Schedule;
use super::traffic::LINE_BYTES;
use crate::emit::{Code, Geometry, KernelBuilder, Template, emit};
use crate::epilogue::{self, Direction, Phases, Request, Transfer, Transfers};
use crate::loops::grid::source::GridBlock;
use crate::target::Card;
use crate::transfer::direct::{self, Timing};
use staging::Staged;

pub fn write(schedule: &Schedule, card: &Card, mut builder: KernelBuilder) -> Template {
    let (layout, overlap) = (&schedule.layout, schedule.overlap);
    let phases = &schedule.edges.phases(builder.class(), layout).expect("the layout was tried on this class");
    let mut grid = GridBlock::define(phases, card, false, overlap, &mut builder);
    let [early, after_wait] =
        lookahead::code(&super::lookahead::inputs(phases, card), layout.columns.blocks(), &mut builder);
    grid.early = early;
    let next_tile = lookahead::next_tile(phases, &super::lookahead::matrices(phases, card), &mut builder);
    let mut moves = Moves {
        after_wait,
        next_tile,
        phases,
        schedule,
        shared_bytes: exchange_bytes(phases),
        card,
        staged: Vec::new(),
    };
    epilogue::emit(phases, &mut moves, &mut builder);

    let Moves { shared_bytes, staged, .. } = moves;
    let mut details = vec![("pipeline", schedule.name.into())];
    details
        .extend((overlap > 0).then(|| ("overlap", format!("{overlap} columns, so that blocks store whole sectors"))));
    details.extend((!staged.is_empty()).then(|| ("staged", staged.join(", "))));
    let resident_blocks = fewest_blocks(phases, !staged.is_empty(), shared_bytes, card);
    grid.finish(
        phases,
        None,
        Geometry { shared_bytes, resident_blocks, ..Geometry::of(layout.threads()) },
        details,
        builder,
    )
}

/// Moves each tensor with the iterator, or through shared memory where that is better and there is room.
struct Moves<'a> {
    phases: &'a Phases<'a>,
    schedule: &'a Schedule,
    card: &'a Card,
    shared_bytes: u32,
    staged: Vec<String>,
    after_wait: Code,
    next_tile: Code,
}

impl Transfers for Moves<'_> {
    fn step(&self) -> [u32; 2] {
        self.schedule.step
    }

    fn transfer(&mut self, request: &Request, builder: &mut KernelBuilder) -> Option<Transfer> {
        let (program, &Schedule { shape, overlap, stagings: [ref of_loads, ref of_stores], .. }) =
            (self.phases.program, self.schedule);
        let wanted = match request.direction {
            Direction::Load => program.loads().position(|load| load == request.access).and_then(|at| of_loads[at]),
            Direction::Store => {
                program.stores.iter().position(|store| store.access == *request.access).and_then(|at| of_stores[at])
            }
        };
        let offset = self.shared_bytes.next_multiple_of(LINE_BYTES);
        if let Some((staging, shape)) = wanted.zip(shape)
            && offset + staging.bytes <= self.card.limits.shared_bytes
        {
            self.shared_bytes = offset + staging.bytes;
            self.staged.push(builder.buffer_name(request.access.buffer));
            let staged =
                Staged { staging, shape, offset, overlap, copies_asynchronously: self.card.features.async_copy };
            return Some(staged.transfer(self.phases, request, builder));
        }
        // A vector that all rows share comes from the caches, and is not worth the registers.
        let streams = request.per_row || self.phases.program.domain.rows == 1;
        direct::transfer(
            self.phases,
            self.step(),
            request,
            if streams { Timing::Ahead } else { Timing::EachStep },
            builder,
        )
    }

    fn own_code(&self) -> Transfer {
        let mut own =
            Transfer { setup: self.after_wait.clone(), before_product: self.next_tile.clone(), ..Transfer::default() };
        if self.phases.layout.columns.blocks() > 1 {
            emit!(own.after_product, "block.join();");
        }
        own
    }
}
