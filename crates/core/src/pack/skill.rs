//! What an agent is told beside its instructions: skills in the Agent Skills format, and a workspace's `AGENTS.md`.

use std::fmt::Write;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::builtin::{object, text};
use super::read::{Reader, inside};
use super::spanned::Spanned;
use super::tool::{Action, Unfit};
use super::workspace::files_in;
use super::{EffectClass, Role, Tool, syntax};
use crate::bundle::Bundle;
use crate::marking;
use crate::mistake::Mistake;
use crate::text::head;

pub const AGENTS_MD: &str = "AGENTS.md";
pub(super) const READ_SKILL_FILE: &str = "read_skill_file";
const SKILL_MD: &str = "SKILL.md";
const MOST_LISTED_FILES: usize = 100;
/// The YAML parser's time grows with the square of the nesting.
const FRONT_MATTER_BYTES: usize = 16 << 10;
const AGENTS_MD_BYTES: usize = 32 << 10;

pub(super) struct Skill {
    name: String,
    description: String,
    instructions: String,
    /// In the pack.
    folder: String,
    /// All but `SKILL.md`.
    files: Bundle,
}

/// Its other keys are for other programs. `allowed-tools` is one: only the pack gives tools.
#[derive(Deserialize)]
struct FrontMatter {
    name: String,
    description: String,
}

impl Reader<'_> {
    pub(super) fn skills(&self, folders: &[syntax::Text]) -> Result<Arc<[Skill]>, Mistake> {
        let mut skills: Vec<Skill> = Vec::new();
        for folder in folders {
            let skill = self.skill(folder)?;
            if skills.iter().any(|earlier| earlier.name == skill.name) {
                let cause = format!("the agent has two skills called `{}`", skill.name);
                return self.refuse(folder.span(), cause, "keep one, or change its `name`");
            }
            skills.push(skill);
        }
        Ok(skills.into())
    }

    fn skill(&self, folder: &syntax::Text) -> Result<Skill, Mistake> {
        let (file, text) =
            self.file(&Spanned::new(folder.span(), format!("{}/{SKILL_MD}", folder.get_ref())))?;
        let (FrontMatter { name, description }, instructions) =
            parse(&text).map_err(|fault| fault.in_file(file))?;
        let mut files = files_in(self.files, folder.get_ref())?;
        files.remove(SKILL_MD);
        Ok(Skill {
            name,
            description,
            instructions: instructions.trim().into(),
            folder: self.inside(folder)?,
            files,
        })
    }
}

fn parse(text: &str) -> Result<(FrontMatter, &str), Mistake> {
    let at = |line, cause: String, fix| Mistake { line: Some(line), ..Mistake::new(cause, fix) };
    let is_a_fence = |line: &&str| line.trim_end() == "---";
    let mut lines = text.split_inclusive('\n');
    let opening = lines.next().filter(is_a_fence);
    let end = opening.into_iter().chain(lines.take_while(|line| !is_a_fence(line))).map(str::len).sum();
    let (yaml, rest) = text.split_at(end);
    if opening.is_none() || rest.is_empty() {
        let fix = "start it with `name:` and `description:` between two lines of `---`";
        return Err(at(1, "the skill has no front matter".into(), fix));
    }
    if yaml.len() > FRONT_MATTER_BYTES {
        let cause = format!("its front matter is past the limit of {FRONT_MATTER_BYTES} bytes");
        return Err(at(1, cause, "move the text below the second `---`"));
    }
    let front: FrontMatter = yaml_serde::from_str(yaml).map_err(|error| {
        let fix = "give a `name` and a `description`, in quotes if they hold a colon";
        at(
            error.location().map_or(1, |place| place.line()),
            format!("its front matter is not valid: {error}"),
            fix,
        )
    })?;
    let is_plain = front.name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
    if !is_plain || !(1..=64).contains(&front.name.chars().count()) {
        let fix = "use 1 to 64 lowercase letters, digits and `-`";
        return Err(at(1, format!("`{:.80}` cannot name a skill", front.name), fix));
    }
    Ok((front, rest.split_once('\n').map_or("", |(_, instructions)| instructions)))
}

impl Skill {
    /// Its part of the system prompt.
    pub fn compose(&self, has_a_shell: bool) -> String {
        let Self { name, description, instructions, folder, files } = self;
        let mut text = format!("<skill name=\"{name}\">\n{}\n\n{instructions}\n", description.trim());
        if !files.is_empty() {
            let _ = writeln!(
                text,
                "\nRead its other files with `{READ_SKILL_FILE}` when you need them: {}",
                self.listing()
            );
            if has_a_shell {
                let _ = writeln!(text, "Your shell has them in \"$TENURE_PACK/{folder}\", read-only.");
            }
        }
        text + "</skill>"
    }

    fn listing(&self) -> String {
        let listed = Vec::from_iter(self.files.keys().take(MOST_LISTED_FILES).map(String::as_str)).join(", ");
        match self.files.len().saturating_sub(MOST_LISTED_FILES) {
            0 => listed,
            more => format!("{listed} and {more} more"),
        }
    }
}

/// None if they have no files to read.
pub(super) fn reading_tool(skills: &Arc<[Skill]>) -> Option<Tool> {
    skills.iter().any(|skill| !skill.files.is_empty()).then(|| {
        let input = object(&[
            ("skill", text("The skill's name.")),
            ("path", text("Relative to the skill's folder.")),
        ]);
        let (about, action) =
            ("Read a text file of one of your skills.", Action::ReadSkillFile(skills.clone()));
        Tool::builtin(READ_SKILL_FILE, READ_SKILL_FILE, about, input, EffectClass::Read, action)
    })
}

/// The file that a call of [`reading_tool`] asks for.
pub(super) fn quote(skills: &[Skill], arguments: &Value) -> Result<String, Unfit> {
    let [name, path] = ["skill", "path"].map(|key| arguments[key].as_str().unwrap_or_default());
    let skill = skills.iter().find(|skill| skill.name == name).ok_or_else(|| {
        Unfit(Mistake::unknown("skill", name, skills.iter().map(|skill| &skill.name)).with_fix())
    })?;
    let file = inside(path).ok().and_then(|path| skill.files.get(&path)).ok_or_else(|| {
        Unfit(format!("the skill `{name}` has no file `{path:.200}`; it has [{}]", skill.listing()))
    })?;
    String::from_utf8(file.content.to_vec()).map_err(|_| Unfit(format!("`{path}` is not a text file")))
}

impl Role {
    /// The folders of the pack that its shell may read.
    pub fn skill_folders(&self) -> impl Iterator<Item = &str> {
        self.skills.iter().filter(|skill| !skill.files.is_empty()).map(|skill| &*skill.folder)
    }
}

/// The part of the system prompt that holds it. `text` is already redacted.
pub fn compose_agents_md(text: &str) -> String {
    let shown = head(text, AGENTS_MD_BYTES);
    let cut = if shown.len() < text.len() { " This is only its start." } else { "" };
    let heading = format!(
        "The workspace has an {AGENTS_MD}, with its authors' advice for agents, and its folders may have their own. \
         Follow it where it agrees with your instructions and your task.{cut}"
    );
    marking::block(&heading, "agents-md", shown.trim())
}
