//! The procedures of docs/operations.md, so that tests run the very text that readers copy.

use std::process::Command;

const PAGE: &str = include_str!("../../docs/operations.md");

/// The first block of code in `language` after `heading`.
pub fn block(heading: &str, language: &str) -> &'static str {
    let after = |text: &'static str, mark: String| match text.split_once(&mark) {
        Some((_, rest)) => rest,
        None => panic!("the manual has no {mark}"),
    };
    let section = after(PAGE, format!("# {heading}\n"));
    let code = after(section, format!("```{language}\n"));
    code.split_once("\n```").expect("a closed block").0
}

/// Runs the shell commands after `heading`, with these variables set.
#[track_caller]
pub fn run(heading: &str, variables: impl IntoIterator<Item = (&'static str, String)>) {
    let mut shell = Command::new("sh");
    shell.args(["-euc", block(heading, "sh")]).envs(variables);
    let output = shell.output().expect("a shell");
    assert!(output.status.success(), "{output:?}");
}
