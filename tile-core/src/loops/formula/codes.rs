//! Finds the small integers that a formula cuts out of words, and the values that follow from one of them alone.

use crate::element::{ElementType, Number};
use crate::program::{Program, ValueId, ValueOp};
use crate::scalar::ScalarOp;

/// A value that is the low bits of another.
#[derive(Clone, Copy, PartialEq)]
pub struct Field {
    pub masked: ValueId,
    pub unmasked: ValueId,
    pub mask: i64,
}

#[derive(Clone, Copy, PartialEq)]
enum Origin {
    /// It is the same throughout the launch.
    Fixed,
    Code(Field),
    Other,
}

pub struct Codes<'a> {
    program: &'a Program,
    origins: Vec<Origin>,
}

impl<'a> Codes<'a> {
    pub fn of(program: &'a Program) -> Self {
        let mut codes = Self { program, origins: Vec::new() };
        for id in program.ids() {
            let join = |joined, operand: &ValueId| match (joined, codes.origins[operand.0]) {
                (Origin::Fixed, origin) | (origin, Origin::Fixed) => origin,
                (a, b) => {
                    if a == b {
                        a
                    } else {
                        Origin::Other
                    }
                }
            };
            let origin = match &program[id].op {
                ValueOp::Constant(_) | ValueOp::Number(_) | ValueOp::Extent(_) => Origin::Fixed,
                ValueOp::Map(_, _, operands) => operands.iter().fold(Origin::Fixed, join),
                _ => Origin::Other,
            };
            let is_byte = matches!(&program[id].op, ValueOp::Load(load) if load.element.bytes() == 1 && load.element != ElementType::Bool);
            let byte = is_byte.then_some(Field { masked: id, unmasked: id, mask: u8::MAX.into() });
            // A field of a byte is a smaller code than the byte.
            let is_new = |field: &Field| match origin {
                Origin::Code(outer) => outer.masked == outer.unmasked,
                _ => origin == Origin::Other,
            } && field.mask <= u8::MAX.into();
            let own = codes.field(id).filter(is_new).or(byte);
            codes.origins.push(own.map_or(origin, Origin::Code));
        }
        codes
    }

    /// The code that alone decides a value.
    pub fn deciding(&self, id: ValueId) -> Option<Field> {
        if let Origin::Code(code) = self.origins[id.0] { Some(code) } else { None }
    }

    pub fn field(&self, masked: ValueId) -> Option<Field> {
        let value = &self.program[masked];
        let ValueOp::Map(ScalarOp::And, _, operands) = &value.op else { return None };
        [[0, 1], [1, 0]].into_iter().find_map(|[word, mask]| {
            let mask = self.constant(operands[mask])?.to_i64();
            let is_low_bits = value.element.is_integer() && mask > 0 && (mask as u64 + 1).is_power_of_two();
            is_low_bits.then_some(Field { masked, unmasked: operands[word], mask })
        })
    }

    pub fn constant(&self, id: ValueId) -> Option<Number> {
        if let ValueOp::Constant(number) = self.program[id].op { Some(number) } else { None }
    }

    /// A value for each of its code's, if it depends on no argument.
    pub fn entries(&self, id: ValueId) -> Option<Vec<Number>> {
        let code = self.deciding(id)?;
        (0..=code.mask).map(|entry| self.evaluate(id, code, entry)).collect()
    }

    fn evaluate(&self, id: ValueId, code: Field, entry: i64) -> Option<Number> {
        let program = self.program;
        let mut numbers: Vec<Option<Number>> = Vec::new();
        for (position, value) in program.values[..=id.0].iter().enumerate() {
            numbers.push(match &value.op {
                _ if position == code.masked.0 => Some(Number { element: value.element, bits: entry as u64 }),
                ValueOp::Constant(number) => Some(*number),
                ValueOp::Map(op, _, operands) => {
                    let operands: Option<Vec<_>> = operands.iter().map(|operand| numbers[operand.0]).collect();
                    operands.and_then(|operands| op.evaluate(value.element, &operands))
                }
                _ => None,
            });
        }
        numbers[id.0]
    }

    /// The most that a value can be, if it is plainly a whole number from 0 to 127, which every type holds.
    pub fn largest(&self, id: ValueId) -> Option<i64> {
        let value = &self.program[id];
        let largest = match &value.op {
            _ if value.element == ElementType::Bool => Some(1),
            ValueOp::Constant(number) => {
                Some(number.to_i64()).filter(|&whole| Number::from_i64(value.element, whole) == *number)
            }
            ValueOp::Map(ScalarOp::Cast, _, from) if self.holds_bytes(id) => self.largest(from[0]),
            ValueOp::Map(ScalarOp::Add, _, terms) if self.holds_bytes(id) => {
                Some(self.largest(terms[0])? + self.largest(terms[1])?)
            }
            _ => self.field(id).map(|field| field.mask),
        };
        largest.filter(|largest| (0..=i8::MAX.into()).contains(largest))
    }

    /// Whether a value's type has every whole number that an `i8` does.
    pub fn holds_bytes(&self, id: ValueId) -> bool {
        !self.program[id].element.is_fp8() && self.program[id].element != ElementType::Bool
    }
}
