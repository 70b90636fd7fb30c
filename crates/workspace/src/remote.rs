//! Fetches from a repository whose URL and reference are data that anyone may have written.

use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use tenure_core::digest::Digest;
use tenure_core::redact::Redactor;
use url::Url;

use crate::error::{Error, Result};
use crate::git::Git;
use crate::repo::Repo;

pub struct Remote<'a> {
    pub url: &'a str,
    reference: &'a str,
    token: Option<&'a str>,
}

impl<'a> Remote<'a> {
    pub fn new(url: &'a str, reference: Option<&'a str>, token: Option<&'a str>) -> Result<Self> {
        let reference = reference.filter(|reference| !reference.is_empty()).unwrap_or("HEAD");
        let is_odd = |text: &str| text.starts_with('-') || text.contains(char::is_control);
        let names_a_helper = url.split_once("::").is_some_and(|(before, _)| !before.contains(['/', '[']));
        // No reason repeats the text that it refuses, which may hold a password.
        let refusal = if url.is_empty() || is_odd(url) || names_a_helper {
            "`git` must be a path, or a URL for https, http, ssh, git or file"
        } else if Url::parse(url).is_ok_and(|url| url.password().is_some()) {
            "the URL holds a password; make it a secret, and name that in `auth`"
        } else if is_odd(reference)
            || reference.starts_with('+')
            || reference.contains([' ', ':', '*', '^', '~'])
        {
            "`ref` must be a branch, a tag or a full commit id"
        } else {
            return Ok(Self { url, reference, token });
        };
        Err(Error::BadSource(refusal.to_owned()))
    }

    /// Brings the last `depth` commits into `clone`, and gives the id of the newest.
    pub async fn fetch(&self, clone: &Repo, depth: u32, redactor: &Redactor) -> Result<String> {
        // A ref for each reference, so that a killed process's fetch cannot swap the answer for another.
        let local = format!("refs/pins/{}", Digest::of(self.reference.as_bytes()));
        let git = self
            .git("fetch", clone)
            .args(["--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head"])
            .args([&format!("--depth={depth}"), "--", self.url, &format!("+{}:{local}", self.reference)])
            .set("gc.autoDetach", "false")
            .set("maintenance.autoDetach", "false");
        let fetched = async {
            git.output().await?;
            clone.git("rev-parse").args(["--verify", &format!("{local}^{{commit}}")]).output().await
        };
        match fetched.await {
            Ok(commit) => Ok(String::from_utf8_lossy(&commit).trim_end().to_owned()),
            Err(Error::Git { detail, .. }) => {
                let [url, reference, detail] = [self.url, self.reference, &detail]
                    .map(|text| redactor.redacted(self.without_token(text)));
                Err(Error::Fetch { url, reference, detail })
            }
            Err(other) => Err(other),
        }
    }

    /// A command that talks to this remote on behalf of `repo`.
    pub fn git(&self, name: &'static str, repo: &Repo) -> Git {
        let git = Git::as_user(name)
            .env("GIT_DIR", repo.dir())
            .env("GIT_ALLOW_PROTOCOL", "https:http:ssh:git:file")
            .set("http.lowSpeedLimit", "1")
            .set("http.lowSpeedTime", "120");
        self.authenticate(never_prompting(git))
    }

    /// Git repeats what the server says, and a server can repeat the token.
    pub fn without_token(&self, text: &str) -> String {
        Redactor::new(self.token).redacted(text)
    }

    fn authenticate(&self, git: Git) -> Git {
        let over_http = Url::parse(self.url).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let Some((url, token)) = over_http.zip(self.token) else { return git };
        let user = Some(url.username()).filter(|user| !user.is_empty()).unwrap_or("x-access-token");
        let header = format!("Authorization: Basic {}", STANDARD.encode(format!("{user}:{token}")));
        // Keys for this URL only, in case the user's config rewrites it. Git would send the header on
        // to wherever a redirect leads. A refused token must not fall back on the user's own.
        git.set(&format!("http.{url}.extraHeader"), &header)
            .set(&format!("http.{url}.followRedirects"), "false")
            .set("credential.helper", "")
    }
}

/// Whether git could take `url` for a path within one of `folders`, or for one that cannot be told.
pub fn may_lie_in(url: &str, folders: &[PathBuf]) -> bool {
    let path = match (url.strip_prefix("file://"), url.strip_prefix('~')) {
        // Git passes over the host, and gives `?` and `#` no meaning.
        (Some(rest), _) => {
            let path = &rest[rest.find('/').unwrap_or(rest.len())..];
            PathBuf::from(&*percent_encoding::percent_decode_str(path).decode_utf8_lossy())
        }
        (_, Some(rest)) => match std::env::home_dir().zip(rest.strip_prefix('/')) {
            Some((home, rest)) => home.join(rest.trim_start_matches('/')),
            None => return true,
        },
        _ if url.split_once(':').is_some_and(|(before, _)| !before.contains('/')) => return false,
        _ => std::path::absolute(url).unwrap_or_default(),
    };
    // Git tries endings such as `.git` on a path that does not exist.
    let real = path.ancestors().find_map(|path: &Path| path.canonicalize().ok()).unwrap_or_default();
    folders.iter().filter_map(|folder| folder.canonicalize().ok()).any(|folder| real.starts_with(folder))
}

fn never_prompting(git: Git) -> Git {
    git.env("GIT_TERMINAL_PROMPT", "0")
        .env("GIT_ASKPASS", "")
        .env("GCM_INTERACTIVE", "never")
        .env("SSH_ASKPASS", "false")
        .env("SSH_ASKPASS_REQUIRE", "force")
}
