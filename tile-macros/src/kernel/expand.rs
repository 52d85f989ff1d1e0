//! A kernel's launcher, its twin and its prepared form. They are thin, since every kernel pays to compile them.

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Attribute, Block, ItemFn};

use super::adapters;
use super::parameter::{Kind, Parameter};
use super::parse::Kernel;
use crate::syntax::{Library, generic_name, private};

/// `body` is absent where the signature has mistakes.
pub fn kernel(kernel: &Kernel, body: Option<&Block>, library: &Library) -> TokenStream {
    let Kernel { function: ItemFn { attrs, vis, sig, .. }, generics, parameters, prepared, .. } = kernel;
    let (name, where_clause) = (&sig.ident, &generics.where_clause);
    let generic_names: Vec<_> = generics.params.iter().filter_map(generic_name).collect();
    let type_names = generics.type_params().map(|parameter| &parameter.ident);
    let [device, target, extents, problem, ranges] = ["device", "target", "extents", "problem", "ranges"].map(private);

    let inputs: Vec<_> = parameters.iter().map(|parameter| launcher_input(parameter, library)).collect();
    let arguments = parameters.iter().filter_map(|parameter| argument(parameter, library));
    let arguments = quote!([#(#arguments),*]);
    let selectors: Vec<_> = parameters.iter().filter(|parameter| parameter.selects_variant()).collect();
    let selector_names: Vec<_> = selectors.iter().map(|parameter| &parameter.name).collect();
    let variant = |selectors: Vec<TokenStream>| quote!(#name::kernel::<#(#generic_names),*>(#(#selectors),*)?);
    let chosen = variant(selectors.iter().map(|parameter| selector(parameter)).collect());
    let fullest = variant(vec![quote!(true); selectors.len()]);
    let named = variant(selector_names.iter().map(ToTokens::to_token_stream).collect());
    let recording = recording(kernel, body, library);
    let adapters = adapters::methods(kernel, library);
    let bits = (0_u32..).zip(&selector_names).map(|(bit, name)| quote!((#name as u64) << #bit));

    let launcher_attributes = attrs.iter().filter(|attribute| !attribute.path().is_ident("expect"));
    let twin_doc = format!("Other ways to use the kernel [`{}()`].", name.unraw());
    let prepared_doc = format!("The kernel [`{}()`], planned and compiled for one set of layouts.", name.unraw());
    let allow = quote!(#[allow(dead_code, clippy::too_many_arguments, clippy::type_complexity, clippy::multiple_bound_locations)]);
    quote! {
        #(#launcher_attributes)*
        #allow
        #vis fn #name #generics(#device: &#library::Device, #(#inputs),*) -> #library::Result<()> #where_clause {
            #library::launcher::launch(#chosen, #device, #arguments)
        }

        #[doc = #twin_doc]
        #[allow(dead_code, non_camel_case_types)]
        #vis enum #name {}

        #allow
        impl #name {
            /// The untyped kernel of one variant, given each `bool` and whether each `Option` is present.
            #vis fn kernel #generics(#(#selector_names: bool),*) -> #library::Result<&'static #library::Kernel>
            #where_clause
            {
                static VARIANTS: #library::launcher::Variants = #library::launcher::Variants::new();
                VARIANTS.get(0 #(| #bits)*, move || { #recording })
            }

            /// The plan for dense, aligned tensors, with every `bool` true and every `Option` present. It needs no
            /// device.
            #vis fn plan #generics(#target: #library::Target, #extents: &[(&str, usize)])
                -> #library::Result<#library::plan::Plan> #where_clause
            {
                #fullest.plan(#target, #extents)
            }

            /// The plan of that same variant, for any layouts and limits.
            #vis fn plan_with #generics(#problem: &#library::plan::Problem)
                -> #library::Result<#library::plan::Plan> #where_clause
            {
                #fullest.plan_with(#problem)
            }

            /// Compiles now all that calls within `ranges` need, for the variant that is given by each `bool` and by
            /// whether each `Option` is present.
            #vis fn warm #generics(#device: &#library::Device, #(#selector_names: bool,)* #ranges: &#library::Ranges)
                -> #library::Result<()> #where_clause
            {
                #named.warm(#device, #ranges)
            }

            /// Does now all the planning, compiling and allocating that a launch with such arguments needs.
            #vis fn prepare #generics(#device: &#library::Device, #(#inputs),*)
                -> #library::Result<#prepared<#(#generic_names),*>> #where_clause
            {
                ::core::result::Result::Ok(#prepared(#library::launcher::prepare(#chosen, #device, #arguments)?, ::core::marker::PhantomData))
            }

            #adapters
        }

        #[doc = #prepared_doc]
        #allow
        #vis struct #prepared #generics(#library::Prepared, ::core::marker::PhantomData<fn(#(&#type_names),*)>)
        #where_clause;

        #allow
        impl #generics #prepared<#(#generic_names),*> #where_clause {
            /// Queues the kernel without compiling, allocating or synchronising. Tensors must have the layouts, and
            /// `bool`s and `Option`s must select the variant, that it was prepared with.
            #vis fn launch(&mut self, #(#inputs),*) -> #library::Result<()> {
                #library::launcher::launch_prepared(#chosen, &mut self.0, #arguments)
            }

            /// The same launch without its types, which knows its kernel, device and workspace.
            #vis fn untyped(&self) -> &#library::Prepared {
                &self.0
            }
        }
    }
}

/// Declares the variant's parameters, and runs the body on them.
fn recording(kernel: &Kernel, body: Option<&Block>, library: &Library) -> TokenStream {
    let Kernel { function: ItemFn { attrs, sig, .. }, axes, parameters, .. } = kernel;
    let Some(body) = body else { return quote!(::core::unreachable!()) };
    let (generics, where_clause) = (&sig.generics, &sig.generics.where_clause);
    let lints = attrs.iter().filter(|attribute| is_lint(attribute));
    let inputs = parameters.iter().map(|parameter| body_input(parameter, library));
    let values = parameters.iter().map(|parameter| declaration(parameter, library));
    let instances =
        generics.params.iter().filter_map(generic_name).map(|name| match axes.iter().position(|&axis| axis == name) {
            Some(position) => quote!(#library::lang::Named<#position>),
            None => name.to_token_stream(),
        });
    let (name, axes) = (text(&sig.ident), axes.iter().map(|axis| text(axis)));
    let math = match &kernel.math {
        Some(precision) => quote!(::core::option::Option::Some(#library::scalar::Precision::#precision)),
        None => quote!(::core::option::Option::None),
    };
    // With the user's own spans, rustc's suggestions for the signature land in the right place.
    let (keyword, code) = (sig.fn_token, Ident::new("__tile_code", sig.ident.span()));
    let inputs = quote_spanned!(sig.paren_token.span=> (#(#inputs),*));
    quote! {
        #(#lints)*
        #[allow(clippy::too_many_arguments, clippy::type_complexity)]
        #keyword #code #generics #inputs #where_clause #body

        #library::lang::record(#name, &[#(#axes),*], #math, &|| #code::<#(#instances),*>(#(#values),*))
    }
}

fn is_lint(attribute: &Attribute) -> bool {
    ["allow", "expect", "warn", "deny", "forbid"].iter().any(|level| attribute.path().is_ident(level))
}

pub fn text(name: &Ident) -> String {
    name.unraw().to_string()
}

pub fn optional(parameter: &Parameter, ty: TokenStream) -> TokenStream {
    if parameter.is_optional { quote!(::core::option::Option<#ty>) } else { ty }
}

/// The parameter as the body sees it.
fn body_input(parameter: &Parameter, library: &Library) -> TokenStream {
    let Kind::Number(ty) = parameter.kind else { return parameter.declaration.to_token_stream() };
    let syn::PatType { attrs, pat, .. } = parameter.declaration;
    let library = library.at(ty.span());
    let ty = optional(parameter, quote_spanned!(ty.span()=> #library::lang::Uniform<#ty>));
    quote!(#(#attrs)* #pat: #ty)
}

/// The value that the body is given.
fn declaration(parameter: &Parameter, library: &Library) -> TokenStream {
    let (name, text) = (&parameter.name, text(&parameter.name));
    let (holder, span) = match parameter.kind {
        Kind::Tensor { role, element, .. } => (role.to_string(), element.span()),
        Kind::Number(ty) => ("Uniform".into(), ty.span()),
        Kind::Flag | Kind::Invalid => return name.to_token_stream(),
    };
    // This is what fails if the type is no element type.
    let (library, holder) = (library.at(span), Ident::new(&holder, span));
    let declare = quote_spanned!(span=> #library::lang::#holder::declare(#text));
    if parameter.is_optional { quote!(#name.then(|| #declare)) } else { declare }
}

/// The parameter as callers see it.
pub fn launcher_input(parameter: &Parameter, library: &Library) -> TokenStream {
    let ty = match parameter.kind {
        Kind::Tensor { role, element, .. } if role == "In" => {
            optional(parameter, quote!(&#library::TensorSlice<#element>))
        }
        Kind::Tensor { role, element, .. } if role == "Sparse" => {
            optional(parameter, quote!(&#library::SparseTensor<#element>))
        }
        Kind::Tensor { element, .. } => optional(parameter, quote!(&mut #library::TensorSlice<#element>)),
        Kind::Number(ty) => optional(parameter, ty.to_token_stream()),
        Kind::Flag => quote!(bool),
        Kind::Invalid => optional(parameter, quote!(impl ::core::marker::Sized)),
    };
    let name = &parameter.name;
    quote!(#name: #ty)
}

/// The `Option<Argument>` that a launch passes on, if the parameter can be one.
pub fn argument(parameter: &Parameter, library: &Library) -> Option<TokenStream> {
    let constructor = match parameter.kind {
        Kind::Tensor { role, .. } if role == "In" => quote!(#library::Argument::input),
        Kind::Tensor { role, .. } if role == "Sparse" => quote!(#library::Argument::sparse),
        Kind::Tensor { .. } => quote!(#library::Argument::output),
        Kind::Number(_) => quote!(#library::Argument::number),
        Kind::Flag => return None,
        Kind::Invalid => quote!((|_| ::core::unreachable!())),
    };
    let name = &parameter.name;
    Some(if parameter.is_optional {
        quote!(#name.map(#constructor))
    } else {
        quote!(::core::option::Option::Some(#constructor(#name)))
    })
}

pub fn selector(Parameter { name, is_optional, .. }: &Parameter) -> TokenStream {
    if *is_optional { quote!(#name.is_some()) } else { name.to_token_stream() }
}
