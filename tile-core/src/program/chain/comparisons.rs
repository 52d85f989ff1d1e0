//! Comparisons with a key's position, in the form that takes one instruction for each score.

use crate::element::ElementType::{Bool, I32, I64};
use crate::element::Number;
use crate::program::builder::Builder;
use crate::program::{Link, Source, ValueId, ValueOp};
use crate::scalar::ScalarOp::{self, *};

/// The most additions that are looked through. Each of their terms is below 2⁴⁰, so the sum is below [`BEYOND`].
const MOST_LEVELS: u32 = 4;
const BEYOND: i64 = 1 << 50;

impl Builder {
    /// A comparison. If one side is the key's position plus or minus something small, all else moves to the other side. What
    /// stays is the key's distance from the thread's first, which the compiler knows.
    pub(super) fn compare(&mut self, op: ScalarOp, a: ValueId, b: ValueId) -> ValueId {
        let side = |(own, other, is_right): (ValueId, ValueId, bool)| {
            let sign @ (-1 | 1) = self.key_coefficient(own, MOST_LEVELS)? else { return None };
            Some((own, other, is_right, sign))
        };
        let Some((own, other, is_right, sign)) = [(a, b, false), (b, a, true)].into_iter().find_map(side) else {
            return self.map(op, Bool, &[a, b]);
        };
        let (other, rest) = (self.clamped(other, -BEYOND, BEYOND), self.without_key(own));
        let bound = self.map(Sub, I64, &if sign > 0 { [other, rest] } else { [rest, other] });
        let (bound, key) = (self.clamped(bound, -1, i32::MAX.into()), self.push(key(), I64));
        let first = self.load(Link::Input(1).into());
        let [key, bound, first] = [key, bound, first].map(|value| self.map(Cast, I32, &[value]));
        let [key, bound] = [key, bound].map(|value| self.map(Sub, I32, &[value, first]));
        self.map(op, Bool, &if is_right == (sign > 0) { [bound, key] } else { [key, bound] })
    }

    /// How often a sum of small `i64` terms has the key's position.
    fn key_coefficient(&self, id: ValueId, levels: u32) -> Option<i32> {
        let of = |id: ValueId| self.key_coefficient(id, levels.checked_sub(1)?);
        match &self.value(id).op {
            _ if self.value(id).element != I64 => None,
            op if *op == key() => Some(1),
            ValueOp::Coordinate(_) | ValueOp::Extent(_) => Some(0),
            ValueOp::Constant(number) => (number.to_i64().unsigned_abs() < 1 << 40).then_some(0),
            ValueOp::Map(Cast, _, from) => (self.value(from[0]).element == I32).then_some(0),
            ValueOp::Map(Add, _, terms) => Some(of(terms[0])? + of(terms[1])?),
            ValueOp::Map(Sub, _, terms) => Some(of(terms[0])? - of(terms[1])?),
            _ => None,
        }
    }

    /// Such a sum at the key 0.
    fn without_key(&mut self, id: ValueId) -> ValueId {
        match self.value(id).op.clone() {
            op if op == key() => self.constant(Number::zero(I64)),
            ValueOp::Map(op @ (Add | Sub), _, terms) => {
                let terms = [terms[0], terms[1]].map(|term| self.without_key(term));
                self.map(op, I64, &terms)
            }
            _ => id,
        }
    }

    fn clamped(&mut self, value: ValueId, least: i64, most: i64) -> ValueId {
        let [least, most] = [least, most].map(|limit| self.constant(Number::from_i64(I64, limit)));
        let raised = self.map(Max, I64, &[value, least]);
        self.map(Min, I64, &[raised, most])
    }
}

fn key() -> ValueOp {
    ValueOp::Coordinate(Source::Column.into())
}
