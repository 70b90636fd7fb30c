//! How a command ends.

use std::fmt::Display;

use tenure_controller::api::Problem;
use tenure_core::mistake::Mistake;
use tenure_core::view::RunStatus;

pub type Result<T, E = Failure> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exit {
    Succeeded = 0,
    /// The run ended another way, or the request was refused.
    Failed = 1,
    BadInput = 2,
    NeedsAPerson = 3,
}

#[derive(Debug)]
pub struct Failure {
    pub exit: Exit,
    pub cause: String,
    pub fix: String,
}

impl Failure {
    pub fn new(cause: impl Display, fix: impl Into<String>) -> Self {
        Self { exit: Exit::Failed, cause: cause.to_string(), fix: fix.into() }
    }

    pub fn bad_input(cause: impl Display, fix: impl Into<String>) -> Self {
        Self { exit: Exit::BadInput, ..Self::new(cause, fix) }
    }
}

impl From<Mistake> for Failure {
    fn from(mistake: Mistake) -> Self {
        Self::bad_input(&mistake, &mistake.fix)
    }
}

impl From<&clap::Error> for Failure {
    fn from(error: &clap::Error) -> Self {
        let text = error.to_string();
        let words =
            text.split("\n\n").next().unwrap_or_default().trim_start_matches("error:").split_whitespace();
        Self::bad_input(Vec::from_iter(words).join(" "), "see the command's --help")
    }
}

impl From<Problem> for Failure {
    fn from(Problem { status, detail, fix, file, line, .. }: Problem) -> Self {
        let exit = if matches!(status, 400 | 413 | 422) { Exit::BadInput } else { Exit::Failed };
        Self { exit, ..Mistake { file, line, cause: detail, fix }.into() }
    }
}

impl From<RunStatus> for Exit {
    fn from(status: RunStatus) -> Self {
        match status {
            RunStatus::Succeeded => Self::Succeeded,
            status if status.needs_a_person() => Self::NeedsAPerson,
            _ => Self::Failed,
        }
    }
}
