//! Types. One that scalar code does not have is reported, and its nearest stands in for it.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::Type;
use syn::spanned::Spanned;

use super::Stager;
use crate::syntax::{OTHER_PRIMITIVES, type_name};

const NARROW_FLOATS: [&str; 6] = ["f16", "bf16", "F8E4M3", "F8E5M2", "F8E4M3Fnuz", "F8E5M2Fnuz"];
const TYPES: &str = "scalar code computes in f32, f64, i8, u8, i32, u32, i64 and bool, and in tuples of them";

impl Stager<'_> {
    /// The type that stands for `ty` in staged code.
    pub(super) fn staged_type(&mut self, ty: &Type) -> TokenStream {
        match ty {
            Type::Tuple(tuple) => {
                let fields: Vec<_> = tuple.elems.iter().map(|field| self.staged_type(field)).collect();
                quote_spanned!(ty.span()=> (#(#fields,)*))
            }
            Type::Paren(syn::TypeParen { elem, .. }) | Type::Group(syn::TypeGroup { elem, .. }) => {
                self.staged_type(elem)
            }
            Type::Infer(_) => ty.to_token_stream(),
            _ => {
                let (library, number) = (self.context.library.at(ty.span()), self.number_type(ty));
                quote_spanned!(ty.span()=> #library::lang::Scalar<#number>)
            }
        }
    }

    pub(super) fn number_type(&mut self, ty: &Type) -> TokenStream {
        let (message, stand_in) = match type_name(ty) {
            Some(name) if NARROW_FLOATS.contains(&name.as_str()) => (
                format!("scalar code sees `{name}` as `f32`; narrow its result with `.cast()` or `Store`"),
                quote!(f32),
            ),
            Some(name) if OTHER_PRIMITIVES.contains(&name.as_str()) => (TYPES.into(), quote!(i64)),
            _ if matches!(ty, Type::Path(_) | Type::Infer(_) | Type::Group(_)) => return ty.to_token_stream(),
            _ => (TYPES.into(), quote!(f32)),
        };
        self.errors.add(ty, message);
        stand_in
    }
}
