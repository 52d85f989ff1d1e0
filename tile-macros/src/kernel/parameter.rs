//! What each parameter of a kernel is, from how its type is written.

use proc_macro2::Ident;
use syn::{GenericArgument, Pat, PatType, PathArguments, Type};

use crate::syntax::{Errors, OTHER_PRIMITIVES, mentions, private, type_name, ungrouped};

const MAX_RANK: usize = 5;
const KINDS: &str = "a kernel's parameter is an `In`, `Out`, `InOut` or `Sparse`, a number, a `bool`, or an `Option` of a tensor or a number";

pub struct Parameter<'a> {
    pub declaration: &'a PatType,
    pub name: Ident,
    pub kind: Kind<'a>,
    pub is_optional: bool,
}

pub enum Kind<'a> {
    /// `role` is `In`, `Sparse`, `Out` or `InOut`.
    Tensor {
        role: &'a Ident,
        element: &'a Type,
        shape: &'a Type,
    },
    Number(&'a Type),
    /// A `bool`, which selects a variant.
    Flag,
    /// Already reported.
    Invalid,
}

impl<'a> Parameter<'a> {
    pub fn parse(position: usize, declaration: &'a PatType, errors: &mut Errors) -> Self {
        let name = match &*declaration.pat {
            Pat::Ident(pattern) if pattern.by_ref.is_none() && pattern.subpat.is_none() => pattern.ident.clone(),
            other => {
                errors.add(other, "a kernel's parameter needs a plain name, by which errors can refer to it");
                private(&format!("parameter{position}"))
            }
        };
        let (ty, is_optional) = match generic_type(&declaration.ty) {
            Some((name, arguments)) if name == "Option" && arguments.len() == 1 => (arguments[0], true),
            _ => (&*declaration.ty, false),
        };
        let kind = errors.keep(Kind::parse(ty, is_optional)).unwrap_or(Kind::Invalid);
        Self { declaration, name, kind, is_optional }
    }

    /// Whether `name` is an axis of this tensor, or the axis that one of its `Groups` divides.
    pub fn has_axis(&self, name: &Ident) -> bool {
        matches!(self.kind, Kind::Tensor { shape, .. } if mentions(shape, &|axis| axis == name))
    }

    pub fn has_element(&self, name: &Ident) -> bool {
        matches!(self.kind, Kind::Tensor { element, .. } if type_name(element).is_some_and(|element| name == &element))
    }

    pub fn selects_variant(&self) -> bool {
        self.is_optional || matches!(self.kind, Kind::Flag)
    }
}

impl<'a> Kind<'a> {
    fn parse(ty: &'a Type, is_optional: bool) -> syn::Result<Self> {
        let refuse = |message: &str| Err(syn::Error::new_spanned(ty, message));
        let Some((name, arguments)) = generic_type(ty) else { return refuse(KINDS) };
        match (name.to_string().as_str(), &arguments[..]) {
            ("In" | "Sparse" | "Out" | "InOut", &[element, shape]) => {
                check_element(element)?;
                check_shape(shape)?;
                if name == "Sparse" && matches!(ungrouped(shape), Type::Tuple(axes) if axes.elems.len() < 2) {
                    return Err(syn::Error::new_spanned(
                        shape,
                        "a `Sparse` tensor has rows and columns, as in `(N, K)`",
                    ));
                }
                Ok(Self::Tensor { role: name, element, shape })
            }
            (role @ ("In" | "Sparse" | "Out" | "InOut"), _) => {
                refuse(&format!("`{role}` takes an element type and a shape, as in `{role}<f32, (M, N)>`"))
            }
            ("bool", []) if !is_optional => Ok(Self::Flag),
            ("bool", _) | (_, [_, ..]) => refuse(KINDS),
            _ => check_element(ty).map(|()| Self::Number(ty)),
        }
    }
}

/// The last name in a path type, and its type arguments.
fn generic_type(ty: &Type) -> Option<(&Ident, Vec<&Type>)> {
    let Type::Path(path) = ungrouped(ty) else { return None };
    let last = path.path.segments.last()?;
    let PathArguments::AngleBracketed(arguments) = &last.arguments else { return Some((&last.ident, Vec::new())) };
    let types = arguments.args.iter().filter_map(|argument| match argument {
        GenericArgument::Type(ty) => Some(ty),
        _ => None,
    });
    Some((&last.ident, types.collect()))
}

fn check_element(ty: &Type) -> syn::Result<()> {
    let message = match type_name(ty) {
        Some(name) if OTHER_PRIMITIVES.contains(&name.as_str()) => {
            format!("`{name}` is not an element type; the integer ones are i8, u8, i32, u32 and i64")
        }
        None if matches!(ungrouped(ty), Type::Tuple(_)) => "the element type comes first, then the shape".into(),
        _ => return Ok(()),
    };
    Err(syn::Error::new_spanned(ty, message))
}

fn check_shape(shape: &Type) -> syn::Result<()> {
    let message = match ungrouped(shape) {
        Type::Tuple(axes) if (1..=MAX_RANK).contains(&axes.elems.len()) => return Ok(()),
        Type::Tuple(_) => format!("a tensor has 1 to {MAX_RANK} axes"),
        _ => "a shape is a tuple of axes, such as `(M, N)`; a vector's needs a comma: `(N,)`".into(),
    };
    Err(syn::Error::new_spanned(shape, message))
}
