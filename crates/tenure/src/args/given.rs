//! Ids as people type them: whole, or just their start.

use std::str::FromStr;

use tenure_core::ids::{Address, AgentPath, IdPrefix, RunId};

#[derive(Clone)]
pub enum Given<Id> {
    Whole(Id),
    Start(IdPrefix),
}

#[derive(Clone)]
pub struct GivenAddress {
    pub run: Given<RunId>,
    pub path: Option<AgentPath>,
}

impl<Id: FromStr> FromStr for Given<Id> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.parse().map(Self::Whole).or_else(|_| text.parse().map(Self::Start))
    }
}

impl FromStr for GivenAddress {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Address::split(text).map(|(run, path)| Self { run, path })
    }
}

impl From<Address> for GivenAddress {
    fn from(Address { run, path }: Address) -> Self {
        Self { run: Given::Whole(run), path }
    }
}
