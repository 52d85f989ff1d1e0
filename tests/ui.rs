//! Mistakes that must fail `cargo check`, each with one error on the offending tokens.
//!
//! `TRYBUILD=overwrite cargo test --test ui` rewrites the expected messages.

use std::fs;

#[test]
fn each_mistake_has_its_message() {
    trybuild::TestCases::new().compile_fail("tests/ui/*/*.rs");
}

#[test]
fn each_mistake_is_one_error() {
    let files = |folder| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let messages =
        files("tests/ui".into()).flat_map(files).filter(|file| file.extension().is_some_and(|e| e == "stderr"));
    let errors = |file: &_| fs::read_to_string(file).unwrap().lines().filter(|line| line.starts_with("error")).count();
    let (single, others): (Vec<_>, Vec<_>) = messages.partition(|file| errors(file) == 1);
    assert!(!single.is_empty() && others.is_empty(), "these do not hold exactly one error: {others:#?}");
}
