//! `#[pipeline]`: each `key = value` becomes a call of the `const` builder of that name, and a `const` check of it.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::parse::ParseStream;
use syn::{Attribute, Expr, Token};

use crate::syntax::{Context, Errors, Library, camel_case, mentions};

/// Reads a key's value as the argument of its builder.
type Reader = fn(ParseStream, &Library) -> syn::Result<TokenStream>;

/// The keys. `Pipeline` has a builder of each name, and `Key` a variant.
const KEYS: &[(&str, Reader)] = &[
    ("tile", |input, _| array(input, 3, "(rows, columns, depth)")),
    ("stages", |input, _| Ok(input.parse::<Expr>()?.into_token_stream())),
    ("cluster", |input, _| array(input, 2, "(rows, columns)")),
    ("consumers", |input, library| variant(input, quote!(#library::schedule::Consumers))),
];

/// The `Pipeline` that the leading name starts.
fn start(name: &Ident, library: &Library) -> TokenStream {
    quote!(#library::schedule::Pipeline::on(#library::target::Target::#name))
}

/// An expression for each of a statement's attributes that can be read.
pub fn expand(attributes: &[Attribute], context: &Context, errors: &mut Errors) -> Vec<TokenStream> {
    let mut names = Vec::new();
    let mut read = |input: ParseStream| {
        let usage = "a pipeline starts with its target, as in `#[pipeline(Sm90, stages = 4)]`";
        let name: Ident = input.parse().map_err(|error| syn::Error::new(error.span(), usage))?;
        if input.peek(Token![=]) {
            return Err(syn::Error::new(name.span(), usage));
        }
        if names.contains(&name) {
            return Err(syn::Error::new(name.span(), format!("this statement already has a pipeline for `{name}`")));
        }
        names.push(name.clone());
        checked(&name, &settings(input, &context.library)?, context)
    };
    attributes.iter().filter_map(|attribute| errors.keep(attribute.parse_args_with(&mut read))).collect()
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
fn checked(name: &Ident, settings: &[Setting], context: &Context) -> syn::Result<TokenStream> {
    let library = &context.library;
    let start = start(name, library);
    let calls = settings.iter().map(|Setting { key, value }| quote!(.#key(#value)));
    let pipeline = quote!(#start #(#calls)*);
    // A `const` item cannot name a generic parameter. The planner makes the same check.
    if mentions(&pipeline, &|ident| context.generics.contains(ident)) {
        return Ok(pipeline);
    }

    let keys = settings.iter().map(|setting| camel_case("", &setting.key, "")).collect::<syn::Result<Vec<_>>>()?;
    let checks =
        [Ident::new("Target", name.span())].into_iter().chain(keys).map(|key| check(&key, key.span(), library));
    Ok(quote!({
        const __PIPELINE: #library::schedule::Pipeline = #pipeline;
        #(#checks)*
        __PIPELINE
    }))
}

fn check(key: &Ident, span: Span, library: &Library) -> TokenStream {
    let library = library.at(span);
    quote_spanned!(span=> const _: () = __PIPELINE.assert_valid(#library::schedule::Key::#key);)
}

/// A tuple of `length` values, as an array.
fn array(input: ParseStream, length: usize, form: &str) -> syn::Result<TokenStream> {
    match input.parse()? {
        Expr::Tuple(syn::ExprTuple { elems, .. }) if elems.len() == length => Ok(quote!([#elems])),
        other => Err(syn::Error::new_spanned(other, format!("expected `{form}`"))),
    }
}

/// A bare name, as a variant of `enumeration`.
fn variant(input: ParseStream, enumeration: TokenStream) -> syn::Result<TokenStream> {
    let name: Ident = input.parse()?;
    Ok(quote!(#enumeration::#name))
}
