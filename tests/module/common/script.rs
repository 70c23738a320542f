//! Commands with their expected replies, read from a file of the project.

use std::fs;
use std::path::{Path, PathBuf};

use redis_rl_test_support::{Client, reply_matches, workspace_root};

pub struct Step {
    /// `file:line`
    pub place: String,
    pub command: String,
    pub expected: String,
}

impl Step {
    pub fn new(path: &Path, index: usize, command: &str, expected: &str) -> Self {
        let path = path.strip_prefix(workspace_root()).unwrap_or(path);
        Self {
            place: format!("{}:{}", path.display(), index + 1),
            command: command.trim().to_owned(),
            expected: expected.trim().to_owned(),
        }
    }

    /// Runs the command, and describes its reply if that is wrong.
    pub fn mismatch(&self, client: &mut Client) -> Option<String> {
        let Self {
            place,
            command,
            expected,
        } = self;
        let reply = client.run(command);
        (!reply_matches(&reply, expected))
            .then(|| format!("{place}: {command}\n  expected: {expected}\n       got: {reply}"))
    }
}

/// The files with this extension in a directory of the project, sorted.
pub fn files(dir: impl AsRef<Path>, extension: &str) -> Vec<PathBuf> {
    let mut paths: Vec<_> = (fs::read_dir(workspace_root().join(dir)).unwrap())
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|found| found == extension))
        .collect();
    paths.sort();
    paths
}

/// The `command => reply` lines of a case file.
pub fn read_cases(path: &Path) -> Vec<Step> {
    let text = fs::read_to_string(path).unwrap();
    (text.lines().enumerate())
        .filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
        .map(|(index, line)| {
            let (command, expected) = line.split_once("=>").expect("command => reply");
            Step::new(path, index, command, expected)
        })
        .collect()
}

/// The `redis` blocks of a Markdown page: `> command`, then the reply unless that is empty.
pub fn read_page(path: &Path) -> Vec<Step> {
    let mut steps: Vec<Step> = Vec::new();
    let mut in_block = false;
    for (index, line) in fs::read_to_string(path)
        .unwrap()
        .lines()
        .map(str::trim)
        .enumerate()
    {
        if line.starts_with("```") {
            in_block = line == "```redis";
        } else if !in_block || line.is_empty() || line.starts_with('#') {
            continue;
        } else if let Some(command) = line.strip_prefix("> ") {
            steps.push(Step::new(path, index, command, ""));
        } else {
            match steps.last_mut() {
                Some(step) if step.expected.is_empty() => step.expected = line.to_owned(),
                _ => panic!(
                    "{}:{}: a reply without a command",
                    path.display(),
                    index + 1
                ),
            }
        }
    }
    steps
}

/// Fails with every mismatch at once, so that one run shows them all.
#[track_caller]
pub fn assert_none(mismatches: &[String]) {
    assert!(
        mismatches.is_empty(),
        "{} wrong:\n{}",
        mismatches.len(),
        mismatches.join("\n")
    );
}
