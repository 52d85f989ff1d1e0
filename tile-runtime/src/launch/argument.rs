//! The values that a launch takes.

use std::sync::Arc;

use tile_core::element::{Element, ElementType, Number};
use tile_core::graph::{Graph, Role};
use tile_core::plan::TensorLayout;

use crate::queue::Use;
use crate::region::Region;
use crate::{Device, Error, Result};

/// One argument of a [`Kernel`](crate::Kernel). It borrows its tensor, so an output can be no other argument.
pub struct Argument<'a>(Value<'a>);

#[derive(Clone, Copy)]
enum Value<'a> {
    Tensor(&'a Region, Role),
    Number(Number),
}

impl<'a> Argument<'a> {
    /// The caller holds the borrow that `role` needs.
    pub(crate) fn tensor(region: &'a Region, role: Role) -> Self {
        Self(Value::Tensor(region, role))
    }

    /// The argument for a number parameter.
    pub fn number(value: impl Element) -> Self {
        value.to_number().into()
    }

    /// A tensor's address, or a number's bits.
    pub(super) fn word(&self) -> u64 {
        match self.0 {
            Value::Tensor(region, _) => region.address,
            Value::Number(number) => number.bits,
        }
    }

    /// A tensor's layout.
    #[cfg(feature = "candle")]
    pub(crate) fn layout(&self) -> Option<&TensorLayout> {
        layouts(std::slice::from_ref(self)).next()
    }

    fn signature(&self) -> (Role, ElementType) {
        match self.0 {
            Value::Tensor(region, role) => (role, region.element),
            Value::Number(number) => (Role::Number, number.element),
        }
    }
}

impl From<Number> for Argument<'_> {
    fn from(Number { element, bits }: Number) -> Self {
        let width = if element == ElementType::Bool { 1 } else { 8 * element.bytes() };
        Self(Value::Number(Number { element, bits: bits & (u64::MAX >> (64 - width)) }))
    }
}

/// The arguments that are tensors.
pub fn tensors<'a>(arguments: &[Argument<'a>]) -> impl Iterator<Item = (&'a Region, Use)> + Clone {
    arguments.iter().filter_map(|argument| match argument.0 {
        Value::Tensor(region, role) => Some((region, if role == Role::Out { Use::Write } else { Use::Read })),
        Value::Number(_) => None,
    })
}

/// The layout of each tensor.
pub fn layouts<'a>(arguments: &[Argument<'a>]) -> impl Iterator<Item = &'a TensorLayout> {
    tensors(arguments).map(|(region, _)| &region.layout)
}

/// Stand-ins for the outputs of a call, with the same layouts.
pub struct Scratch(Vec<Region>);

impl Scratch {
    pub fn new(device: &Device, arguments: &[Argument<'_>]) -> Result<Self> {
        let outputs = tensors(arguments).filter(|&(_, kind)| kind == Use::Write);
        outputs.map(|(region, _)| region.zeros_like(device)).collect::<Result<_>>().map(Self)
    }

    /// The arguments that it was made from, with its own outputs. Only one launch may use them at a time.
    pub fn arguments<'a>(&'a self, real: &[Argument<'a>]) -> Vec<Argument<'a>> {
        let mut outputs = self.0.iter();
        let substitute = |argument: &Argument<'a>| match argument.0 {
            Value::Tensor(_, Role::Out) => outputs.next().map(|region| Argument(Value::Tensor(region, Role::Out))),
            other => Some(Argument(other)),
        };
        real.iter().map_while(substitute).collect()
    }
}

/// Checks everything but extents, which are the planner's business.
pub fn check(graph: &Graph, device: &Device, arguments: &[Argument<'_>]) -> Result<()> {
    let kernel = || graph.name.clone();
    if arguments.len() != graph.parameters.len() {
        let (expected, found) = (graph.parameters.len(), arguments.len());
        return Err(Error::WrongArgumentCount { kernel: kernel(), expected, found });
    }
    for (declared, argument) in graph.parameters.iter().zip(arguments) {
        let parameter = || declared.name.clone();
        let (role, element) = argument.signature();
        if role != declared.role && (role, declared.role) != (Role::Out, Role::InOut) {
            let expected = declared.role;
            return Err(Error::WrongRole { kernel: kernel(), parameter: parameter(), expected, found: role });
        }
        if element != declared.element {
            let expected = declared.element;
            return Err(Error::WrongElement { kernel: kernel(), parameter: parameter(), expected, found: element });
        }
        if let Value::Tensor(region, _) = argument.0
            && !Arc::ptr_eq(&region.device.queue.context, &device.queue.context)
        {
            let (expected, found) = (device.to_string(), region.device.to_string());
            return Err(Error::WrongDevice { kernel: kernel(), parameter: parameter(), expected, found });
        }
    }
    Ok(())
}
