//! Tile code. It stays as it is, but for its `elementwise` closures, its chains and its `#[pipeline]` attributes.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::punctuated::Punctuated;
use syn::visit_mut::{self, VisitMut};
use syn::{Attribute, Block, Expr, ExprMethodCall, Item, Macro, Stmt, Token};

use crate::syntax::{Context, Errors, mentions, private};
use crate::{chain, pipeline, scalar};

pub fn rewrite(body: &mut Block, context: &Context, errors: &mut Errors) {
    Rewriter { context, errors, pipelines: Vec::new() }.visit_block_mut(body);
}

struct Rewriter<'a> {
    context: &'a Context,
    errors: &'a mut Errors,
    /// The `#[pipeline]` attributes of the statement being visited.
    pipelines: Vec<Attribute>,
}

impl VisitMut for Rewriter<'_> {
    fn visit_block_mut(&mut self, block: &mut Block) {
        let enclosing = std::mem::take(&mut self.pipelines);
        for mut statement in std::mem::take(&mut block.stmts) {
            self.visit_stmt_mut(&mut statement);
            if self.pipelines.is_empty() {
                block.stmts.push(statement);
                continue;
            }
            let pipelines = pipeline::expand(&std::mem::take(&mut self.pipelines), self.context, self.errors);
            let (library, guard) = (&self.context.library, private("statement"));
            let begin = quote!(let #guard = #library::lang::Statement::begin(&[#(#pipelines),*]););
            block.stmts.push(verbatim(match statement {
                Stmt::Local(_) => quote!(#begin #statement ::core::mem::drop(#guard);),
                _ => quote!({ #begin #statement }),
            }));
        }
        self.pipelines = enclosing;
    }

    fn visit_attributes_mut(&mut self, attributes: &mut Vec<Attribute>) {
        let is_pipeline =
            |attribute: &mut Attribute| attribute.path().segments.last().is_some_and(|last| last.ident == "pipeline");
        self.pipelines.extend(attributes.extract_if(.., is_pipeline));
    }

    fn visit_expr_method_call_mut(&mut self, call: &mut ExprMethodCall) {
        match call.args.first_mut() {
            Some(code) if call.method == "elementwise" => {
                *code = Expr::Verbatim(scalar::stage_callable(code, self.context, self.errors));
                self.visit_attributes_mut(&mut call.attrs);
                self.visit_expr_mut(&mut call.receiver);
            }
            _ => visit_mut::visit_expr_method_call_mut(self, call),
        }
        if let Some(Expr::Macro(nodes)) = call.args.first_mut().filter(|_| call.method == "then") {
            chain::mark_applied(&mut nodes.mac);
        }
    }

    /// Reaches the closures in `epilogue_chain!`, `vec!` and other macros that take a list of expressions.
    fn visit_macro_mut(&mut self, call: &mut Macro) {
        if mentions(&call.tokens, &|ident| ident == "elementwise")
            && let Ok(mut arguments) = call.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated)
        {
            arguments.iter_mut().for_each(|argument| self.visit_expr_mut(argument));
            call.tokens = arguments.into_token_stream();
        }
    }

    /// An inner function needs an attribute of its own, and must not be staged twice.
    fn visit_item_mut(&mut self, _: &mut Item) {}
}

fn verbatim(tokens: TokenStream) -> Stmt {
    Stmt::Expr(Expr::Verbatim(tokens), None)
}
