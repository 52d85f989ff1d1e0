//! `epilogue_chain!`.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::parse::{ParseStream, Parser};
use syn::spanned::Spanned;
use syn::{Expr, Macro, Token};

use crate::syntax::Library;

pub fn expand(tokens: TokenStream) -> syn::Result<TokenStream> {
    let read = |input: ParseStream| {
        let is_applied = input.parse::<Option<Token![@]>>()?.is_some();
        Ok((is_applied, input.parse_terminated(<Expr as syn::parse::Parse>::parse, Token![,])?))
    };
    let ((is_applied, nodes), library) = (read.parse2(tokens)?, Library::find());
    if nodes.is_empty() {
        return Err(syn::Error::new(Span::call_site(), "a chain needs at least one node; `PassThrough` does nothing"));
    }
    let link = |node: &Expr| {
        let library = library.at(node.span());
        if is_applied { quote_spanned!(node.span()=> #library::lang::link(#node)) } else { node.to_token_stream() }
    };
    Ok(join(&nodes.iter().map(link).collect::<Vec<_>>(), &library))
}

/// Marks a chain that is given straight to `.then`. It has only that one input type, so rustc can check each node
/// apart, and blame the one at fault. Any other chain stays generic over its input.
pub fn mark_applied(call: &mut Macro) {
    if call.path.segments.last().is_some_and(|last| last.ident == "epilogue_chain") {
        let nodes = &call.tokens;
        call.tokens = quote!(@ #nodes);
    }
}

/// A balanced tree keeps a long chain within rustc's recursion limit.
fn join(nodes: &[TokenStream], library: &Library) -> TokenStream {
    if let [node] = nodes {
        return node.clone();
    }
    let (first, rest) = nodes.split_at(nodes.len() / 2);
    let (first, rest) = (join(first, library), join(rest, library));
    quote!(#library::lang::Chain(#first, #rest))
}
