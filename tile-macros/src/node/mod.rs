//! `#[epilogue_node]`.

mod expand;
mod parse;

use proc_macro2::TokenStream;
use quote::quote;
use syn::ItemFn;

use crate::syntax::Errors;

pub fn expand(options: TokenStream, function: ItemFn, errors: &mut Errors) -> TokenStream {
    let node = parse::Node::parse(options, &function, errors).map(|node| expand::node(&node));
    // A program may use only the node, or only the function.
    quote!(#[allow(dead_code)] #function #node)
}
