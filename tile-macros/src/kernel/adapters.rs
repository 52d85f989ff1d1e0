//! The methods by which other frameworks call a kernel. Each is dropped unless the library has its feature.

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, quote};
use syn::ItemFn;

use super::expand::{argument, launcher_input, optional, selector, text};
use super::parameter::{Kind, Parameter};
use super::parse::Kernel;
use crate::syntax::{Library, generic_name, private};

pub fn methods(kernel: &Kernel, library: &Library) -> TokenStream {
    let (name, generics) = (&kernel.function.sig.ident, kernel.generics.params.iter().filter_map(generic_name));
    let variant = quote!(#name::kernel::<#(#generics),*>);
    let (candle, python) = (candle(kernel, &variant, library), python(kernel, &variant, library));
    quote! {
        #library::launcher::with_candle! { #candle }
        #library::launcher::with_python! { #python }
    }
}

fn has_role(parameter: &Parameter, roles: &[&str]) -> bool {
    matches!(parameter.kind, Kind::Tensor { role, .. } if roles.iter().any(|name| role == name))
}

fn candle(kernel: &Kernel, variant: &TokenStream, library: &Library) -> TokenStream {
    let Kernel { function: ItemFn { vis, .. }, generics, parameters, axes, .. } = kernel;
    let (where_clause, tensor, outputs) =
        (&generics.where_clause, quote!(#library::candle::Tensor), private("outputs"));
    let (mut inputs, mut selectors, mut operands) = (Vec::new(), Vec::new(), Vec::new());
    let (mut types, mut results) = (Vec::new(), Vec::new());
    for parameter @ Parameter { name, is_optional, .. } in parameters {
        if has_role(parameter, &["Out"]) {
            inputs.extend(is_optional.then(|| quote!(#name: bool)));
            selectors.extend(is_optional.then(|| name.to_token_stream()));
            types.push(optional(parameter, tensor.clone()));
            results.push(if *is_optional {
                quote!(#name.then(|| #outputs.remove(0)))
            } else {
                quote!(#outputs.remove(0))
            });
            continue;
        }
        selectors.extend(parameter.selects_variant().then(|| selector(parameter)));
        if has_role(parameter, &["In", "InOut"]) {
            let ty = optional(parameter, quote!(&#tensor));
            inputs.push(quote!(#name: #ty));
            operands.push(quote!(::core::option::Option::from(#name).map(#library::candle::Operand::Tensor)));
        } else {
            inputs.push(launcher_input(parameter, library));
            operands.extend(argument(parameter, library).map(|own| quote!(#own.map(#library::candle::Operand::Own))));
        }
    }
    let is_read = |axis: &Ident| parameters.iter().any(|given| given.has_axis(axis) && !has_role(given, &["Out"]));
    let open_axes: Vec<&Ident> = axes.iter().copied().filter(|axis| !is_read(axis)).collect();
    let names: Vec<_> = open_axes.iter().map(|axis| text(axis)).collect();
    let extents: Vec<_> = names.iter().map(|name| private(&format!("extent_of_{name}"))).collect();
    quote! {
        /// Calls the kernel on candle's tensors, and returns its outputs. An optional output is asked for by a `bool`,
        /// and the extents of any axes that only outputs have come last.
        #[allow(non_snake_case, unused_mut, unused_parens, unused_variables, clippy::double_parens)]
        #vis fn candle #generics(#(#inputs,)* #(#extents: usize),*) -> #library::Result<(#(#types),*)> #where_clause {
            let mut #outputs =
                #library::candle::call(#variant(#(#selectors),*)?, &mut [#(#operands),*], &[#((#names, #extents)),*])?;
            ::core::result::Result::Ok((#(#results),*))
        }
    }
}

fn python(kernel: &Kernel, variant: &TokenStream, library: &Library) -> TokenStream {
    let Kernel { function: ItemFn { attrs, vis, sig, .. }, generics, parameters, .. } = kernel;
    let (where_clause, name, bits) = (&generics.where_clause, text(&sig.ident), private("bits"));
    let docs = attrs.iter().filter_map(|attribute| attribute.meta.require_name_value().ok());
    let docs = docs.filter(|pair| pair.path.is_ident("doc")).map(|pair| &pair.value);
    let declared = parameters.iter().map(|parameter| {
        let (name, selects) = (text(&parameter.name), parameter.selects_variant());
        quote!((#name, #selects))
    });
    let count = parameters.iter().filter(|parameter| parameter.selects_variant()).count();
    let selectors = (0..count).map(|bit| quote!(#bits & (1 << #bit) != 0));
    quote! {
        /// The kernel as `python::export` takes it.
        #[allow(unused_variables)]
        #vis fn python #generics() -> #library::python::Export #where_clause {
            #library::python::Export::new(#name, &[#(#docs),*], &[#(#declared),*], |#bits| #variant(#(#selectors),*))
        }
    }
}
