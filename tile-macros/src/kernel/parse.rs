//! A kernel's options and signature.

use proc_macro2::{Ident, TokenStream};
use syn::parse::Parser;
use syn::{GenericParam, Generics, ItemFn, ReturnType, Type, TypeParam, TypeParamBound, WherePredicate, parse_quote};

use super::parameter::{Kind, Parameter};
use crate::syntax::{Errors, camel_case, mentions, plain_parameters};

/// A variant is found by one bit for each `bool` and `Option`.
const MAX_SELECTORS: usize = u64::BITS as usize;

pub struct Kernel<'a> {
    pub function: &'a ItemFn,
    /// The variant of `Precision` that `math` asks for.
    pub math: Option<Ident>,
    pub axes: Vec<&'a Ident>,
    /// The generics that callers see: all but the axes.
    pub generics: Generics,
    pub parameters: Vec<Parameter<'a>>,
    /// The type of its prepared launches.
    pub prepared: Ident,
}

impl<'a> Kernel<'a> {
    pub fn parse(options: TokenStream, function: &'a ItemFn, errors: &mut Errors) -> Self {
        let signature = &function.sig;
        let math = errors.keep(math(options)).flatten();
        if let Some(keyword) = signature.constness {
            errors.add(keyword, "a kernel cannot be `const`");
        }
        if let ReturnType::Type(..) = signature.output {
            errors.add(&signature.output, "a kernel returns nothing; store its result in an `Out` parameter");
        }

        let declarations = plain_parameters(signature, "a kernel", errors).into_iter().enumerate();
        let parameters: Vec<_> =
            declarations.map(|(position, declaration)| Parameter::parse(position, declaration, errors)).collect();
        if let Some(extra) = parameters.iter().filter(|parameter| parameter.selects_variant()).nth(MAX_SELECTORS) {
            errors.add(&extra.name, format!("a kernel can have at most {MAX_SELECTORS} `bool`s and `Option`s"));
        }

        let axes = axes(&signature.generics, &parameters, errors);
        let generics = without_axes(&signature.generics, &axes, errors);
        let prepared = camel_case("Prepared", &signature.ident, "");
        let prepared = errors.keep(prepared).unwrap_or_else(|| parse_quote!(PreparedKernel));
        Self { function, math, axes, generics, parameters, prepared }
    }
}

fn math(options: TokenStream) -> syn::Result<Option<Ident>> {
    let mut math = None;
    let parser = syn::meta::parser(|option| {
        let usage = "the options of `#[tile_kernel]` are `math = exact` and `math = fast`";
        if !option.path.is_ident("math") || math.is_some() {
            return Err(option.error(usage));
        }
        let value: proc_macro2::TokenTree = option.value()?.parse()?;
        math = Some(match value.to_string().as_str() {
            "exact" => Ident::new("Exact", value.span()),
            "fast" => Ident::new("Fast", value.span()),
            _ => return Err(syn::Error::new(value.span(), usage)),
        });
        Ok(())
    });
    parser.parse2(options)?;
    Ok(math)
}

/// The type parameters that are bounded by `Dim`, and those that are reported because they should be.
fn axes<'a>(generics: &'a Generics, parameters: &[Parameter], errors: &mut Errors) -> Vec<&'a Ident> {
    let is_in_a_shape = |name: &Ident| parameters.iter().any(|parameter| parameter.has_axis(name));
    let has_invalid_parameter = parameters.iter().any(|parameter| matches!(parameter.kind, Kind::Invalid));
    let mut axes = Vec::new();
    for parameter in generics.type_params() {
        let name = &parameter.ident;
        if bounds(parameter, generics).next().is_none()
            && parameters.iter().any(|parameter| parameter.has_element(name))
        {
            errors.add(name, format!("an element type is declared as `{name}: Element` or `{name}: Float`"));
        }
        match (bounds(parameter, generics).any(is_dim), is_in_a_shape(name)) {
            (true, true) => {}
            (true, false) if has_invalid_parameter => {}
            (true, false) => errors.add(name, format!("no tensor has the axis `{name}`, so nothing gives its extent")),
            (false, true) => errors.add(parameter, format!("an axis of a kernel is declared as `{name}: Dim`")),
            (false, false) => continue,
        }
        axes.push(name);
    }
    axes
}

fn is_dim(bound: &TypeParamBound) -> bool {
    matches!(bound, TypeParamBound::Trait(bound) if bound.path.segments.last().is_some_and(|last| last.ident == "Dim"))
}

/// A parameter's bounds, in its declaration and in the `where` clause.
fn bounds<'a>(parameter: &'a TypeParam, generics: &'a Generics) -> impl Iterator<Item = &'a TypeParamBound> {
    let is_parameter = move |ty: &Type| matches!(ty, Type::Path(path) if path.path.is_ident(&parameter.ident));
    let predicates = generics.where_clause.iter().flat_map(|clause| &clause.predicates);
    let later_bounds = predicates.filter_map(move |predicate| match predicate {
        WherePredicate::Type(predicate) if is_parameter(&predicate.bounded_ty) => Some(&predicate.bounds),
        _ => None,
    });
    later_bounds.chain([&parameter.bounds]).flatten()
}

fn without_axes(generics: &Generics, axes: &[&Ident], errors: &mut Errors) -> Generics {
    let is_axis = |name: &Ident| axes.contains(&name);
    let mut kept = Generics::default();
    for parameter in &generics.params {
        match parameter {
            GenericParam::Lifetime(lifetime) => errors.add(lifetime, "a kernel has no lifetime parameters"),
            GenericParam::Type(TypeParam { ident, .. }) if is_axis(ident) => {}
            GenericParam::Type(parameter) => {
                let mut parameter = parameter.clone();
                parameter.bounds = parameter.bounds.into_iter().filter(|bound| !mentions(bound, &is_axis)).collect();
                // Variants are told apart by `TypeId`.
                parameter.bounds.push(parse_quote!('static));
                kept.params.push(parameter.into());
            }
            GenericParam::Const(_) => kept.params.push(parameter.clone()),
        }
    }
    let predicates = generics.where_clause.iter().flat_map(|clause| &clause.predicates);
    kept.make_where_clause().predicates.extend(predicates.filter(|bound| !mentions(bound, &is_axis)).cloned());
    kept
}
