//! Writes `Formulas`, through which a main loop computes the operands of one side; see `device/formula.h`.

use smallvec::SmallVec;

use super::decoder::Decoder;
use super::paired::{Byte, Level, Paired};
use super::windows::{ComputedTile, Window};
use crate::element::ElementType::{F32, I8, U8};
use crate::emit::{Code, KernelBuilder, emit};
use crate::epilogue::address::{self, all};
use crate::epilogue::{pass_extent, pure_expression};
use crate::program::{Access, Coordinate, Grain, Source, ValueId, ValueOp};
use crate::scalar::ScalarOp;

/// A run that no operand is longer than.
const WHOLE: usize = 1 << 31;

/// The expression for a load of one of a side's operands, if the main loop has staged it.
type Staged<'a> = &'a dyn Fn(usize, &Access) -> Option<String>;

/// The type and the fields of a `WindowSource` of `device/window.h`.
pub fn window_source(tile: &ComputedTile, number: usize, side: usize, builder: &mut KernelBuilder) -> [String; 2] {
    let (window, sources) = (&tile.windows[number], [[Source::Row, Source::Column][side], Source::Depth]);
    let access = window.access(builder.class(), side);
    let [line_stride, depth_stride] = sources.map(|source| address::stride_along(access, source, builder));
    let fields = format!("{{{}, {line_stride}, {depth_stride}}}", address::batch_pointer(access, builder));
    [format!("WindowSource<Window{number}, {}>", window.width), fields]
}

/// Defines a type for each window, and `Formulas`, for the `parts` of one side. Any `Table` must be defined already.
pub fn define(tile: &ComputedTile, side: usize, parts: u32, builder: &mut KernelBuilder, code: &mut Code) {
    let (class, parts, has_table) = (builder.class(), parts as usize, tile.table.is_some());
    for (number, window) in tile.windows.iter().enumerate() {
        let &Window { extents: [lines, depth], element_bytes, k_major, offset, .. } = window;
        let shared = format!("SharedTile<{element_bytes}, {lines}, {depth}, {}, {k_major}>", window.panel_bytes());
        let [line_run, depth_run] = window.runs.map(|run| if let Grain::Run(run) = run { run } else { WHOLE });
        let element = window.access(class, side).element;
        emit!(code, "using Window{number} = Window<{element}, {shared}, {line_run}u, {depth_run}u, {offset}>;");
    }
    let staged: Staged = &|part, access| {
        let number =
            tile.windows.iter().position(|window| window.part == part && window.access(class, side) == access)?;
        Some(format!("Window{number}::read(at)"))
    };
    builder.pass_size("depth", |call| call.program().accumulators[0].products[0].depth);
    let (mut members, mut tables, mut methods, mut cases) = Default::default();
    for (part, formula) in builder.class().formulas_of(side).take(parts).enumerate() {
        let mut writer = Writer { decoder: Decoder::new(formula, has_table), part, staged, builder };
        writer.tables(&mut members, &mut tables);
        let pair = writer.pair(&mut methods);
        Code::line(
            &mut cases,
            &if part + 1 < parts { format!("if (part == {part}) return {pair};") } else { format!("return {pair};") },
        );
    }
    emit!(code, "struct Formulas {{\nconst Arguments& args;");
    has_table.then(|| code.line("const Table pairs{};"));
    code.append(&members);
    emit!(code, "\nTILE_DEVICE Formulas(const Arguments& args, [[maybe_unused]] u32 lane) : args(args) {{");
    code.append(&tables);
    code.close(1);
    code.append(&methods);
    emit!(code, "\n// The elements at `even` and at `odd`, which is the next along K.");
    emit!(code, "template <class Point>");
    emit!(
        code,
        "TILE_DEVICE u32 pair([[maybe_unused]] int part, const Point& even, [[maybe_unused]] const Point& odd) const {{"
    );
    code.append(&cases);
    code.close(1);
    let terms = class.formulas_of(side).take(1).flat_map(|formula| formula.row_sums());
    let terms: String = terms.enumerate().map(|(n, term)| format!("n == {n} ? value0_{}(at) : ", term.0)).collect();
    if !terms.is_empty() {
        emit!(code, "\nTILE_DEVICE f32 term(int n, const auto& at) const {{ return {terms}0; }}");
    }
    emit!(code, "}};\n");
}

struct Writer<'a, 'b> {
    decoder: Decoder<'a>,
    part: usize,
    staged: Staged<'a>,
    builder: &'a mut KernelBuilder<'b>,
}

fn name(id: ValueId) -> String {
    format!("v{}", id.0)
}

impl Writer<'_, '_> {
    fn table(&self, id: ValueId) -> String {
        format!("table{}_{}", self.part, id.0)
    }

    /// Declares the tables, and has each lane compute its entries.
    fn tables(&mut self, members: &mut Code, code: &mut Code) {
        let (formula, used) = (self.decoder.formula, self.decoder.needed_by(&self.decoder.roots()));
        for table in formula.ids().filter(|id| used[id.0]) {
            let Some(field) = self.decoder.tables[table.0] else { continue };
            emit!(members, "{} {};", formula[table].element, self.table(table));
            let operands = |id: ValueId| if id == field.masked { SmallVec::new() } else { formula[id].op.operands() };
            let needed = formula.needed_through([table], operands);
            emit!(code, "{{");
            for id in formula.ids().filter(|id| needed[id.0]) {
                let value = if id == field.masked { format!("lane & {}", field.mask) } else { self.expression(id) };
                emit!(code, "const {} {} = {value};", formula[id].element, name(id));
            }
            emit!(code, "{} = {};\n}}", self.table(table), name(table));
        }
    }

    /// Defines a method for each root, and returns the expression for two elements.
    fn pair(&mut self, methods: &mut Code) -> String {
        let (formula, part) = (self.decoder.formula, self.part);
        let mut roots = self.decoder.roots();
        roots.sort_unstable();
        roots.dedup();
        roots.into_iter().for_each(|root| self.method(root, methods));
        let at = |id: ValueId, point: &str| format!("value{part}_{}({point})", id.0);
        let both = |id: ValueId| format!("{}, {}", at(id, "even"), at(id, "odd"));
        let element = formula[formula.result()].element;
        let Some(Paired { level, scale }) = self.decoder.paired else {
            return format!("cast_pair<{element}>({})", both(self.decoder.unrounded()));
        };
        let cut = |Byte { word, shift }| match shift {
            Some(shift) => format!("byte_of({}, {} / 8)", at(word, "even"), at(shift, "even")),
            None => format!("u8({})", at(word, "even")),
        };
        let levels = match level {
            Level::Table { byte, .. } => format!("pairs.pair({})", cut(byte)),
            Level::Offset { code, byte, zero } => {
                let codes = byte.map_or(format!("half_pair({})", both(code.unmasked)), |byte| {
                    format!("nibble_pair({})", cut(byte))
                });
                format!("level_pair<{element}, {}>({codes}, {})", code.mask, zero.map_or("0, 0".into(), both))
            }
        };
        scale.map_or(levels.clone(), |scale| {
            format!("multiply_pairs<{element}>({levels}, convert_pair<{element}>({}))", both(scale))
        })
    }

    fn method(&mut self, root: ValueId, code: &mut Code) {
        let (formula, needed) = (self.decoder.formula, self.decoder.needed_by(&[root]));
        let signature = format!("{} value{}_{}", formula[root].element, self.part, root.0);
        emit!(code, "\ntemplate <class Point>\nTILE_DEVICE {signature}(const Point& at) const {{");
        emit!(code, "[[maybe_unused]] const auto& block = at.block;");
        for id in formula.ids().filter(|id| needed[id.0]) {
            let value = match self.decoder.tables[id.0] {
                Some(code) => format!("shuffle({}, {})", self.table(id), name(code.unmasked)),
                None => self.expression(id),
            };
            emit!(code, "const {} {} = {value};", formula[id].element, name(id));
        }
        emit!(code, "return {};\n}}", name(root));
    }

    fn expression(&mut self, id: ValueId) -> String {
        let formula = self.decoder.formula;
        match &formula[id].op {
            ValueOp::Map(ScalarOp::Cast, _, from)
                if matches!(formula[from[0]].element, I8 | U8)
                    && (formula[id].element == F32 || formula[id].element.is_narrow_float()) =>
            {
                format!("convert<{}>(byte_to_f32({}))", formula[id].element, name(from[0]))
            }
            ValueOp::Coordinate(coordinate) => position(coordinate),
            ValueOp::Load(load) => (self.staged)(self.part, load).unwrap_or_else(|| self.load(load)),
            &ValueOp::CheckedIndex { index, extent, parameter } => {
                let (extent, fault) = (pass_extent(extent, self.builder), self.builder.pass_fault(parameter));
                format!("checked_index({}, {extent}, at.is_inside, {fault})", name(index))
            }
            _ => pure_expression(formula, id, name, self.builder),
        }
    }

    /// The points of a run share one guard, so that the compiler can merge their loads.
    fn load(&mut self, load: &Access) -> String {
        let guard = |at: &Coordinate| match at.source {
            Source::Depth => Some(format!("i64(u64(at.depth) / {0} * {0}) < args.depth", at.run())),
            Source::Group => Some("block.group() >= 0".into()),
            _ => at.value().map(|value| format!("{} >= 0", name(value))),
        };
        let guards: Vec<_> = load.terms.iter().filter_map(|term| guard(&term.coordinate)).collect();
        format!("load_if({}, {})", all(&guards), address::pointer(load, self.builder, |at| Some(position(at))))
    }
}

fn position(coordinate: &Coordinate) -> String {
    let start = match coordinate.source {
        Source::Row | Source::Column => "at.line".into(),
        Source::Depth => "at.depth".into(),
        Source::Value(value) => name(value),
        source => address::block_position(source).expect("a formula has no parts"),
    };
    address::stepped(start, &coordinate.steps)
}
