//! Why a request was not served.

use axum::http::StatusCode;
use tenure_core::ids::RunId;
use tenure_core::mistake::Mistake;

use crate::api::Problem;

pub type Result<T, E = Error> = std::result::Result<T, E>;

pub struct Error {
    status: StatusCode,
    mistake: Box<Mistake>,
}

impl Error {
    pub fn new(status: StatusCode, cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { status, mistake: Box::new(Mistake::new(cause, fix)) }
    }

    /// The request is sound, and the state of things rules it out.
    pub fn refused(cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self::new(StatusCode::CONFLICT, cause, fix)
    }

    pub fn forbidden(cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self::new(StatusCode::FORBIDDEN, cause, fix)
    }

    pub fn not_found(cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, cause, fix)
    }

    pub fn no_run(run: RunId) -> Self {
        Self::not_found(format!("there is no run {run} in this project"), "`tenure runs` lists them")
    }

    /// Whether the same request may be served later.
    pub fn is_passing(&self) -> bool {
        matches!(self.status, StatusCode::SERVICE_UNAVAILABLE | StatusCode::INSUFFICIENT_STORAGE)
    }

    pub fn into_problem(self) -> Problem {
        let (title, Mistake { file, line, cause, fix }) = (self.status.canonical_reason(), *self.mistake);
        Problem {
            title: title.unwrap_or_default().into(),
            status: self.status.as_u16(),
            detail: cause,
            fix,
            file,
            line,
        }
    }
}

impl From<Mistake> for Error {
    fn from(mistake: Mistake) -> Self {
        Self { status: StatusCode::UNPROCESSABLE_ENTITY, mistake: Box::new(mistake) }
    }
}

impl From<tenure_bus::Error> for Error {
    fn from(error: tenure_bus::Error) -> Self {
        match error {
            tenure_bus::Error::Unreadable(_) => Self::new(
                StatusCode::INTERNAL_SERVER_ERROR,
                error.to_string(),
                "see the logs of the node and the broker",
            ),
            tenure_bus::Error::Removed => {
                Self::not_found(error.to_string(), "`runs` under [retention] says how long runs are kept")
            }
            tenure_bus::Error::Broker(tenure_bus::broker::Fault::Full(_)) => Self::new(
                StatusCode::INSUFFICIENT_STORAGE,
                error.to_string(),
                "give the broker more room, then try again with the same key",
            ),
            _ => Self::new(
                StatusCode::SERVICE_UNAVAILABLE,
                error.to_string(),
                "check the broker and its free space, then try again",
            ),
        }
    }
}

impl From<tenure_core::codec::DecodeError> for Error {
    fn from(error: tenure_core::codec::DecodeError) -> Self {
        tenure_bus::Error::from(error).into()
    }
}

impl From<tenure_history::Error> for Error {
    fn from(error: tenure_history::Error) -> Self {
        match error {
            tenure_history::Error::Bus(error) => error.into(),
            _ => Self::new(
                StatusCode::SERVICE_UNAVAILABLE,
                error.to_string(),
                "check the nodes with the history role, then try again",
            ),
        }
    }
}

impl From<tenure_workspace::Error> for Error {
    fn from(error: tenure_workspace::Error) -> Self {
        let status = match &error {
            error if error.is_transient() => StatusCode::SERVICE_UNAVAILABLE,
            tenure_workspace::Error::BadSource(_) => StatusCode::UNPROCESSABLE_ENTITY,
            error if error.is_refusal() => StatusCode::UNPROCESSABLE_ENTITY,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        let message = error.to_string();
        let (cause, fix) = message.rsplit_once("; ").unwrap_or((&message, "see the node's log"));
        Self::new(status, cause, fix)
    }
}
