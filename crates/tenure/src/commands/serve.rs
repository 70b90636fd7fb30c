//! `serve`.

use std::io::{IsTerminal, stderr};
use std::sync::Arc;
use std::time::Duration;

use tenure_bus::retry_while;
use tenure_core::link;
use tenure_engine::Scope;

use crate::args::{Common, Role, Serve};
use crate::client::admin_token;
use crate::config::Config;
use crate::failure::{Failure, Result};
use crate::node::{DataFolder, Duties, Node, Plan};
use crate::signals::Signals;
use crate::terminal;

/// A short command may be the folder's node just now.
const FOLDER_PATIENCE: Duration = Duration::from_secs(3);

pub async fn serve(
    common: &Common,
    config: Arc<Config>,
    Serve { listen, roles, node, drain_timeout, .. }: Serve,
) -> Result<()> {
    let has = |role| roles.contains(&role);
    if config.nats.url.is_none() && has(Role::Controller) && !has(Role::History) {
        return Err(Failure::bad_input(
            "no other node can reach the embedded broker, so this controller would have no history",
            "add `history` to --roles, or give --nats",
        ));
    }
    let folder = DataFolder::open(common.data.as_deref())?;
    let taken =
        retry_while(FOLDER_PATIENCE, |taken| matches!(taken, Ok(None)), || async { folder.try_take() })
            .await?;
    let tenancy = taken.ok_or_else(|| {
        Failure::new(
            format!("another node is running on {}", folder.path().display()),
            "stop it, or give this one a folder of its own with --data",
        )
    })?;
    let is_given_a_token = admin_token().is_some();
    let admin_token = match admin_token() {
        None if has(Role::Controller) => {
            tracing::info!("the admin token is in {}", folder.join("token").display());
            Some(tenancy.lasting_random("token")?)
        }
        given => given,
    };
    // Only a person at a terminal is shown a token, and never one that was configured.
    let token_to_show = admin_token.clone().filter(|_| !is_given_a_token && stderr().is_terminal());
    let public_url = config.public_url.as_ref().map(|url| url.0.clone());
    let plan = Plan {
        name: node,
        understudy: None,
        listen,
        controller: has(Role::Controller),
        history: has(Role::History),
        duties: Duties { runs: has(Role::Engine), standing: has(Role::Controller) },
        scope: Scope::All,
        admin_token,
        finishes_a_restore: false,
    };

    let mut signals = Signals::listen();
    let node = tokio::select! {
        node = Node::start(tenancy, config, plan) => node?,
        _ = signals.next() => return Ok(()),
    };
    tracing::info!(?roles, "listening on {}", node.url.origin().ascii_serialization());
    if has(Role::Controller) {
        let own_url = &node.contact.url;
        tracing::info!(
            "the console is at {}",
            link::to_console(public_url.as_ref().unwrap_or(own_url).as_str())
        );
        if let Some(token) = token_to_show {
            // No other controller knows this token.
            let link = link::to_sign_in(own_url.as_str(), &token);
            terminal::note(&format!("\n  To sign in as admin, open {link}\n"));
        }
    }
    signals.next().await;
    tracing::info!("draining: running calls get {drain_timeout} to finish, or until a second signal");
    node.stop(async { _ = tokio::time::timeout(drain_timeout.into(), signals.next()).await }).await;
    Ok(())
}
