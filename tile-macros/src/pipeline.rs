//! `#[pipeline]`: each `key = value` becomes a call of the `const` builder of that name, and a `const` check of it.

use std::ops::RangeInclusive;

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::parse::ParseStream;
use syn::parse::discouraged::Speculative;
use syn::{Attribute, Expr, Token};

use crate::syntax::{Context, Errors, Library, camel_case, mentions};

/// Reads a key's value as the argument of its builder.
type Reader = fn(ParseStream, &Library) -> syn::Result<TokenStream>;

/// The keys. `Pipeline` has a builder of each name, and `Key` a variant.
const KEYS: &[(&str, Reader)] = &[
    ("mma", |input, library| {
        let selector: syn::Type = input.parse()?;
        Ok(quote!(<#selector as #library::target::Selector>::SELECTION))
    }),
    ("tile", |input, _| {
        array(input, 2..=3, "`(rows, columns, depth)`, or `(rows, columns)` where there is no product")
    }),
    ("rows", expression),
    ("keys", expression),
    ("stages", expression),
    ("cluster", |input, _| array(input, 2..=2, "`(rows, columns)`")),
    ("consumers", |input, library| variant(input, quote!(#library::schedule::Consumers))),
    ("swapped", expression),
    ("splits", expression),
    ("iterator", expression),
    ("pad", |input, _| array(input, 2..=2, "`(rows, columns)`, each `true` or `false`")),
    ("threads", expression),
    ("vector", expression),
];

const TRANSPOSE: &str = "BatchedTransposePipeline";

/// An expression for each of a statement's attributes that can be read.
pub fn expand(attributes: &[Attribute], context: &Context, errors: &mut Errors) -> Vec<TokenStream> {
    let mut firsts = Vec::new();
    let mut read = |input: ParseStream| {
        let (first, start) = start(input, &context.library)?;
        if firsts.contains(&first) {
            return Err(syn::Error::new(first.span(), format!("this statement already has a pipeline for `{first}`")));
        }
        firsts.push(first.clone());
        checked(first.span(), start, &settings(input, &context.library)?, context)
    };
    attributes.iter().filter_map(|attribute| errors.keep(attribute.parse_args_with(&mut read))).collect()
}

/// Reads the leading names: a target, the transpose's pipeline, or both. Gives the first, and the `Pipeline` they start.
fn start(input: ParseStream, library: &Library) -> syn::Result<(Ident, TokenStream)> {
    if !input.peek(syn::Ident) || input.peek2(Token![=]) {
        return Err(input.error("a pipeline starts with its target, as in `#[pipeline(Sm90, stages = 4)]`"));
    }
    let (first, pipeline): (Ident, _) = (input.parse()?, quote!(#library::schedule::Pipeline));
    if first == TRANSPOSE {
        return Ok((first, quote!(#pipeline::everywhere().transpose())));
    }
    let mut start = quote!(#pipeline::on(#library::target::Target::#first));
    let ahead = input.fork();
    if ahead.parse::<Token![,]>().is_ok() && ahead.parse::<Ident>().is_ok_and(|name| name == TRANSPOSE) {
        input.advance_to(&ahead);
        start.extend(quote!(.transpose()));
    }
    Ok((first, start))
}

struct Setting {
    key: Ident,
    value: TokenStream,
}

fn settings(input: ParseStream, library: &Library) -> syn::Result<Vec<Setting>> {
    let mut settings: Vec<Setting> = Vec::new();
    while !input.is_empty() {
        input.parse::<Token![,]>()?;
        if input.is_empty() {
            break;
        }
        let key: Ident = input.parse()?;
        let Some((_, read)) = KEYS.iter().find(|(name, _)| key == name) else {
            let known: Vec<String> = KEYS.iter().map(|(name, _)| format!("`{name}`")).collect();
            return Err(syn::Error::new(key.span(), format!("unknown key `{key}`; the keys are {}", known.join(", "))));
        };
        if settings.iter().any(|setting| setting.key == key) {
            return Err(syn::Error::new(key.span(), format!("`{key}` is given twice")));
        }
        input.parse::<Token![=]>()?;
        settings.push(Setting { key, value: read(input, library)? });
    }
    Ok(settings)
}

/// The pipeline, in a block that fails to compile if it is impossible, with the error on the key at fault.
fn checked(target: Span, start: TokenStream, settings: &[Setting], context: &Context) -> syn::Result<TokenStream> {
    let library = &context.library;
    let calls = settings.iter().map(|Setting { key, value }| quote!(.#key(#value)));
    let pipeline = quote!(#start #(#calls)*);
    // A `const` item cannot name a generic parameter. The planner makes the same check.
    if mentions(&pipeline, &|ident| context.generics.contains(ident)) {
        return Ok(pipeline);
    }

    let keys = settings.iter().map(|setting| camel_case("", &setting.key, "")).collect::<syn::Result<Vec<_>>>()?;
    let checks = [Ident::new("Target", target)].into_iter().chain(keys).map(|key| check(&key, context));
    Ok(quote!({
        const __PIPELINE: #library::schedule::Pipeline = #pipeline;
        #(#checks)*
        __PIPELINE
    }))
}

fn check(key: &Ident, context: &Context) -> TokenStream {
    let (span, library, is_dense) = (key.span(), context.library.at(key.span()), context.is_dense);
    quote_spanned!(span=> const _: () = __PIPELINE.assert_valid(#library::schedule::Key::#key, #is_dense);)
}

fn expression(input: ParseStream, _: &Library) -> syn::Result<TokenStream> {
    Ok(input.parse::<Expr>()?.into_token_stream())
}

/// A tuple, as an array that zeros fill to the greatest length.
fn array(input: ParseStream, lengths: RangeInclusive<usize>, form: &str) -> syn::Result<TokenStream> {
    match input.parse()? {
        Expr::Tuple(syn::ExprTuple { elems, .. }) if lengths.contains(&elems.len()) => {
            let (zeros, values) = (vec![0_u32; lengths.end() - elems.len()], elems.iter());
            Ok(quote!([#(#values,)* #(#zeros),*]))
        }
        other => Err(syn::Error::new_spanned(other, format!("expected {form}"))),
    }
}

/// A bare name, as a variant of `enumeration`.
fn variant(input: ParseStream, enumeration: TokenStream) -> syn::Result<TokenStream> {
    let name: Ident = input.parse()?;
    Ok(quote!(#enumeration::#name))
}
