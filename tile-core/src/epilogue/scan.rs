//! The code for scans; see `device/scan.h`.

use super::Phases;
use super::reduce::Scope;
use super::sweep::SweepCode;
use crate::emit::{Code, KernelBuilder, emit};
use crate::layout::{Digits, Holder};
use crate::program::{ValueId, ValueOp};

/// The parameters of a `RowScan`.
pub(super) struct ScanShape {
    vector: u32,
    lanes: u32,
    place: u32,
    warps: u32,
    repeats: u32,
    blocks: u32,
}

impl ScanShape {
    /// In a cluster each repeat is looked for in each turn of the lanes, so there must be few turns.
    const MOST_TURNS: u32 = 4;

    /// None unless the digits are in the order of the parameters.
    pub fn of(columns: &Digits) -> Option<Self> {
        let mut shape = Self { vector: 1, lanes: 1, place: 1, warps: 1, repeats: 1, blocks: 1 };
        for (_, extent, holder) in columns.strided() {
            let has_threads = shape.lanes * shape.warps > 1;
            match holder {
                _ if shape.blocks > 1 => return None,
                Holder::Register if has_threads => shape.repeats *= extent,
                Holder::Register => shape.vector *= extent,
                Holder::Lane(place) if !has_threads => (shape.lanes, shape.place) = (extent, place),
                Holder::Warp(_) if shape.warps * shape.repeats == 1 => shape.warps = extent,
                Holder::Block(_) => shape.blocks = extent,
                _ => return None,
            }
        }
        (shape.blocks == 1 || shape.blocks * shape.repeats <= Self::MOST_TURNS * shape.lanes).then_some(shape)
    }

    fn scope(&self) -> Scope {
        match (self.blocks, self.warps) {
            (1, 1) => Scope::Warp,
            (1, _) => Scope::Block,
            _ => Scope::Cluster,
        }
    }
}

impl Phases<'_> {
    fn scan_shape(&self) -> ScanShape {
        ScanShape::of(&self.layout.columns).expect("`Phases::new` refuses other scans")
    }

    /// The bytes that a scan exchanges for one row.
    fn row_bytes(&self, id: ValueId) -> u32 {
        let ScanShape { warps, repeats, blocks, .. } = self.scan_shape();
        warps * repeats * blocks * self.program[id].element.bytes() as u32
    }

    /// The size of each scan's round over `scope`.
    pub(super) fn scan_bytes(&self, scope: Scope) -> impl Iterator<Item = u32> {
        let scans = self.program.ids().filter(|&id| matches!(self.program[id].op, ValueOp::Scan(..)));
        scans
            .filter(move |_| self.scan_shape().scope() == scope)
            .map(|id| self.row_bytes(id) * self.layout.rows.extent())
    }

    /// Collects a scan's terms during a sweep, in an array that `code` declares.
    pub(super) fn collect_terms(&self, id: ValueId, input: ValueId, code: &mut Code, parts: &mut SweepCode) {
        let (rows, columns) = (self.layout.rows.registers(), self.layout.columns.registers());
        emit!(code, "{} terms{}[{rows}][{columns}];", self.program[id].element, id.0);
        emit!(parts.element, "terms{}[i][j] = {};", id.0, self.at(input));
    }

    /// The expression for the scan at the element `i`, `j`.
    pub(super) fn scanned(id: ValueId) -> String {
        format!("scan{0}[i].at(terms{0}[i], j)", id.0)
    }

    /// Scans those terms, after their sweep.
    pub(super) fn emit_scan(&self, id: ValueId, builder: &mut KernelBuilder, code: &mut Code) {
        let (shape @ ScanShape { vector, lanes, place, warps, repeats, blocks }, rows) =
            (self.scan_shape(), &self.layout.rows);
        let (element, scan) = (self.program[id].element, format!("scan{}", id.0));
        builder.include("scan.h");
        emit!(
            code,
            "RowScan<{element}, {vector}, {lanes}, {place}, {warps}, {repeats}, {blocks}> {scan}[{}];",
            rows.registers()
        );
        let each_row = |statement: String, code: &mut Code| {
            code.unrolled("i", rows.registers(), 1);
            emit!(code, "{scan}[i].{statement};\n}}");
        };
        each_row(format!("within_segments(terms{}[i], block.lane)", id.0), code);
        if shape.scope() == Scope::Warp {
            return each_row("join_segments()".into(), code);
        }
        let (exchange, bytes) = (shape.scope().exchange(), self.row_bytes(id));
        let offset = format!("({} + Rows::offset(i)) * {bytes}", rows.thread_position());
        let warp = self.layout.columns.number(|holder| matches!(holder, Holder::Warp(_)));
        let rank = self.layout.columns.number(|holder| matches!(holder, Holder::Block(_)));
        each_row(format!("share({exchange}, {offset}, {warp}, {rank})"), code);
        emit!(code, "{exchange}.complete({});", bytes * rows.extent());
        each_row(format!("join_segments({exchange}, {offset}, block.lane, {warp}, {rank})"), code);
    }
}
