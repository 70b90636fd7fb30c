//! Tries a model out, as an agent would call it.

use std::time::Duration;

use tenure_core::conversation::{Briefing, FailureKind, ModelFailure};
use tenure_core::ids::{Name, SessionId};
use tenure_core::mistake::Mistake;
use tenure_core::secrets::Secrets;

use super::models::{ModelBook, ModelEntry, SharedModels};

const PATIENCE: Duration = Duration::from_secs(60);

/// Makes one short call. Gives what that showed, in words.
pub async fn try_model(entry: ModelEntry, secrets: &Secrets) -> Result<String, Mistake> {
    let (project, name) = entry.owner().unwrap_or(("default", &entry.name));
    let (project, name) =
        (project.parse::<Name>().map_err(|cause| Mistake::from_message(&cause))?, name.to_owned());
    let table = if entry.owner().is_some() { entry.name.clone() } else { format!("models.{name}") };
    let mistake = |cause: String, fix: &str| {
        Mistake::new(secrets.redactor.redacted(cause), format!("{fix} under [{table}]"))
    };
    let book = ModelBook::new(vec![entry], SharedModels::new());
    if let Some(lack) = book.lacks(&project, &name, secrets) {
        return Err(Mistake::from_message(&lack));
    }
    let chosen = book.choose(&project, &name).expect("the book lacks nothing for it");
    if chosen.model.program().is_some() {
        return Ok("an outside agent with all its secrets, which was not started".into());
    }
    let replies = format!("{} replies", chosen.facts.identity);
    let briefing = Briefing { system: "This is a test of the connection.".into(), tools: Vec::new() };
    let session = chosen.model.aside(SessionId::from_u128(0), &briefing, "Reply with OK.".into());
    let Ok(answer) =
        tokio::time::timeout(PATIENCE, session.ask_with(chosen.credentials(secrets), None)).await
    else {
        return Err(mistake("it gave no reply in a minute".into(), "check the server at `base_url`"));
    };
    let Err(ModelFailure { kind, detail }) = answer else { return Ok(replies) };
    let fix = match kind {
        // It is there, and an agent gets past these.
        FailureKind::Truncated { .. } | FailureKind::Declined(_) => return Ok(replies),
        FailureKind::Unauthorized => "check the account and its `api_key`",
        FailureKind::RateLimited { .. } => "try again later, or lower `max_concurrent`",
        FailureKind::Unavailable { .. } | FailureKind::Broken => "check the server at `base_url`",
        _ => "check `api`, `base_url` and `model`",
    };
    Err(mistake(detail, fix))
}
