//! The crate as its callers see it, against a real server on loopback.

mod anthropic;
mod calls;
pub mod dialect;
mod every_api;
mod failures;
mod queueing;
mod replies;
mod requests;
mod responses;
mod scripts;
mod seeded;
mod server;
mod streams;
