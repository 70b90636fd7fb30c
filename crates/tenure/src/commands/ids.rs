//! Finds the id that starts as the user typed it.

use std::fmt::Display;

use tenure_controller::api::{PendingQuery, RunsQuery};
use tenure_core::ids::{Address, IdPrefix, PendingId, RunId};
use tenure_core::view::{Pending, RunView};

use super::Session;
use crate::args::{Given, GivenAddress};
use crate::failure::{Failure, Result};

const MOST_SHOWN: usize = 5;

impl Session {
    pub(super) async fn run_id(&self, given: Given<RunId>) -> Result<RunId> {
        match given {
            Given::Whole(id) => Ok(id),
            Given::Start(prefix) => {
                let query = RunsQuery { id: Some(prefix.clone()), ..RunsQuery::default() };
                let runs: Vec<RunView> = self.client.list_up_to(MOST_SHOWN, "/runs", &query).await?;
                self.the_only(runs.iter().map(|run| run.id), "run", &prefix, "runs")
            }
        }
    }

    pub(super) async fn address(&self, GivenAddress { run, path }: GivenAddress) -> Result<Address> {
        Ok(Address { run: self.run_id(run).await?, path })
    }

    pub(super) async fn pending_id(&self, given: Given<PendingId>) -> Result<PendingId> {
        match given {
            Given::Whole(id) => Ok(id),
            Given::Start(prefix) => {
                let query = PendingQuery { run: None, kind: None };
                let (all, ids) = (self.client.list::<Pending>("/pending", &query).await?, prefix.ids());
                let fitting = all.iter().map(|item| item.id).filter(|id| ids.contains(&id.as_u128()));
                self.the_only(fitting, "pending item", &prefix, "pending")
            }
        }
    }

    fn the_only<Id: Copy + Display>(
        &self,
        fitting: impl Iterator<Item = Id>,
        kind: &str,
        prefix: &IdPrefix,
        lister: &str,
    ) -> Result<Id> {
        match &Vec::from_iter(fitting.take(MOST_SHOWN))[..] {
            [only] => Ok(*only),
            [] => Err(Failure::new(
                format!("there is no {kind} whose id starts with `{prefix}`"),
                format!("`{}` lists them", self.invocation().with(lister)),
            )),
            several => Err(Failure::bad_input(
                format!("more than one {kind} has an id that starts with `{prefix}`"),
                format!("give more of it: {}", Vec::from_iter(several.iter().map(Id::to_string)).join(", ")),
            )),
        }
    }
}
