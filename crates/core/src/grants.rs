//! The NATS subjects that each project's tools may ask.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::ids::Name;

const USUAL_PROJECT: &str = "default";

/// A subject in which `*` stands for one token, and a last `>` for one or more.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct SubjectPattern(pub(crate) String);

/// For each project that the config names, its `subjects`, if it has any.
#[derive(Default)]
pub struct SubjectGrants(pub BTreeMap<Name, Option<Vec<SubjectPattern>>>);

impl SubjectGrants {
    pub fn check(&self, project: &Name, subject: &str) -> Result<(), String> {
        let is_granted = match self.0.get(project) {
            // It is the operator's own, so it needs no config until there are other projects to keep apart.
            None | Some(None) if **project == *USUAL_PROJECT => {
                !self.0.keys().any(|other| other != project && self.gives(other, subject))
            }
            _ => self.gives(project, subject),
        };
        is_granted.then_some(()).ok_or_else(|| {
            format!(
                "the tools of the project `{project}` may not ask `{subject}`; \
                 add it to `subjects` under [projects.{project}] in the node's config"
            )
        })
    }

    fn gives(&self, project: &Name, subject: &str) -> bool {
        match self.0.get(project) {
            Some(Some(patterns)) => patterns.iter().any(|pattern| pattern.matches(subject)),
            _ => SubjectPattern(format!("tools.{project}.>")).matches(subject),
        }
    }
}

impl SubjectPattern {
    fn matches(&self, subject: &str) -> bool {
        let mut tokens = subject.split('.');
        let fits = |wanted| tokens.next().is_some_and(|token| [token, "*", ">"].contains(&wanted));
        self.0.split('.').all(fits) && (self.0.ends_with('>') || tokens.next().is_none())
    }
}

impl TryFrom<String> for SubjectPattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let is_word = |token: &str| {
            !token.is_empty() && token.chars().all(|c| c.is_ascii_graphic() && !"*>".contains(c))
        };
        let mut tokens = text.strip_suffix(".>").unwrap_or(&text).split('.');
        match text == ">" || (text.len() <= 255 && tokens.all(|token| token == "*" || is_word(token))) {
            true => Ok(Self(text)),
            false => Err(format!(
                "`{text:.80}` is not a subject; write one like \"orders.*.refund\" or \"ci.failed.>\""
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_project_has_what_it_is_granted_and_the_usual_one_what_is_left() {
        let patterns = ["orders.>", "stock.*.count"].map(|text| text.to_owned().try_into().unwrap());
        let named = [("shop", Some(patterns.into())), ("lab", None)];
        let grants = SubjectGrants(named.map(|(name, given)| (name.parse().unwrap(), given)).into());
        let askers = |subject| {
            let may_ask = |project: &&str| grants.check(&project.parse().unwrap(), subject).is_ok();
            Vec::from_iter(["default", "shop", "lab", "stranger"].into_iter().filter(may_ask))
        };
        for subject in ["orders.7", "orders.7.refund", "stock.pens.count"] {
            assert_eq!(askers(subject), ["shop"], "{subject}");
        }
        for subject in
            ["orders", "ordersx.7", "stock.pens", "stock.pens.count.x", "tools.shop.x", "tools.lab"]
        {
            assert_eq!(askers(subject), ["default"], "{subject}");
        }
        assert_eq!(askers("tools.lab.x"), ["lab"]);
        assert_eq!(askers("tools.stranger.x"), ["default", "stranger"]);
    }

    #[test]
    fn a_pattern_has_wildcards_only_as_whole_tokens() {
        for text in ["", "a.", "a..b", "a*", "a.>.b", "a>", "a b"] {
            assert!(SubjectPattern::try_from(text.to_owned()).is_err(), "{text}");
        }
    }
}
