//! `epilogue_chain!`.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::parse::Parser;
use syn::punctuated::Punctuated;
use syn::{Expr, Token};

use crate::syntax::Library;

pub fn expand(tokens: TokenStream) -> syn::Result<TokenStream> {
    let nodes: Vec<Expr> = Punctuated::<Expr, Token![,]>::parse_terminated.parse2(tokens)?.into_iter().collect();
    if nodes.is_empty() {
        return Err(syn::Error::new(Span::call_site(), "a chain needs at least one node; `PassThrough` does nothing"));
    }
    Ok(join(&nodes, &Library::find()))
}

/// A balanced tree keeps a long chain within rustc's recursion limit. rustc sees through the constructors, and so
/// blames the node at fault.
fn join(nodes: &[Expr], library: &Library) -> TokenStream {
    if let [node] = nodes {
        return node.to_token_stream();
    }
    let (first, rest) = nodes.split_at(nodes.len() / 2);
    let (first, rest) = (join(first, library), join(rest, library));
    quote!(#library::lang::Chain(#first, #rest))
}
