//! The code for tops; see `device/top.h`.

use super::Phases;
use super::address::all;
use super::sweep::SweepCode;
use crate::element::Number;
use crate::emit::{Code, KernelBuilder, emit};
use crate::graph::Over;
use crate::program::{Program, Span, Top, ValueId};

/// The most results that are found one after another, in a product's epilogue and elsewhere. More are found by counting.
const MOST_ROUNDS: [usize; 2] = [16, 4];

impl Top {
    /// Whether it has too many results to be found one after another.
    pub fn is_long(&self, program: &Program) -> bool {
        self.count > MOST_ROUNDS[usize::from(program.accumulators.is_empty())]
    }
}

/// The parameters of a `TopByCounting`, and its size.
struct Counting {
    threads: u32,
    leaders: u32,
    capacity: u32,
    bytes: u32,
}

impl Phases<'_> {
    /// None for a top that is found in rounds.
    fn counting(&self, top: &Top) -> Option<Counting> {
        let (columns, count) = (&self.layout.columns, top.count as u32);
        let (threads, held) = (columns.threads(), columns.registers());
        // With twice as many leaders as results, about 1.4 entries are listed for each result.
        let leaders = if 2 * count < threads { (2 * count).next_power_of_two().min(threads) } else { threads };
        let parts = (2 * count).div_ceil(threads).min(held);
        let group = held.div_ceil(parts) * threads.div_ceil(leaders);
        let capacity = (count * group).clamp(threads * parts, threads * held);
        let entry_bytes = 2 * self.program[top.input].element.bytes().max(4) as u32;
        let (leaders, bytes) = (leaders * parts, ((capacity + 2) * entry_bytes).next_multiple_of(16));
        (columns.warps() > 1 || top.is_long(self.program)).then_some(Counting { threads, leaders, capacity, bytes })
    }

    /// The shared memory that the tops take in turn.
    pub(super) fn top_bytes(&self) -> u32 {
        let each = self.program.tops().filter_map(|(_, top)| Some(self.counting(top)?.bytes));
        each.max().unwrap_or(0) * self.layout.rows.threads()
    }

    /// Collects a top's keys and labels during a sweep, in arrays that `code` declares. Padding comes after all else.
    pub(super) fn collect_keys(&self, id: ValueId, top: &Top, code: &mut Code, parts: &mut SweepCode) {
        let (element, inside) = (self.program[id].element, all(&self.inside(Span::PER_COLUMN)));
        let array = format!("{}[{}][{}]", id.0, self.layout.rows.registers(), self.layout.columns.registers());
        let (value, lowest) = (self.at(top.input), Number::lowest(element).device_literal());
        emit!(code, "Ordered<{element}>::Key keys{array};");
        emit!(parts.element, "keys{}[i][j] = Ordered<{element}>::key({inside} ? {value} : {lowest});", id.0);
        if let Some(labels) = top.labels {
            // No two entries may be equal, even in a row of padding.
            let inside = all(&self.inside(Span::FULL));
            emit!(code, "u32 labels{array};");
            let padding = "0x80000000u + u32(column + Columns::offset(j))";
            emit!(parts.element, "labels{}[i][j] = {inside} ? {} : {padding};", id.0, self.at(labels));
        }
    }

    /// Ranks those keys after their sweep, and makes the top's stores.
    pub(super) fn emit_top(&self, id: ValueId, top: &Top, builder: &mut KernelBuilder, code: &mut Code) {
        let (program, element, count) = (self.program, self.program[id].element, top.count);
        builder.include("top.h");
        code.unrolled("i", self.layout.rows.registers(), 1);
        let (start, offset) = match top.labels {
            Some(_) => ("0", format!("element_at(labels{}[i], j)", id.0)),
            None => ("column", "Columns::offset(j)".into()),
        };
        emit!(code, "const auto offset = [&](int j) {{ return {offset}; }};");
        emit!(code, "const auto put = [&](i64 rank, auto entry) {{\n[[maybe_unused]] constexpr int j = 0;");
        // A row that is ranked by groups has enough elements, so that no padding is left in the end.
        let may_lack = top.labels.is_none() && top.over == Over::Columns;
        let lacks = if may_lack { format!("entry.position >= {}", self.column_end) } else { "false".into() };
        emit!(code, "if (!({})) return;", all(&self.has_point(self.spans[id.0])));
        for store in program.stores.iter().filter(|store| program.top_of(store.value).is_some_and(|(own, _)| own == id))
        {
            let [found, nothing] = match store.value == id {
                true => [format!("Ordered<{element}>::value(entry.key)"), Number::lowest(element).device_literal()],
                false => ["i64(entry.position)".into(), "-1".into()],
            };
            emit!(code, "*({}) = {lacks} ? {nothing} : {found};", self.pointer(&store.access, builder));
        }
        emit!(code, "}};");
        match self.counting(top) {
            Some(Counting { threads, leaders, capacity, bytes }) => {
                let offset = format!("{} + ({}) * {bytes}", self.rounds_bytes(), self.layout.rows.thread_number());
                emit!(
                    code,
                    "using Shared = TopByCounting<{count}, {threads}, {leaders}, {capacity}, Ordered<{element}>::Key>;"
                );
                emit!(code, "static_assert(sizeof(Shared) <= {bytes});");
                let arguments =
                    format!("keys{}[i], block, {}, {start}, offset, put", id.0, self.layout.columns.thread_number());
                emit!(code, "reinterpret_cast<Shared*>(block.exchange_area() + {offset})->find({arguments});");
            }
            None => {
                let mask = self.layout.columns.lane_mask();
                emit!(code, "top_by_rounds<{count}, {mask}>(keys{}[i], block.lane, {start}, offset, put);", id.0);
            }
        }
        code.close(1);
    }
}
