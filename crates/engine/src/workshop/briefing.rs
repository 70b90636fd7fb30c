//! The parts of a briefing that the pack alone cannot give: its servers' tools, and the workspace's `AGENTS.md`.

use std::path::{Path, PathBuf};

use tenure_core::agent::Brief;
use tenure_core::checkpoint::Files;
use tenure_core::operation::McpTool;
use tenure_core::pack::{AGENTS_MD, Outfit, Role, ServerAccess, compose_agents_md};

use super::Trouble;
use super::agent::Desk;
use super::files::Use;

const LONGEST_AGENTS_MD: u64 = 1 << 20;

/// The file that a base's `AGENTS.md` is or links to, and its text.
pub type AgentsMd = Option<(PathBuf, String)>;

impl Desk {
    /// With `is_laid_out`, the folder has what `setup` has just changed, and `files` does not.
    pub async fn complete(&self, brief: &mut Brief, files: &Files, is_laid_out: bool) -> Result<(), Trouble> {
        match (brief, &self.kit().outfit) {
            (Brief::Conversation { briefing, served, .. }, Outfit::Role(role)) => {
                if let Some(text) = self.agents_md(role, files).await? {
                    briefing.append(&compose_agents_md(&text));
                }
                for server in role.servers() {
                    let tools = Box::pin(self.tools_of(server, files, is_laid_out)).await?;
                    served.extend(server.offer(tools, briefing, &self.shop.vault.secrets().redactor)?);
                }
            }
            (brief, Outfit::Errand(errand)) => {
                if let (Brief::Errand { call, ruling }, true) = (brief, self.assignment.dry_run) {
                    Box::pin(self.vet_errand(&errand.tool, call, ruling)).await?;
                }
                if let Some(server) = errand.tool.server() {
                    server.check(&Box::pin(self.tools_of(server, files, is_laid_out)).await?)?;
                }
            }
            (Brief::Errand { .. }, Outfit::Role(_)) => {}
        }
        Ok(())
    }

    async fn tools_of(
        &self,
        server: &ServerAccess,
        files: &Files,
        is_laid_out: bool,
    ) -> Result<Vec<McpTool>, Trouble> {
        let site = match (server.is_a_command(), is_laid_out) {
            (false, _) => None,
            (true, true) => Some(self.site().await),
            (true, false) => Some(self.lay_out(files, Use::Read).await?),
        };
        self.list_tools(server, site.as_ref()).await
    }

    /// That of the base, so that no agent can write instructions for its children or its reviewers.
    async fn agents_md(&self, role: &Role, files: &Files) -> Result<Option<String>, Trouble> {
        let is_wanted = role.reads_agents_md && self.kit().outfit.needs_a_folder(&self.assignment.job);
        let Some(base) = files.base.as_ref().filter(|_| is_wanted) else { return Ok(None) };
        let (shop, name) = (&self.shop, Path::new(AGENTS_MD));
        let read = async {
            match shop.workspaces.read_base(&self.id.project, base, name, LONGEST_AGENTS_MD).await {
                Ok(file) => {
                    Ok(file.map(|(path, bytes)| (path, String::from_utf8_lossy(&bytes).into_owned())))
                }
                Err(error) if error.is_refusal() => Ok(None),
                Err(error) => Err(Trouble::from(error)),
            }
        };
        let file = Box::pin(shop.agents_mds.get(base.objects, read)).await?;
        let allowed =
            file.as_ref().as_ref().filter(|(path, _)| !role.paths.denies(name) && !role.paths.denies(path));
        Ok(allowed.map(|(_, text)| shop.vault.secrets().redactor.redacted(text)))
    }
}
