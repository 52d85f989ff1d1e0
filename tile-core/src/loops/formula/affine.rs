//! Recognises `(code - zero) * scale`. The difference is exact in 16 bits and the product in `f32`, so a 16-bit
//! multiplication rounds just as the formula's cast does.

use super::codes::{Codes, Field};
use crate::element::ElementType::{self, F32};
use crate::program::{Formula, Grain, Source, ValueId, ValueOp};
use crate::scalar::ScalarOp;

pub struct Affine {
    pub code: Field,
    /// If neighbours are the two halves of a byte, the lower first: their word, and the even one's shift.
    pub nibbles: Option<[ValueId; 2]>,
    /// A small whole number.
    pub zero: Option<ValueId>,
    /// A value that the operand's type holds exactly.
    pub scale: Option<ValueId>,
}

impl Affine {
    pub fn of(formula: &Formula, codes: &Codes) -> Option<Self> {
        let operands = |id: ValueId, wanted: ScalarOp| match &formula[id].op {
            ValueOp::Map(op, _, operands) if *op == wanted => Some(&operands[..]),
            _ => None,
        };
        // Casts change no small whole number, but for one below zero that becomes unsigned.
        let uncast = |mut id: ValueId| {
            while let Some(&[from]) = operands(id, ScalarOp::Cast)
                && codes.holds_bytes(id)
                && (is_signed(formula[id].element) || codes.largest(from).is_some())
            {
                id = from;
            }
            id
        };
        let level = |id: ValueId, scale: Option<ValueId>| {
            let (code, zero) = match operands(uncast(id), ScalarOp::Sub) {
                Some(&[code, zero]) if is_signed(formula[uncast(id)].element) => (code, Some(zero)),
                _ => (id, None),
            };
            let is_small = [code].into_iter().chain(zero).all(|id| codes.largest(id).is_some());
            let code = codes.field(uncast(code)).filter(|_| is_small)?;
            Some(Self { code, nibbles: nibbles(formula, codes, code), zero: zero.map(uncast), scale })
        };
        let element = formula[formula.result()].element;
        let narrow = |id: ValueId| match codes.constant(id) {
            Some(number) => (number.cast(element).cast(F32) == number).then_some(id),
            None => operands(id, ScalarOp::Cast).map(|from| from[0]).filter(|&from| formula[from].element == element),
        };
        let &[unrounded] = operands(formula.result(), ScalarOp::Cast)? else { return None };
        match operands(unrounded, ScalarOp::Mul).filter(|_| formula[unrounded].element == F32) {
            Some(&[a, b]) => [[a, b], [b, a]].into_iter().find_map(|[code, scale]| level(code, Some(narrow(scale)?))),
            _ => level(unrounded, None),
        }
    }

    /// The values that it is computed from.
    pub fn roots(&self) -> Vec<ValueId> {
        let code = self.nibbles.map_or(vec![self.code.unmasked], Vec::from);
        code.into_iter().chain(self.zero).chain(self.scale).collect()
    }

    /// The issue slots of one element, beside those of the roots.
    pub fn slots(&self) -> f64 {
        f64::from(3 + u8::from(self.nibbles.is_some()) + u8::from(self.scale.is_some())) / 2.0
    }
}

fn is_signed(element: ElementType) -> bool {
    use ElementType::{I8, I32, I64};
    element.is_float() && !element.is_fp8() || matches!(element, I8 | I32 | I64)
}

fn nibbles(formula: &Formula, codes: &Codes, code: Field) -> Option<[ValueId; 2]> {
    let ValueOp::Map(ScalarOp::Shr, _, operands) = &formula[code.unmasked].op else { return None };
    let (word, shift) = (operands[0], operands[1]);
    let place = codes.deciding(shift)?;
    let mut position = place.unmasked;
    while let ValueOp::Map(ScalarOp::Cast, _, from) = &formula[position].op
        && [position, from[0]].iter().all(|&id| formula[id].element.is_integer())
    {
        position = from[0];
    }
    let shift_at = |entry| codes.evaluate(shift, entry).map(|shift| shift.to_i64());
    let starts_byte =
        |even| matches!(shift_at(even), Some(low @ (0 | 8 | 16 | 24)) if shift_at(even + 1) == Some(low + 4));
    let shares_word = matches!(formula.over_depth().spans()[word.0].columns, Grain::Run(run) if run.is_multiple_of(2));
    let is_by_depth = formula[position].op == ValueOp::Coordinate(Source::Depth.into());
    let is_word = formula[word].element.bytes() == 4;
    (code.mask == 15 && is_word && shares_word && is_by_depth && (0..place.mask).step_by(2).all(starts_byte))
        .then_some([word, shift])
}
