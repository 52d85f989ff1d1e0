//! The procedural macros of `tile-runtime`, which documents and re-exports them.
//!
//! They know syntax only. Types, hardware and other crates' code are left to rustc and to `tile-core`. A macro that
//! finds mistakes reports them all and still expands, so that one mistake is one error.

mod body;
mod chain;
mod kernel;
mod node;
mod pipeline;
mod scalar;
mod syntax;

use proc_macro::TokenStream;
use quote::{ToTokens, quote};
use syn::ItemFn;

use crate::syntax::{Context, Errors};

/// Declares a kernel, and generates its launcher.
///
/// The body is tile code: plain Rust that runs once for each variant, to record a graph. Parameters are `In`, `Out`,
/// `InOut`, numbers, `bool`s, and `Option`s of tensors or numbers. Type parameters bounded by `Dim` are its axes.
/// `#[tile_kernel(math = exact)]` or `fast` sets the precision of every operation.
///
/// For a kernel `name`, with its other generics but without its axes, this defines:
///
/// | Item | Does |
/// |---|---|
/// | `name(&device, …)` | Queues the kernel. |
/// | `name::prepare(&device, …)` | Plans, compiles and allocates now, giving a `PreparedName` with `launch(…)`. |
/// | `name::plan(target, extents)`, `name::plan_with(&problem)` | Plans with no device. |
/// | `name::kernel(…)` | Gives the untyped `Kernel` of a variant. |
/// | `name::candle(…)` | With the feature `candle`, calls it on candle's tensors and returns its outputs. |
/// | `name::python()` | With the feature `python`, gives what `python::export` takes. |
#[proc_macro_attribute]
pub fn tile_kernel(options: TokenStream, item: TokenStream) -> TokenStream {
    expand_function("tile_kernel", item, |function, errors| kernel::expand(options.into(), function, errors))
}

/// Makes an epilogue node of a scalar function, which also stays an ordinary function.
///
/// `fn soft_cap(x: f32, cap: f32) -> f32` defines the node `SoftCap(cap)`. The first parameter is the node's input;
/// each other takes a number, a tile or an `In`. Other scalar code can call the function by its name.
/// `#[epilogue_node(pub)]` gives the node a visibility other than the function's.
#[proc_macro_attribute]
pub fn epilogue_node(options: TokenStream, item: TokenStream) -> TokenStream {
    expand_function("epilogue_node", item, |function, errors| node::expand(options.into(), function, errors))
}

/// Lets a function of tile code use `.elementwise` closures and `#[pipeline]`. Other tile code needs no attribute.
#[proc_macro_attribute]
pub fn tile_fn(options: TokenStream, item: TokenStream) -> TokenStream {
    expand_function("tile_fn", item, |mut function, errors| {
        if !options.is_empty() {
            errors.add(proc_macro2::TokenStream::from(options), "`#[tile_fn]` takes no options");
        }
        body::rewrite(&mut function.block, &Context::new(&function.sig.generics), errors);
        function.into_token_stream()
    })
}

/// Pins the schedule of a statement in a `#[tile_kernel]` or a `#[tile_fn]`, for one target.
///
/// `#[pipeline(Sm90, tile = (128, 192, 64), stages = 4, cluster = (2, 1), consumers = PingPong)]` fixes those
/// choices and leaves the others to the planner. An impossible choice fails `cargo check`.
#[proc_macro_attribute]
pub fn pipeline(_: TokenStream, item: TokenStream) -> TokenStream {
    // The enclosing macro consumes every attribute that is in its right place.
    let message = "`#[pipeline]` goes on a statement inside a `#[tile_kernel]` or a `#[tile_fn]`";
    with_error(syn::Error::new(proc_macro2::Span::call_site(), message), item)
}

/// Joins epilogue nodes into one, which applies them in order: `epilogue_chain![Add(bias), Gelu, Store(y)]`.
#[proc_macro]
pub fn epilogue_chain(nodes: TokenStream) -> TokenStream {
    chain::expand(nodes.into()).unwrap_or_else(syn::Error::into_compile_error).into()
}

fn expand_function(
    attribute: &str,
    item: TokenStream,
    expand: impl FnOnce(ItemFn, &mut Errors) -> proc_macro2::TokenStream,
) -> TokenStream {
    match syntax::parse_function(item.clone().into()) {
        Ok(function) => {
            let mut errors = Errors::default();
            let expansion = expand(function, &mut errors);
            quote!(#errors #expansion).into()
        }
        Err(error) => {
            with_error(syn::Error::new(error.span(), format!("`#[{attribute}]` needs a function: {error}")), item)
        }
    }
}

fn with_error(error: syn::Error, item: TokenStream) -> TokenStream {
    [error.into_compile_error().into(), item].into_iter().collect()
}
