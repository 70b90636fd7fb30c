//! An agent's MCP servers. Each is reached when it is first needed, and let go with the attempt or its holder.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tenure_bus::retry_while;
use tenure_core::conversation::ToolResult;
use tenure_core::ids::Name;
use tenure_core::operation::{McpAddress, McpCall, McpEnd, McpTool};
use tenure_core::pack::{Confinement, ServerAccess, ToolEnd};
use tenure_tools::McpClient;

use super::Trouble;
use super::agent::Desk;
use super::files::Site;

/// For how long a server at a URL is tried at preflight. Listing tools is safe to repeat.
const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Servers {
    clients: Mutex<BTreeMap<Name, Arc<McpClient>>>,
    /// Calls that read run side by side, and must not each start a server.
    opening: tokio::sync::Mutex<()>,
}

impl Servers {
    /// Ends those that run in the workspace.
    pub fn kill_processes(&self) {
        self.clients.lock().values().for_each(|client| client.kill());
    }

    pub fn let_go(&self) {
        self.kill_processes();
        self.clients.lock().clear();
    }
}

impl Desk {
    /// A server that is a command needs a `site`.
    pub async fn list_tools(
        &self,
        server: &ServerAccess,
        site: Option<&Site>,
    ) -> Result<Vec<McpTool>, Trouble> {
        if let Some(tools) = self.stand_in_for(server) {
            return Ok(tools);
        }
        let name = server.name();
        if server.is_a_command() && self.shop.confinement == Confinement::Unconfined {
            return Err(Trouble::no_sandbox(&format!("the MCP server `{name}` is a command")));
        }
        let patience = if server.is_a_command() { Duration::ZERO } else { PATIENCE };
        let opened =
            retry_while(patience, |opened| matches!(opened, Ok(Err(_))), || self.open(server, site)).await?;
        Ok(opened?.1)
    }

    pub async fn call_server(
        &self,
        server: &ServerAccess,
        call: McpCall,
        site: Option<&Site>,
    ) -> Result<ToolEnd, Trouble> {
        let opening = self.servers.opening.lock().await;
        let open =
            self.servers.clients.lock().get(server.name()).filter(|client| !client.is_spent()).cloned();
        let client = match open {
            Some(client) => client,
            None => match self.open(server, site).await? {
                Ok((client, _)) => client,
                Err(reason) => return Ok(ToolEnd::NotSent(reason)),
            },
        };
        drop(opening);
        self.lease.check().await?;
        Ok(match client.call(call).await {
            McpEnd::Answered { text, is_error, images } => {
                let mut result = ToolResult { is_error, ..ToolResult::ok(text) };
                for image in images {
                    self.attach_image(&mut result, image).await?;
                }
                ToolEnd::Done(result)
            }
            McpEnd::NotSent(reason) => ToolEnd::NotSent(reason),
            McpEnd::Broken(reason) => ToolEnd::Broken(reason),
        })
    }

    async fn open(
        &self,
        server: &ServerAccess,
        site: Option<&Site>,
    ) -> Result<Result<(Arc<McpClient>, Vec<McpTool>), String>, Trouble> {
        let (name, secrets) = (server.name(), self.shop.vault.secrets());
        self.servers.clients.lock().remove(name);
        let opened = match server.address(
            &self.kit().setting,
            self.assignment.item.as_ref(),
            secrets.of(&self.id.project),
        ) {
            Ok(McpAddress::Command(mut command)) => {
                let site = site.expect("a command is given a site");
                let surroundings = self.surround(&mut command, site).await?;
                McpClient::start(&self.shop.sandbox, command, surroundings.place()).await
            }
            Ok(McpAddress::Url { url, headers, timeout }) => McpClient::connect(url, headers, timeout).await,
            Err(unfit) => Err(unfit.to_string()),
        };
        Ok(match opened {
            Ok((client, tools)) => {
                let client = Arc::new(client);
                self.servers.clients.lock().insert(name.clone(), client.clone());
                Ok((client, tools))
            }
            Err(reason) => Err(format!("the MCP server `{name}` cannot be used: {reason}")),
        })
    }
}
