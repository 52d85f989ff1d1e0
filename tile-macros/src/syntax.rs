//! What every macro needs: errors, names and the path of the library.

use std::fmt::Display;

use proc_macro_crate::{FoundCrate, crate_name};
use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote_spanned};
use syn::ext::IdentExt;
use syn::{Expr, FnArg, GenericParam, Generics, ItemFn, PatType, Signature, Stmt, Type};

/// The mistakes found so far. They expand to one `compile_error!` each.
#[derive(Default)]
pub struct Errors(Vec<syn::Error>);

impl Errors {
    pub fn add(&mut self, tokens: impl ToTokens, message: impl Display) {
        self.0.push(syn::Error::new_spanned(tokens, message));
    }

    pub fn keep<T>(&mut self, result: syn::Result<T>) -> Option<T> {
        result.map_err(|error| self.0.push(error)).ok()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl ToTokens for Errors {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        tokens.extend(self.0.iter().map(syn::Error::to_compile_error));
    }
}

/// The crate that generated code names: `tile-runtime` under whatever name it was given, or else `tile-core`.
pub struct Library(String);

impl Library {
    pub fn find() -> Self {
        let name = |package: &str| match crate_name(package).ok()? {
            FoundCrate::Itself => Some(package.replace('-', "_")),
            FoundCrate::Name(name) => Some(name),
        };
        Self(name("tile-runtime").or_else(|| name("tile-core")).unwrap_or_else(|| "tile_runtime".into()))
    }

    /// Its path, placed so that errors about it point at `span`.
    pub fn at(&self, span: Span) -> TokenStream {
        let name = Ident::new(&self.0, span);
        quote_spanned!(span=> ::#name)
    }
}

impl ToTokens for Library {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        tokens.extend(self.at(Span::call_site()));
    }
}

/// What is known about the function whose body is being rewritten.
pub struct Context {
    pub library: Library,
    /// The names of its type and const parameters.
    pub generics: Vec<Ident>,
    /// Whether it is a kernel with no `Sparse` parameter.
    pub is_dense: bool,
}

impl Context {
    pub fn new(generics: &Generics) -> Self {
        Self {
            library: Library::find(),
            generics: generics.params.iter().filter_map(generic_name).cloned().collect(),
            is_dense: false,
        }
    }
}

/// A function whose body may be half written. Such a body is passed on as it is, for rustc to report.
pub fn parse_function(item: TokenStream) -> syn::Result<ItemFn> {
    syn::parse2(item.clone()).or_else(|error| {
        let mut tokens: Vec<TokenTree> = item.into_iter().collect();
        let Some(TokenTree::Group(body)) = tokens.pop() else { return Err(error) };
        let mut function: ItemFn = syn::parse2(quote_spanned!(body.span()=> #(#tokens)* {}))?;
        function.block.stmts.push(Stmt::Expr(Expr::Verbatim(body.stream()), None));
        Ok(function)
    })
}

/// The name of a type or const parameter.
pub fn generic_name(parameter: &GenericParam) -> Option<&Ident> {
    match parameter {
        GenericParam::Type(parameter) => Some(&parameter.ident),
        GenericParam::Const(parameter) => Some(&parameter.ident),
        GenericParam::Lifetime(_) => None,
    }
}

/// The parameters of a plain, free function. `what` names it in errors.
pub fn plain_parameters<'a>(signature: &'a Signature, what: &str, errors: &mut Errors) -> Vec<&'a PatType> {
    let qualifiers: [&dyn ToTokens; 4] =
        [&signature.asyncness, &signature.unsafety, &signature.abi, &signature.variadic];
    for qualifier in qualifiers.map(ToTokens::to_token_stream).into_iter().filter(|tokens| !tokens.is_empty()) {
        errors.add(&qualifier, format!("{what} cannot be `{qualifier}`"));
    }
    let typed = |input: &'a FnArg| match input {
        FnArg::Typed(parameter) => Some(parameter),
        FnArg::Receiver(receiver) => {
            errors.add(receiver, format!("{what} is a free function, and takes no `self`"));
            None
        }
    };
    signature.inputs.iter().filter_map(typed).collect()
}

/// A variable that cannot clash with the user's.
pub fn private(name: &str) -> Ident {
    Ident::new(name, Span::mixed_site())
}

/// `name` in camel case, between a prefix and a suffix.
pub fn camel_case(prefix: &str, name: &Ident, suffix: &str) -> syn::Result<Ident> {
    let mut text = prefix.to_string();
    for word in name.unraw().to_string().split('_') {
        let mut letters = word.chars();
        text.extend(letters.next().into_iter().flat_map(char::to_uppercase).chain(letters));
    }
    text.push_str(suffix);
    let mut ident: Ident = syn::parse_str(&text).map_err(|_| {
        syn::Error::new(name.span(), format!("this name would define `{text}`, which is not a valid name"))
    })?;
    ident.set_span(name.span());
    Ok(ident)
}

/// Whether any identifier in `tokens` passes the test.
pub fn mentions(tokens: impl ToTokens, test: &impl Fn(&Ident) -> bool) -> bool {
    tokens.into_token_stream().into_iter().any(|token| match token {
        TokenTree::Ident(ident) => test(&ident),
        TokenTree::Group(group) => mentions(group.stream(), test),
        _ => false,
    })
}

/// A type without the invisible group in which `macro_rules!` passes it on.
pub fn ungrouped(ty: &Type) -> &Type {
    if let Type::Group(group) = ty { ungrouped(&group.elem) } else { ty }
}

/// The type's name, if it is a single identifier.
pub fn type_name(ty: &Type) -> Option<String> {
    let Type::Path(path) = ungrouped(ty) else { return None };
    path.path.get_ident().map(Ident::to_string)
}

/// The types in which scalar code computes.
pub const COMPUTE_TYPES: [&str; 8] = ["f32", "f64", "i8", "u8", "i32", "u32", "i64", "bool"];
/// Rust's other primitive types, which are no element types.
pub const OTHER_PRIMITIVES: [&str; 9] = ["usize", "isize", "u64", "i16", "u16", "i128", "u128", "char", "str"];
