//! Reading `holdfast status`, and judging what it says and suggests.

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::Value;
use testkit::Output;

use crate::world::World;

/// One run of `holdfast status`, with its default flags.
#[derive(Debug, Deserialize)]
pub struct Diagnosis {
    #[serde(skip)]
    pub exit_code: i32,
    #[serde(rename = "diagnosis")]
    pub findings: Vec<Finding>,
}

#[derive(Debug, Clone, Deserialize)]
pub struct Finding {
    severity: String,
    part: String,
    summary: String,
    command: Option<String>,
}

/// What the finding of a fault must look like.
#[derive(Debug, Clone, Copy)]
pub struct Cause {
    /// How its part begins.
    pub part: &'static str,
    /// Its summary has one phrase of each list, in any case.
    pub words: &'static [&'static [&'static str]],
    /// Only what an operator chose, or what is a problem after a minute, may be a mere note.
    pub may_be_a_note: bool,
}

impl Cause {
    pub const fn new(part: &'static str, words: &'static [&'static [&'static str]]) -> Self {
        Self {
            part,
            words,
            may_be_a_note: false,
        }
    }
}

impl Diagnosis {
    pub async fn take(world: &World) -> Result<Self> {
        let status = world.command("holdfast").args(["status", "--json"]);
        let output = status.run().await;
        let diagnosis: Self = serde_json::from_str(&output.stdout)
            .with_context(|| format!("status gave {output:?}"))?;
        Ok(Self {
            exit_code: output.code,
            ..diagnosis
        })
    }

    /// The findings that name `cause`. None does unless the exit code agrees.
    pub fn naming(&self, cause: Cause) -> Vec<Finding> {
        let names_it = |finding: &&Finding| {
            let summary = finding.summary.to_lowercase();
            let has_one_of = |phrases: &&[&str]| phrases.iter().any(|it| summary.contains(it));
            let is_loud = finding.severity == "problem" && self.exit_code == 1;
            finding.part.starts_with(cause.part)
                && cause.words.iter().all(has_one_of)
                && (is_loud || cause.may_be_a_note)
        };
        self.findings.iter().filter(names_it).cloned().collect()
    }

    /// No drill ends a daemon, so during one this is a wrong cause.
    pub fn blames_a_missing_daemon(&self) -> bool {
        let is_missing =
            |summary: &str| summary.starts_with("No ") && summary.contains(" is running");
        self.findings.iter().any(|it| is_missing(&it.summary))
    }
}

impl Finding {
    /// Runs the command that it suggests, if any, as an operator would paste it.
    pub async fn follow(&self, world: &World) -> Result<()> {
        let Some(line) = &self.command else {
            return Ok(());
        };
        let mut words = shlex::split(line).with_context(|| format!("`{line}` is no command"))?;
        if lists_dead_letters(line) {
            words.push("--json".to_owned());
        }
        let output = world.command(&words[0]).args(&words[1..]).run().await;
        judge(line, &output).with_context(|| format!("`{line}`, suggested for {:?}", self.summary))
    }
}

fn lists_dead_letters(line: &str) -> bool {
    line.starts_with("holdfast dlq list ") || line.starts_with("holdfast dlq show ")
}

/// A command that is to show the trouble must find some. Any other must succeed.
fn judge(line: &str, output: &Output) -> Result<()> {
    let looks_for_trouble = line == "holdfast track --check" || line == "holdfast status";
    match output.code {
        0 if line == "holdfast track --check" => bail!("it finds nothing wrong"),
        1 if looks_for_trouble && output.stderr.is_empty() => return Ok(()),
        0 => {}
        code => bail!("it exits {code}: {}", output.stderr),
    }
    if lists_dead_letters(line) {
        let letters: Vec<Value> = serde_json::from_str(&output.stdout)?;
        ensure!(!letters.is_empty(), "it lists no dead letter");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_problem_of_the_right_part_with_the_right_words_names_a_cause() {
        let cause = Cause::new("search", &[&["atlas"], &["block", "read-only"]]);
        let cases = [
            (1, "problem", "search", "Atlas waits: blocked", true),
            (0, "problem", "search", "Atlas waits: blocked", false),
            (1, "note", "search", "Atlas waits: blocked", false),
            (1, "problem", "chronicle", "Atlas waits: blocked", false),
            (1, "problem", "search", "Memo waits: blocked", false),
            (1, "problem", "search", "Atlas waits: start a worker", false),
        ];
        for case @ (exit_code, severity, part, summary, expected) in cases {
            let finding = Finding {
                severity: severity.to_owned(),
                part: part.to_owned(),
                summary: summary.to_owned(),
                command: None,
            };
            let diagnosis = Diagnosis {
                exit_code,
                findings: vec![finding],
            };
            assert_eq!(diagnosis.naming(cause).len() == 1, expected, "{case:?}");
        }
    }

    #[test]
    fn a_suggestion_that_fails_or_shows_nothing_is_objected_to() {
        let cases = [
            ("holdfast dlq list scheduler", 0, "[{}]", true),
            ("holdfast dlq list scheduler", 0, "[]", false),
            ("holdfast track --check", 1, "a trigger is missing", true),
            ("holdfast track --check", 0, "No drift.", false),
            ("holdfast resume search", 0, "", true),
            ("holdfast resume search", 2, "", false),
        ];
        for case @ (line, code, stdout, expected) in cases {
            let output = Output {
                code,
                stdout: stdout.to_owned(),
                stderr: String::new(),
            };
            assert_eq!(judge(line, &output).is_ok(), expected, "{case:?}");
        }
    }
}
