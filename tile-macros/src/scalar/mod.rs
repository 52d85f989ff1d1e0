//! Staging: scalar code is rewritten so that running it records its operations.
//!
//! Each value becomes a `Scalar`, on which operators and methods record. A mistake expands to a `compile_error!` where
//! the offending tokens were, which rustc accepts as any type, so nothing else fails because of it.

mod branch;
mod expression;
mod statement;

use std::fmt::Display;

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Block, Expr, Pat, ReturnType, Type};

use crate::syntax::{Context, OTHER_PRIMITIVES, mentions, type_name};

const NARROW_FLOATS: [&str; 6] = ["f16", "bf16", "F8E4M3", "F8E5M2", "F8E4M3Fnuz", "F8E5M2Fnuz"];

/// The argument of `.elementwise`: a closure, or the name of an `#[epilogue_node]` function. Either is given one
/// argument, which is a tuple if there are several tiles.
pub fn stage_callable(code: &Expr, context: &Context) -> TokenStream {
    let mut stager = Stager::new(context);
    match code {
        Expr::Closure(closure) => {
            let (mut patterns, mut types) = (Vec::new(), Vec::new());
            for input in &closure.inputs {
                let (pattern, ty) = stager.typed_pattern(input);
                patterns.push(pattern);
                types.push(ty);
            }
            let span = closure.inputs.span();
            let (pattern, ty) = (tupled(&patterns, span), tupled(&types, span));
            let output = match &closure.output {
                ReturnType::Type(_, ty) => stage_type(ty, context),
                ReturnType::Default => quote!(_),
            };
            let (open, close, body) = (closure.or1_token, closure.or2_token, stager.expression(&closure.body));
            let body = quote_spanned!(closure.body.span()=> { #body });
            quote!(#[allow(unused_parens, unused_braces)] #open #pattern: #ty #close -> #output #body)
        }
        Expr::Path(path) => expression::twin_function(&path.path, "staged_tuple"),
        Expr::Group(group) => stage_callable(&group.expr, context),
        other => refuse(other, "`elementwise` takes a closure, or the name of an `#[epilogue_node]` function"),
    }
}

/// The parameter patterns and the body of an `#[epilogue_node]` function.
pub fn stage_function(parameters: &[&Pat], body: &Block, context: &Context) -> (Vec<TokenStream>, TokenStream) {
    let mut stager = Stager::new(context);
    (parameters.iter().map(|pattern| stager.pattern(pattern)).collect(), stager.block(body))
}

/// The type that stands for `ty` in staged code.
pub fn stage_type(ty: &Type, context: &Context) -> TokenStream {
    match ty {
        Type::Tuple(tuple) => {
            let fields = tuple.elems.iter().map(|field| stage_type(field, context));
            quote_spanned!(ty.span()=> (#(#fields,)*))
        }
        Type::Paren(syn::TypeParen { elem, .. }) | Type::Group(syn::TypeGroup { elem, .. }) => {
            stage_type(elem, context)
        }
        Type::Infer(_) => ty.to_token_stream(),
        _ => {
            let (library, ty) = (context.library.at(ty.span()), number_type(ty));
            quote_spanned!(ty.span()=> #library::lang::Scalar<#ty>)
        }
    }
}

/// `ty`, unless it is plainly none that scalar code computes in.
fn number_type(ty: &Type) -> TokenStream {
    match type_name(ty) {
        Some(name) if NARROW_FLOATS.contains(&name.as_str()) => {
            refuse(ty, format!("scalar code sees `{name}` as `f32`; narrow its result with `.cast()` or `Store`"))
        }
        Some(name) if !OTHER_PRIMITIVES.contains(&name.as_str()) => ty.to_token_stream(),
        None if matches!(ty, Type::Path(_) | Type::Infer(_) | Type::Group(_)) => ty.to_token_stream(),
        _ => refuse(ty, "scalar code computes in f32, f64, i8, u8, i32, u32, i64 and bool, and in tuples of them"),
    }
}

/// One item as it is, or several as a tuple.
pub fn tupled(items: &[impl ToTokens], span: proc_macro2::Span) -> TokenStream {
    if let [item] = items { item.to_token_stream() } else { quote_spanned!(span=> (#(#items),*)) }
}

fn refuse(tokens: impl ToTokens, message: impl Display) -> TokenStream {
    syn::Error::new_spanned(tokens, message).into_compile_error()
}

struct Stager<'a> {
    context: &'a Context,
    /// The variables in scope, innermost last.
    variables: Vec<Variable>,
    /// The positions in `variables` of those that have been assigned to, in order.
    assigned: Vec<usize>,
}

struct Variable {
    name: Ident,
    /// Whether it is a loop's, and so keeps its plain Rust value.
    is_constant: bool,
}

impl<'a> Stager<'a> {
    fn new(context: &'a Context) -> Self {
        Self { context, variables: Vec::new(), assigned: Vec::new() }
    }

    fn find(&self, name: &Ident) -> Option<usize> {
        self.variables.iter().rposition(|variable| variable.name == *name)
    }

    fn is_staged(&self, name: &Ident) -> bool {
        self.find(name).is_some_and(|position| !self.variables[position].is_constant)
    }

    fn uses_staged(&self, tokens: impl ToTokens) -> bool {
        mentions(tokens, &|name| self.is_staged(name))
    }

    /// Runs `stage` in a scope of its own.
    fn scoped(&mut self, stage: impl FnOnce(&mut Self) -> TokenStream) -> TokenStream {
        let depth = self.variables.len();
        let tokens = stage(self);
        self.variables.truncate(depth);
        self.assigned.retain(|&position| position < depth);
        tokens
    }
}
