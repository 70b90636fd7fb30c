//! Reads a pack's files into a [`Pack`], or says what is wrong with them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use icu_normalizer::ComposingNormalizerBorrowed;
use serde_json::Value;

use super::spanned::Spanned;
use super::variables::Uses;
use super::{Manifest, PACK_FILE, Pack, keywords, syntax};
use crate::budget::Budget;
use crate::bundle::{Bundle, BundleFile};
use crate::digest::Digest;
use crate::ids::{AgentPath, Name};
use crate::mistake::{Document, Mistake};
use crate::paths::PathPolicy;

impl Pack {
    pub fn read(files: Bundle) -> Result<Self, Mistake> {
        check_paths(&files)?;
        let missing =
            || Mistake::new(format!("there is no {PACK_FILE}"), "give the folder that holds the pack");
        let text = text_of(PACK_FILE, files.get(PACK_FILE).ok_or_else(missing)?)?;
        let document = Document { file: PACK_FILE, text: &text };
        let pack: syntax::Pack = document.parse_toml()?;
        let reader = Reader { document, files: &files, pack: &pack, uses: Uses::default() };

        let params = reader.params()?;
        let tools = reader.declared()?;
        let roles =
            pack.agents.iter().map(|(name, agent)| Ok((name.clone(), Arc::new(reader.role(agent, &tools)?))));
        let roles = roles.collect::<Result<BTreeMap<_, _>, Mistake>>()?;
        let tasks = reader.tasks(&roles, &tools)?;
        let notices =
            pack.notify.iter().map(|notify| reader.notice(notify, &tools)).collect::<Result<Vec<_>, _>>()?;
        let workspace = pack.workspace.as_ref().map(|w| reader.workspace(w)).transpose()?.unwrap_or_default();
        let record = pack.record.as_ref().map(|task| reader.task_named(task)).transpose()?;
        let cursor = pack.cursor.as_ref().map(|cursor| reader.cursor(cursor)).transpose()?;
        let budget = reader.budget(pack.limits.as_ref(), true)?;
        let first_role =
            pack.agents.iter().min_by_key(|(_, agent)| agent.span().start).map(|(name, _)| name.clone());
        let labels = tasks.values().map(|task| task.plan.needs.labels.clone());
        let common_labels =
            labels.reduce(|some, others| some.into_iter().filter(|label| others.contains(label)).collect());
        let manifest = Manifest {
            name: pack.name.clone(),
            revision: Digest::of_value(&files),
            params,
            needs: Self::needs(&roles, &tasks, &notices),
            auth: pack.workspace.as_ref().and_then(|workspace| workspace.get_ref().auth.clone()),
            common_labels: common_labels.unwrap_or_default(),
            hosts_of_secrets: reader.uses.hosts_of_secrets.take(),
        };
        Ok(Self {
            manifest,
            doubts: reader.uses.doubts.take(),
            files,
            workspace,
            budget,
            tools,
            roles,
            first_role,
            tasks,
            notices,
            record,
            cursor,
        })
    }
}

/// TOML keeps the line ends of a multi-line string, and a shell takes `\r` for part of a word.
fn text_of(name: &str, file: &BundleFile) -> Result<String, Mistake> {
    Ok(Document::new(name, &file.content)?.text.replace("\r\n", "\n"))
}

/// Engines write a pack's files out, so each must have a place of its own inside the folder.
fn check_paths(files: &Bundle) -> Result<(), Mistake> {
    let is_plain = |path: &str| {
        path.split('/').all(|part| !["", ".", "..", ".git"].contains(&part) && !part.contains('\0'))
    };
    let lies_in_a_file =
        |path: &str| path.match_indices('/').any(|(end, _)| files.contains_key(&path[..end]));
    match files.keys().find(|path| !is_plain(path) || lies_in_a_file(path)) {
        Some(path) => {
            Err(Mistake::new("a pack cannot hold this path", "give a relative one, without `..` or `.git`")
                .in_file(path))
        }
        None => Ok(()),
    }
}

/// A path as the bundle spells it.
pub(super) fn inside(path: &str) -> Result<String, Mistake> {
    match PathPolicy::default().check(Path::new(path)) {
        Ok(inside) => Ok(inside.to_string_lossy().into_owned()),
        Err(_) => Err(Mistake::new(
            format!("`{path}` leads out of its folder"),
            "give a relative path without `..`",
        )),
    }
}

/// A file or folder as the bundle spells it. An accent has two spellings, and macOS takes either for the other.
pub(super) fn locate(files: &Bundle, path: &str) -> Result<String, Mistake> {
    let (path, nfc) = (inside(path)?, ComposingNormalizerBorrowed::new_nfc());
    let mut spellings = files.keys().flat_map(|file| Path::new(file).ancestors()).filter_map(Path::to_str);
    if path.is_ascii() || spellings.clone().any(|other| other == path) {
        return Ok(path);
    }
    let wanted = nfc.normalize(&path).into_owned();
    Ok(spellings.find(|other| nfc.normalize(other) == wanted).map_or(path, Into::into))
}

pub(super) struct Reader<'a> {
    pub document: Document<'a>,
    pub files: &'a Bundle,
    pub pack: &'a syntax::Pack,
    pub uses: Uses,
}

impl Reader<'_> {
    pub fn refuse<T>(
        &self,
        span: Range<usize>,
        cause: impl Into<String>,
        fix: impl Into<String>,
    ) -> Result<T, Mistake> {
        Err(self.place(span, Mistake::new(cause, fix)))
    }

    pub fn place(&self, span: Range<usize>, mistake: Mistake) -> Mistake {
        self.document.at(span, mistake)
    }

    pub fn one_of<'k>(
        &self,
        kind: &str,
        name: &syntax::Text,
        known: impl Iterator<Item = &'k Name> + Clone,
    ) -> Result<Name, Mistake> {
        let found = known.clone().find(|known| ***known == *name.get_ref());
        found.cloned().ok_or_else(|| self.place(name.span(), Mistake::unknown(kind, name.get_ref(), known)))
    }

    pub fn schema(
        &self,
        schema: &Spanned<Value>,
        what: &str,
        is_of_arguments: bool,
    ) -> Result<jsonschema::Validator, Mistake> {
        let fix = if is_of_arguments {
            "write a JSON Schema with `type = \"object\"`"
        } else {
            "write a JSON Schema"
        };
        if is_of_arguments && schema.get_ref()["type"] != "object" {
            return self.refuse(schema.span(), format!("{what} is an object"), fix);
        }
        if let Some((key, mistake)) = keywords::find_unknown(schema.get_ref()) {
            return Err(self.place(self.document.narrow(schema.span(), key), mistake));
        }
        jsonschema::validator_for(schema.get_ref())
            .or_else(|error| self.refuse(schema.span(), format!("the schema is not valid: {error}"), fix))
    }

    pub fn budget(&self, limits: Option<&Spanned<Budget>>, is_the_runs: bool) -> Result<Budget, Mistake> {
        let Some((budget, span)) = limits.map(|limits| (*limits.get_ref(), limits.span())) else {
            return Ok(Budget::default());
        };
        if budget.usd.is_some_and(|usd| !(usd >= 0.0 && usd.is_finite())) {
            self.refuse(span, "`usd` is no amount of money", "give a number of dollars, 0 or more")
        } else if !is_the_runs && (budget.depth.is_some() || budget.agents.is_some()) {
            self.refuse(
                span,
                "`depth` and `agents` bound a whole run",
                "move them to the pack's own `limits`",
            )
        } else if budget.depth > Some(AgentPath::DEEPEST) {
            self.refuse(
                span,
                "no tree of agents can be that deep",
                format!("give a `depth` of at most {}", AgentPath::DEEPEST),
            )
        } else {
            Ok(budget)
        }
    }

    fn cursor(&self, text: &syntax::Text) -> Result<(Name, String), Mistake> {
        let mut parts = text.get_ref().split('.');
        if parts.clone().any(str::is_empty) {
            return self.refuse(
                text.span(),
                "this names no part of an output",
                "write `TASK.FIELD`, or `TASK`",
            );
        }
        let task = self.task_named(&Spanned::new(text.span(), parts.next().unwrap_or_default().into()))?;
        if let Some(mistake) = self.fault_in_output(&task, &Vec::from_iter(parts.clone())) {
            return Err(self.place(text.span(), mistake));
        }
        Ok((task, parts.map(|field| format!("/{}", field.replace('~', "~0").replace('/', "~1"))).collect()))
    }

    fn params(&self) -> Result<BTreeMap<Name, super::Param>, Mistake> {
        let read = |(name, spanned): (&Name, &Spanned<super::Param>)| {
            let param = spanned.get_ref();
            for value in param.default.iter().chain(param.choices.iter().flatten()) {
                param
                    .accept(name, value.clone())
                    .map_err(|mistake| self.document.at(spanned.span(), mistake))?;
            }
            Ok((name.clone(), param.clone()))
        };
        self.pack.params.iter().map(read).collect()
    }

    pub fn inside(&self, path: &syntax::Text) -> Result<String, Mistake> {
        locate(self.files, path.get_ref()).map_err(|mistake| self.place(path.span(), mistake))
    }

    /// A text file's name and content.
    pub fn file(&self, path: &syntax::Text) -> Result<(&str, String), Mistake> {
        match self.files.get_key_value(&self.inside(path)?) {
            Some((name, file)) => Ok((name, text_of(name, file)?)),
            None => {
                let mut mistake = Mistake::unknown("file", path.get_ref(), self.files.keys());
                if self.files.contains_key(".gitignore") && !mistake.is_a_guess() {
                    mistake.fix += ", or see whether the pack's .gitignore leaves it out";
                }
                Err(self.document.at(path.span(), mistake))
            }
        }
    }
}
