//! Where everything lives in the broker.

use std::fmt::Display;

use tenure_core::ids::{Name, UnitId};

use crate::IncarnationId;

/// One JetStream stream each, though the logs can have more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Store {
    Logs,
    Journals,
    /// A key-value bucket: only each subject's last message is kept.
    Claims,
    Inboxes,
    Reports,
    Packs,
    Tokens,
}

impl Store {
    pub const ALL: [Self; 7] =
        [Self::Logs, Self::Journals, Self::Claims, Self::Inboxes, Self::Reports, Self::Packs, Self::Tokens];

    pub const fn stream(self) -> &'static str {
        match self {
            Self::Logs => "TENURE_LOGS",
            Self::Journals => "TENURE_JOURNALS",
            Self::Claims => "KV_TENURE_CLAIMS",
            Self::Inboxes => "TENURE_INBOXES",
            Self::Reports => "TENURE_REPORTS",
            Self::Packs => "TENURE_PACKS",
            Self::Tokens => "TENURE_TOKENS",
        }
    }

    /// What all its subjects start with.
    pub fn prefix(self) -> &'static str {
        match self {
            Self::Logs => "tenure_sys.log.",
            Self::Journals => "tenure_sys.journal.",
            Self::Claims => "$KV.TENURE_CLAIMS.",
            Self::Inboxes => "tenure_sys.inbox.",
            Self::Reports => "tenure_sys.report.",
            Self::Packs => "tenure_sys.pack.",
            Self::Tokens => "tenure_sys.token.",
        }
    }

    pub fn subject(self, rest: impl Display) -> String {
        format!("{}{rest}", self.prefix())
    }
}

/// A unit's subjects among the inboxes. Each but the last wakes it.
#[derive(Clone, Copy, PartialEq)]
pub enum Slot {
    /// The one letter that opens it, unless that came by hand.
    Launch,
    /// Letters, which its holder reads by position.
    Letter,
    /// Says nothing but "look at this unit".
    Nudge,
    /// The schedule of its next nudge.
    Timer,
}

impl Slot {
    pub const WAKING: [Self; 3] = [Self::Launch, Self::Letter, Self::Nudge];

    fn token(self) -> &'static str {
        match self {
            Self::Launch => "launch",
            Self::Letter => "letter",
            Self::Nudge => "nudge",
            Self::Timer => "timer",
        }
    }

    /// A filter for all that wakes a unit.
    pub fn any_of(unit: &UnitId) -> String {
        Self::Launch.of(unit).replacen(Self::Launch.token(), "*", 1)
    }

    pub fn of(self, unit: &UnitId) -> String {
        let wing = if unit.is_standing() && self != Self::Timer { STANDING } else { "" };
        Store::Inboxes.subject(format_args!("{wing}{}.{unit}", self.token()))
    }

    /// Of standing launches, only the timers can match.
    pub fn matching(self, units: impl Display) -> String {
        Store::Inboxes.subject(format_args!("{}.{units}", self.token()))
    }

    pub fn parse(subject: &str) -> Option<(Self, UnitId)> {
        let rest = subject.strip_prefix(Store::Inboxes.prefix())?;
        let (token, unit) = rest.strip_prefix(STANDING).unwrap_or(rest).split_once('.')?;
        Some((Self::WAKING.into_iter().find(|slot| slot.token() == token)?, unit.parse().ok()?))
    }
}

/// Controllers hold standing launches, so what wakes those lies apart from what engines pull.
const STANDING: &str = "standing.";

pub fn standing_wakes() -> String {
    Store::Inboxes.subject(format_args!("{STANDING}>"))
}

pub fn pack(project: &Name, name: &Name, revision: impl Display) -> String {
    Store::Packs.subject(format_args!("{project}.{name}.{revision}"))
}

/// A key that is no unit's. The bucket keeps only its last write.
pub fn health() -> String {
    Store::Claims.subject("health")
}

/// No name has a `/`, so this is no unit's claim.
pub fn snapshot(unit: &UnitId) -> String {
    Store::Claims.subject(format_args!("{SNAPSHOT}{unit}"))
}

/// A row of history whose reports have been purged.
pub fn carried(run: impl Display) -> String {
    Store::Claims.subject(format_args!("{CARRIED}{run}"))
}

const CARRIED: &str = "history/rows.";
const SNAPSHOT: &str = "snapshot/";

/// Which node sweeps for retention, and until when.
pub fn sweeping_turn() -> String {
    Store::Claims.subject("retention/turn")
}

/// The run or agent that a subject belongs to, and what stands before it. None for a standing launch's.
pub fn owner(store: Store, subject: &str) -> Option<(&str, UnitId)> {
    let rest = subject.strip_prefix(store.prefix())?;
    let unit = match store {
        Store::Inboxes => rest.strip_prefix(STANDING).unwrap_or(rest).split_once('.')?.1,
        _ => rest.strip_prefix(SNAPSHOT).or(rest.strip_prefix(CARRIED)).unwrap_or(rest),
    };
    let head = &subject[..subject.len() - unit.len()];
    unit.parse().ok().filter(|unit: &UnitId| !unit.is_standing()).map(|unit| (head, unit))
}

/// The filter for the same subject in every run of the project, and that for its like in just this run.
pub fn filters(store: Store, subject: &str) -> Option<(String, String)> {
    let (head, unit) = owner(store, subject)?;
    let root = format!("{head}{}", unit.root());
    let across = format!("{head}{}.*{}", unit.project, subject.strip_prefix(&root)?);
    Some((across, if unit.path.is_some() { root + ".>" } else { root }))
}

/// How far the readers of public events have come in the reports.
pub fn event_cursor(purpose: &str) -> String {
    Store::Claims.subject(format_args!("events/{purpose}"))
}

/// Says that the project has uploaded this workspace.
pub fn upload(project: impl Display, workspace: impl Display) -> String {
    Store::Claims.subject(format_args!("uploads/of.{project}.{workspace}"))
}

/// How the engines have shared out the projects' quotas.
pub fn quotas() -> String {
    Store::Claims.subject("quotas/shares")
}

/// Where a holder hears that one of its units has been woken.
pub fn door(holder: IncarnationId) -> String {
    format!("tenure_sys.door.{holder}")
}

/// Where the text of a run's replies is told as it comes.
pub fn live_text(run: &UnitId) -> String {
    format!("tenure_sys.live.{}", run.root())
}

/// Where engines hear that someone listens to a run's live text.
pub const LISTENERS: &str = "tenure_sys.listeners";

/// Where a node says how it stands.
pub fn node(id: &str) -> String {
    format!("tenure_sys.node.{id}")
}

/// Where engines say whether they would work on a run.
pub const ENGINES: &str = "tenure_sys.engines";

/// Where engines hear of work that another has declined.
pub const OFFERS: &str = "tenure_sys.offers";

/// Where one of the history services answers.
pub const HISTORY: &str = "tenure_sys.history";

/// Where a backup asks all nodes to hold their writes.
pub const INTERMISSION: &str = "tenure_sys.intermission";
