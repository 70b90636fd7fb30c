//! Publishes the files of a history as one commit on a branch.

use tenure_core::ids::Name;
use tenure_core::time::Time;

use crate::branch::{Branch, Standing};
use crate::error::{Error, Result};
use crate::git::Git;
use crate::remote::Remote;
use crate::repo::Repo;
use crate::{History, Workspaces, sealed};

/// How often a push starts over because the branch moved under it.
const MAX_RACES: usize = 3;
const MAX_BRANCH_BYTES: usize = 240;

/// It has no `Debug`, which would show the token.
#[derive(Clone, Copy)]
pub struct Destination<'a> {
    /// A URL or a path on this node.
    pub url: &'a str,
    /// The password for a URL over HTTP or HTTPS.
    pub token: Option<&'a str>,
    pub branch: &'a str,
    pub message: &'a str,
    /// The commit's date. A repeated call must give the same one.
    pub at: Time,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Pushed {
    /// The files are the base's, so the repository was not contacted.
    NothingChanged,
    /// The branch has this commit, at its tip or further back.
    Done { commit: String },
    /// The branch is as it was. This gives the cause and the fix.
    Refused(String),
}

impl Workspaces {
    /// Why no push could go there. It contacts nobody.
    pub async fn fault_of(&self, to: Destination<'_>) -> Result<Option<String>> {
        Ok(self.reference_at(to).await?.err())
    }

    async fn reference_at(&self, to: Destination<'_>) -> Result<Result<String, String>> {
        let Some(reference) = reference_of(to.branch).await? else {
            let name: String = to.branch.escape_debug().take(MAX_BRANCH_BYTES).collect();
            return Ok(Err(format!("`{name}` cannot be a branch; use a name such as `tenure/fix`")));
        };
        if let Err(Error::BadSource(reason)) = Remote::new(to.url, Some(&reference), to.token) {
            return Ok(Err(reason));
        }
        Ok(self.check_place(to.url).map(|()| reference))
    }

    /// Pushes one commit on top of the base, with the files of the last checkpoint. It may replace
    /// Tenure's own commits on the branch, and never anyone else's.
    ///
    /// After an error the commit may or may not have arrived, and the same call can be made again.
    pub async fn push(&self, project: &Name, history: History<'_>, to: Destination<'_>) -> Result<Pushed> {
        let reference = match self.reference_at(to).await? {
            Ok(reference) => reference,
            Err(reason) => return Ok(Pushed::Refused(reason)),
        };
        let remote = Remote::new(to.url, Some(&reference), to.token)?;
        // Not a replica: what is fetched here changes where the history is cut off.
        let (_home, repo) = self.repo_at_base(project, history.base).await?;
        let base = repo.head()?;
        let tree = tree_of(&repo, self.replay(&repo, &base, history.checkpoints).await?).await?;
        if tree == tree_of(&repo, &base).await? {
            return Ok(Pushed::NothingChanged);
        }
        let parent = history.base.map(|_| base.as_str());
        let commit = repo.put("commit", sealed::compose(&tree, parent, to.message, to.at)).await?;
        let remote_base = Remote::new(to.url, Some(&base), to.token)?;
        let branch = Branch { repo: &repo, reference: &reference, remote, remote_base };
        match land(&branch, to.branch, &base, commit).await {
            Ok(Pushed::Refused(reason)) => Ok(Pushed::Refused(branch.remote.without_token(&reason))),
            Err(Error::Git { detail, .. } | Error::Fetch { detail, .. }) => {
                let [url, branch, detail] =
                    [to.url, to.branch, &detail].map(|text| branch.remote.without_token(text));
                Err(Error::Push { url, branch, detail })
            }
            other => other,
        }
    }
}

async fn land(branch: &Branch<'_>, name: &str, base: &str, commit: String) -> Result<Pushed> {
    let mut tip = branch.tip().await?;
    for _ in 0..MAX_RACES {
        let seen = match branch.standing(tip.as_deref(), base, &commit).await? {
            Standing::HasTheCommit => return Ok(Pushed::Done { commit }),
            Standing::Movable(seen) => seen,
            Standing::SomeoneElses(other) => {
                return Ok(Pushed::Refused(format!(
                    "`{name}` has commit {other}, which someone else made or changed and this push would \
                     overwrite; merge or delete the branch, or push to another"
                )));
            }
        };
        let Some(reason) = branch.swap(seen.as_deref(), &commit).await? else {
            return Ok(Pushed::Done { commit });
        };
        tip = branch.tip().await?;
        if tip == seen {
            let fix = if reason.contains("shallow update") {
                "the repository lacks the base's history, so bring it up to date with the workspace's source"
            } else {
                "change the repository's rules, or push to another branch"
            };
            return Ok(Pushed::Refused(format!("the server rejected the push to `{name}`: {reason}; {fix}")));
        }
    }
    Err(Error::Git { command: "push", detail: "others keep moving the branch".into() })
}

/// The full name of a branch, if it may have this name.
async fn reference_of(branch: &str) -> Result<Option<String>> {
    let is_odd =
        branch.starts_with('-') || branch.contains(char::is_control) || ["HEAD", "@"].contains(&branch);
    if is_odd || branch.len() > MAX_BRANCH_BYTES {
        return Ok(None);
    }
    let reference = format!("refs/heads/{branch}");
    let answer = Git::isolated("check-ref-format").args([&reference]).answer(1..2).await?;
    Ok(answer.objection.is_none().then_some(reference))
}

async fn tree_of(repo: &Repo, commit: &str) -> Result<String> {
    repo.git("rev-parse").args(["--verify", &format!("{commit}^{{tree}}")]).line_for([]).await
}
