//! Recognises `level * scale`, where the operand's type holds both exactly. Their product is then exact in `f32`, so a
//! 16-bit multiplication rounds just as the formula's cast does.

use super::codes::{Codes, Field};
use crate::element::ElementType::{self, F32};
use crate::element::Number;
use crate::program::{Formula, Grain, Source, ValueId, ValueOp};
use crate::scalar::ScalarOp;

#[derive(Clone, Copy)]
pub struct Paired {
    pub level: Level,
    pub scale: Option<ValueId>,
}

#[derive(Clone, Copy)]
pub enum Level {
    /// A code, less a small whole number.
    Offset { code: Field, byte: Option<Byte>, zero: Option<ValueId> },
    /// Any function of a code, with its bits for each.
    Table { byte: Byte, entries: Entries },
}

pub type Entries = [u16; 16];

/// A byte whose halves are the codes of two neighbours, the lower first.
#[derive(Clone, Copy)]
pub struct Byte {
    pub word: ValueId,
    /// Where it starts in the word, unless that is all of it.
    pub shift: Option<ValueId>,
}

impl Paired {
    /// A level may be a table only if there is `room` for one.
    pub fn of(formula: &Formula, codes: &Codes, room: bool) -> Option<Self> {
        let pattern = Pattern { formula, codes };
        let paired = |level, scale| {
            let level = pattern.offset(level).or_else(|| pattern.table(level).filter(|_| room))?;
            Some(Self { level, scale })
        };
        let &[unrounded] = pattern.operands(formula.result(), ScalarOp::Cast)? else { return None };
        let factors = pattern.operands(unrounded, ScalarOp::Mul).filter(|_| formula[unrounded].element == F32);
        let mut orders = factors.into_iter().flat_map(|factors| [[factors[0], factors[1]], [factors[1], factors[0]]]);
        orders
            .find_map(|[level, scale]| paired(level, Some(pattern.narrow(scale)?)))
            .or_else(|| paired(unrounded, None))
    }

    /// The values that it is computed from.
    pub fn roots(&self) -> Vec<ValueId> {
        let of_byte = |Byte { word, shift }| [Some(word), shift];
        let (code, zero) = match self.level {
            Level::Offset { code, byte, zero } => (byte.map_or([Some(code.unmasked), None], of_byte), zero),
            Level::Table { byte, .. } => (of_byte(byte), None),
        };
        code.into_iter().chain([zero, self.scale]).flatten().collect()
    }

    /// The issue slots of one element, beside those of the roots.
    pub fn slots(&self) -> f64 {
        let level = if matches!(self.level, Level::Offset { byte: Some(_), .. }) { 4.0 } else { 3.0 };
        (level + f64::from(self.scale.is_some())) / 2.0
    }
}

struct Pattern<'a> {
    formula: &'a Formula,
    codes: &'a Codes<'a>,
}

impl<'a> Pattern<'a> {
    fn operands(&self, id: ValueId, wanted: ScalarOp) -> Option<&'a [ValueId]> {
        match &self.formula[id].op {
            ValueOp::Map(op, _, operands) if *op == wanted => Some(operands),
            _ => None,
        }
    }

    /// A value before the casts that `keeps` says change nothing, given each one's result and operand.
    fn before_casts(&self, mut id: ValueId, keeps: impl Fn(ValueId, ValueId) -> bool) -> ValueId {
        while let Some(&[from]) = self.operands(id, ScalarOp::Cast).filter(|from| keeps(id, from[0])) {
            id = from;
        }
        id
    }

    fn element(&self) -> ElementType {
        self.formula[self.formula.result()].element
    }

    /// A number in the operand's type, if that holds it.
    fn exactly(&self, number: Number) -> Option<Number> {
        let narrow = number.cast(self.element());
        (narrow.cast(number.element) == number || number.to_f64().is_nan()).then_some(narrow)
    }

    /// A value, or the one that it is widened from, if the operand's type always holds it.
    fn narrow(&self, id: ValueId) -> Option<ValueId> {
        let numbers = self.codes.constant(id).map(|number| vec![number]).or_else(|| self.codes.entries(id));
        let widened = self.operands(id, ScalarOp::Cast).map(|from| from[0]);
        let is_exact = numbers.is_some_and(|numbers| numbers.into_iter().all(|number| self.exactly(number).is_some()));
        widened.filter(|&from| self.formula[from].element == self.element()).or(is_exact.then_some(id))
    }

    fn offset(&self, id: ValueId) -> Option<Level> {
        let (formula, codes) = (self.formula, self.codes);
        // Casts change no small whole number, but for one below zero that becomes unsigned.
        let keeps = |to: ValueId, from| {
            codes.holds_bytes(to) && (is_signed(formula[to].element) || codes.largest(from).is_some())
        };
        let uncast = |id| self.before_casts(id, keeps);
        let (code, zero) = match self.operands(uncast(id), ScalarOp::Sub) {
            Some(&[code, zero]) if is_signed(formula[uncast(id)].element) => (code, Some(zero)),
            _ => (id, None),
        };
        let is_small = [code].into_iter().chain(zero).all(|id| codes.largest(id).is_some());
        let code = codes.field(uncast(code)).filter(|_| is_small)?;
        Some(Level::Offset { code, byte: self.byte(code), zero: zero.map(uncast) })
    }

    fn table(&self, id: ValueId) -> Option<Level> {
        let byte = self.byte(self.codes.deciding(id)?)?;
        let entries = self.codes.entries(id)?.into_iter().map(|entry| Some(self.exactly(entry)?.bits as u16));
        Some(Level::Table { byte, entries: entries.collect::<Option<Vec<_>>>()?.try_into().ok()? })
    }

    fn byte(&self, code: Field) -> Option<Byte> {
        let (formula, codes) = (self.formula, self.codes);
        let &[word, shift] = self.operands(code.unmasked, ScalarOp::Shr)? else { return None };
        let keeps_low_bits =
            |to: ValueId, from: ValueId| formula[to].element.is_integer() && formula[from].element.is_integer();
        let position = self.before_casts(codes.deciding(shift)?.unmasked, keeps_low_bits);
        let shifts: Vec<i64> = codes.entries(shift)?.into_iter().map(Number::to_i64).collect();
        let is_byte = code.mask == 15
            && formula[word].element.bytes() == 4
            && formula[position].op == ValueOp::Coordinate(Source::Depth.into())
            && matches!(formula.over_depth().spans()[word.0].columns, Grain::Run(run) if run.is_multiple_of(2))
            && shifts.chunks(2).all(|pair| matches!(pair[0], 0 | 8 | 16 | 24) && pair[1] == pair[0] + 4);
        is_byte.then(|| Byte { word, shift: shifts.iter().any(|&shift| shift > 4).then_some(shift) })
    }
}

fn is_signed(element: ElementType) -> bool {
    use ElementType::{I8, I32, I64};
    element.is_float() && !element.is_fp8() || matches!(element, I8 | I32 | I64)
}
