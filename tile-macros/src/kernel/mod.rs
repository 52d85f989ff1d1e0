//! `#[tile_kernel]`.

mod adapters;
mod expand;
mod parameter;
mod parse;

use proc_macro2::TokenStream;
use syn::ItemFn;

use crate::body;
use crate::syntax::{Context, Errors};

pub fn expand(options: TokenStream, function: ItemFn, errors: &mut Errors) -> TokenStream {
    let is_dense = !crate::syntax::mentions(&function.sig.inputs, &|ident| ident == "Sparse");
    let context = Context { is_dense, ..Context::new(&function.sig.generics) };
    let kernel = parse::Kernel::parse(options, &function, errors);
    // A body would only add errors to those of its signature. Callers still get a launcher.
    let body = errors.is_empty().then(|| {
        let mut block = (*function.block).clone();
        body::rewrite(&mut block, &context, errors);
        block
    });
    expand::kernel(&kernel, body.as_ref(), &context.library)
}
