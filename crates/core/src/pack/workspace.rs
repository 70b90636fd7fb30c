//! The files that a pack's runs start from.

use std::path::Path;

use super::command::under_sh;
use super::read::{Reader, locate};
use super::spanned::Spanned;
use super::variables::sees;
use super::{Pack, Setting, syntax};
use crate::bundle::Bundle;
use crate::ids::Name;
use crate::mistake::Mistake;
use crate::operation::CommandLine;
use crate::template::{Escape, Template, TemplateError};
use crate::time::Span;

#[derive(Default)]
pub struct Workspace {
    pub(super) source: Source,
    setup: Option<String>,
    /// Folders that stay on a node between the pack's runs.
    pub cache: Vec<String>,
}

#[derive(Default)]
pub(super) enum Source {
    #[default]
    Empty,
    Folder(Bundle),
    Git {
        url: Template,
        reference: Option<Template>,
        auth: Option<Name>,
    },
}

/// Where a run's files come from.
pub enum Origin<'a> {
    Empty,
    Folder(&'a Bundle),
    Git { url: String, reference: Option<String>, auth: Option<&'a Name> },
}

impl Pack {
    /// The files in one of its folders.
    pub fn folder(&self, dir: &str) -> Result<Bundle, Mistake> {
        files_in(&self.files, dir)
    }

    pub fn origin(&self, setting: &Setting) -> Result<Origin<'_>, TemplateError> {
        Ok(match &self.workspace.source {
            Source::Empty => Origin::Empty,
            Source::Folder(files) => Origin::Folder(files),
            Source::Git { url, reference, auth } => {
                let reference =
                    reference.as_ref().map(|reference| reference.render(setting.scope())).transpose()?;
                Origin::Git { url: url.render(setting.scope())?, reference, auth: auth.as_ref() }
            }
        })
    }
}

impl Workspace {
    /// Its files, if they are part of the pack.
    pub fn folder(&self) -> Option<&Bundle> {
        match &self.source {
            Source::Folder(files) => Some(files),
            Source::Empty | Source::Git { .. } => None,
        }
    }

    pub fn setup(&self) -> Option<CommandLine> {
        self.setup.as_deref().map(|script| CommandLine {
            argv: under_sh(script),
            env: Vec::new(),
            input: Some("{}".into()),
            network: true,
            writes: true,
            timeout: Span::seconds(30 * 60),
        })
    }
}

impl Reader<'_> {
    pub(super) fn workspace(&self, spanned: &Spanned<syntax::Workspace>) -> Result<Workspace, Mistake> {
        let workspace = spanned.get_ref();

        let source = match (&workspace.dir, &workspace.git) {
            (Some(dir), Some(_)) => {
                return self.refuse(dir.span(), "the workspace has `dir` and `git`", "keep one");
            }
            (None, Some(url)) => Source::Git {
                url: self.repository(url, workspace.auth.as_ref())?,
                reference: workspace
                    .reference
                    .as_ref()
                    .map(|text| self.template(text, Escape::Nothing, sees::REFERENCE))
                    .transpose()?,
                auth: workspace.auth.clone(),
            },
            _ if workspace.reference.is_some() || workspace.auth.is_some() => {
                return self.refuse(
                    spanned.span(),
                    "`ref` and `auth` are about a repository",
                    "add `git`, or remove them",
                );
            }
            (Some(dir), None) => Source::Folder(
                files_in(self.files, dir.get_ref()).map_err(|mistake| self.place(dir.span(), mistake))?,
            ),
            (None, None) => Source::Empty,
        };
        let cache = workspace.cache.iter().map(|path| match self.inside(path)? {
            root if root.is_empty() => {
                self.refuse(path.span(), "the whole workspace cannot be a cache", "name a folder in it")
            }
            inside => Ok(inside),
        });
        Ok(Workspace { source, setup: workspace.setup.clone(), cache: cache.collect::<Result<_, _>>()? })
    }

    pub(super) fn repository(&self, url: &syntax::Text, auth: Option<&Name>) -> Result<Template, Mistake> {
        if auth.is_some() {
            self.uses.hosts_of_secrets.borrow_mut().extend(self.params_in_the_host_of(url));
        }
        self.address(url, sees::REPOSITORY)
    }
}

pub(super) fn files_in(pack: &Bundle, dir: &str) -> Result<Bundle, Mistake> {
    let root = locate(pack, dir)?;
    let below = pack.iter().filter_map(|(path, file)| {
        Some((Path::new(path).strip_prefix(&root).ok()?.to_str()?.to_owned(), file.clone()))
    });
    let files: Bundle = below.filter(|(path, _)| !path.is_empty()).collect();
    if files.is_empty() {
        return Err(Mistake::new(
            format!("the pack has no files in `{dir}`"),
            "name a folder beside pack.toml, whose files the pack's .gitignore does not leave out",
        ));
    }
    Ok(files)
}
