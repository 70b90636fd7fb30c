//! Turns a conversation into one model call, and says what kind of failure a failed call was.
//!
//! Nothing here retries or backs off. Every resend must be journaled and reserved, so the agent
//! decides on it, from the failure's kind. `queue` only decides whose call goes when.
//!
//! `provider` makes the calls of every HTTP API. Each API has a module with its spelling of requests
//! and replies, behind the traits in `wire`. `acp` talks to outside agents, which make their own calls.

pub mod acp;
mod anthropic;
mod body;
mod endpoint;
mod failure;
mod json;
mod lessons;
mod model;
mod openai_chat;
mod openai_responses;
mod provider;
mod queue;
mod reply;
mod request;
mod script;
mod transport;
mod wire;

pub use endpoint::{Api, Credentials, Endpoint, ExtraFields, Header};
pub use model::{Listener, Model, Models, Session};
pub use queue::Admission;
pub use request::ImageSlot;
