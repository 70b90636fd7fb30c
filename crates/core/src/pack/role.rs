//! Reads one of a pack's `[agents]`.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::declared::Declared;
use super::read::Reader;
use super::spanned::Spanned;
use super::{Profile, Role, ServerAccess, Tool, builtin, skill, syntax, team};
use crate::letter::{ModelChoice, Needs};
use crate::mistake::{Document, Mistake};
use crate::paths::PathPolicy;
use crate::run::RolePlan;

impl Reader<'_> {
    pub(super) fn role(
        &self,
        spanned: &Spanned<syntax::Agent>,
        declared: &Declared,
    ) -> Result<Role, Mistake> {
        let agent = spanned.get_ref();
        let instructions = match (&agent.instructions, &agent.instructions_file) {
            (Some(_), Some(file)) => {
                return self.refuse(
                    file.span(),
                    "the agent has `instructions` and `instructions_file`",
                    "keep one",
                );
            }
            (None, Some(file)) => self.file(file)?.1,
            (text, None) => text.clone().unwrap_or_default(),
        };
        let (model, script) = match (&agent.model, &agent.script) {
            (Some(_), Some(file)) => {
                return self.refuse(
                    file.span(),
                    "the agent has `model` and `script`",
                    "keep one; `--model` replaces either",
                );
            }
            (None, Some(file)) => {
                let (file, text) = self.file(file)?;
                (ModelChoice::Script, Some(Arc::new(Document { file, text: &text }.parse_toml()?)))
            }
            (name, None) => (ModelChoice::Named(name.clone().unwrap_or_else(|| "default".into())), None),
        };
        let paths = match &agent.deny_paths {
            Some(patterns) => PathPolicy::new(patterns.get_ref()).or_else(|error| {
                self.refuse(patterns.span(), error.to_string(), "write patterns such as `secrets/**`")
            })?,
            None => PathPolicy::default(),
        };

        let spawns = agent
            .spawn
            .iter()
            .map(|role| self.one_of("agent", role, self.pack.agents.keys()))
            .collect::<Result<Vec<_>, _>>()?;
        let check = Arc::new(builtin::check(self, agent)?);
        let mut known = builtin::tools(self, agent)?;
        known.extend(team::tools(&spawns).into_iter().map(Arc::new));
        known.extend(declared.tools.iter().cloned());
        let (profile, skills) = (agent.profile.unwrap_or(Profile::Full), self.skills(&agent.skills)?);
        let (mut tools, servers) =
            (self.tools_of(agent, &known, declared)?, servers_of(agent, &known, declared, profile));
        tools.extend(skill::reading_tool(&skills).map(Arc::new));
        tools.extend((!tools.is_empty() || !servers.is_empty()).then(|| team::read_result().into()));
        let secrets = tools.iter().chain([&check]).map(|tool| &tool.secrets);
        let secrets: BTreeSet<_> =
            secrets.chain(servers.iter().map(|access| &access.server.secrets)).flatten().cloned().collect();
        let plan = RolePlan {
            needs: Needs { model: Some(model), secrets: secrets.into_iter().collect(), labels: Vec::new() },
            limits: self.budget(agent.limits.as_ref(), false)?,
            spawns: !spawns.is_empty(),
        };
        let reads_agents_md = agent.agents_md.unwrap_or(true);
        Ok(Role {
            instructions,
            skills,
            reads_agents_md,
            script,
            tools,
            servers,
            check,
            spawns,
            profile,
            paths,
            plan,
        })
    }

    fn tools_of(
        &self,
        agent: &syntax::Agent,
        known: &[Arc<Tool>],
        declared: &Declared,
    ) -> Result<Vec<Arc<Tool>>, Mistake> {
        let mut tools: Vec<Arc<Tool>> = Vec::new();
        for wanted in &agent.tools {
            let name = wanted.get_ref();
            if named(known, name).next().is_none() && declared.server_of(name).is_none() {
                let own = known.iter().flat_map(|tool| [&*tool.namespace, &*tool.name]);
                let names: BTreeSet<_> =
                    own.chain(declared.servers.iter().map(|server| &*server.name)).collect();
                return Err(self.place(wanted.span(), Mistake::unknown("tool", name, names)));
            }
            for tool in named(known, name) {
                if !tools.iter().any(|have| have.name == tool.name) {
                    tools.push(tool.clone());
                }
            }
        }
        Ok(tools)
    }
}

fn named<'t>(known: &'t [Arc<Tool>], name: &str) -> impl Iterator<Item = &'t Arc<Tool>> {
    known.iter().filter(move |tool| tool.name == name || tool.namespace == name)
}

fn servers_of(
    agent: &syntax::Agent,
    known: &[Arc<Tool>],
    declared: &Declared,
    profile: Profile,
) -> Vec<ServerAccess> {
    let unknown = agent.tools.iter().map(Spanned::get_ref).filter(|name| named(known, name).next().is_none());
    let wanted: Vec<_> = unknown.filter_map(|name| declared.server_of(name)).collect();
    let access = |server: &Arc<_>| {
        let mut tools = wanted.iter().filter(|(of, _)| Arc::ptr_eq(of, server)).peekable();
        tools.peek()?;
        let only = tools.map(|(_, tool)| tool.map(str::to_owned)).collect();
        Some(ServerAccess { server: server.clone(), only, profile })
    };
    declared.servers.iter().filter_map(access).collect()
}
