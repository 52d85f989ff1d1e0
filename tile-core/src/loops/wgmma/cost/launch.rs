//! How long a whole launch takes: its tiles' products and epilogues, beside device memory.

use super::coefficients::Coefficient::*;
use crate::emit::Work;
use crate::loops::model::slowest;
use crate::loops::wgmma::scheduler::Scheduler;
use crate::schedule::Consumers;

impl Scheduler<'_> {
    pub fn time(&self, work: &Work) -> f64 {
        let (search, candidate) = (self.search, self.candidate);
        let [rows, columns] = candidate.extents.map(f64::from);
        let points = rows.min(self.sizes.rows.div_ceil(search.operands.classes()) as f64)
            * columns.min(self.sizes.columns as f64);
        let product = self.product_time(work, points);

        let written = points * search.epilogue.stored_bytes * self.c[WrittenByte] * candidate.staging.store_cost();
        let (elements, width) = (rows * columns / 128.0, f64::from(candidate.staging.width));
        let steps = 2.0 * elements / width * f64::from(candidate.staging.rounds())
            + columns * f64::from(candidate.staging.vector_count()) * self.c[VectorColumn]
            + if candidate.schedule.swapped {
                0.0
            } else {
                columns * search.epilogue.column_reductions * self.c[ReducedColumn]
            };
        let swapped =
            if candidate.schedule.swapped && search.reductions.over_columns { self.c[SwappedReduction] } else { 1.0 };
        let issued = elements * search.epilogue.instructions * self.c[Instruction] * swapped + steps * self.c[Step];
        let sharers = f64::from(candidate.layout.columns.blocks());
        let exchanges = if sharers > 1.0 { 2.0 * (self.c[Exchange] + self.c[ExchangeBlock] * sharers) } else { 0.0 };
        let later_tiles = (work.block_tiles() - 1) as f64;
        let tiles = match candidate.schedule.consumers {
            Consumers::Cooperative => {
                // Stores drain behind the next tile's products; arithmetic and loads do not.
                let loads = points * search.epilogue.loaded_bytes * self.c[AwaitedByte];
                let epilogue = written.hypot(self.c[CooperativeIssue] * issued) + exchanges;
                let awaited =
                    (self.c[AwaitedStores] * written).hypot(self.c[CooperativeIssue] * issued) + exchanges + loads;
                let ring = f64::from(candidate.schedule.stages) / work.stages as f64;
                let staggers = candidate.schedule.staggers() && ring < 1.0;
                let beside = if staggers {
                    self.c[StaggeredRing] * ring
                } else {
                    self.c[DriftingRing] * (1.0 - 1.0 / ring).max(0.0)
                };
                let hidden = awaited * (1.0 - (-beside * product / awaited).exp());
                product + epilogue + later_tiles * slowest(&[product + awaited - hidden, written])
            }
            Consumers::PingPong => {
                let epilogue = written.hypot(issued) + exchanges;
                // A block's last item has no partner if it has an odd number.
                let alone = (work.waves() % 2 * (work.walk - 1)) as f64;
                let others = (self.blocks() - 1) as f64;
                let coupled =
                    self.c[CoupledPair] * others.min(1.0) + self.c[CoupledEpilogue] * (others - 1.0).clamp(0.0, 2.0);
                let paired = slowest(&[product, written, (product + epilogue) / 2.0])
                    + self.c[StoreInterference] * written
                    + coupled * issued;
                (1.0 + alone) * (product + epilogue) + (later_tiles - alone) * paired
            }
        };

        let all_rows = self.sizes.entries as f64 * self.sizes.rows as f64;
        let finishing = if work.leaves_parts() {
            self.c[SecondLaunch] + all_rows * work.parts[1] as f64 * self.c[PartialResult]
        } else {
            0.0
        };
        let (memory, full) =
            (self.memory_time(work), (work.clusters * self.blocks()) as f64 / f64::from(search.card.limits.processors));
        let spilling = 1.0
            + f64::from(candidate.registers.saturating_sub(search.registers(&candidate.schedule)[1])).sqrt()
                * self.c[Spilling];
        spilling * slowest(&[tiles, memory])
            + self.c[MemoryShare] * memory.min(tiles)
            + self.c[UnevenGpcs] * memory * if self.blocks() == 1 { 1.0 - full } else { 0.0 }
            + finishing
            + self.c[Launch]
            + self.c[Cluster] * (self.blocks() as f64).log2()
            + self.c[FullCard] * full
            + if full > 0.5 { self.c[OverHalfCard] } else { 0.0 }
    }
}
