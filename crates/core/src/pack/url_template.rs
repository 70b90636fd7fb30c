//! The URLs that a pack declares. What the model wrote cannot choose a host, or leave its place in the path.

use url::Url;

use super::read::Reader;
use super::spanned::Spanned;
use super::syntax;
use super::tool::Unfit;
use super::variables::sees;
use crate::ids::Name;
use crate::mistake::Mistake;
use crate::template::{Escape, Scope, Template};

pub enum UrlTemplate {
    Fixed(Url),
    /// `origin` does not see the arguments, and `rest` encodes every value.
    Filled {
        origin: Template,
        rest: Template,
    },
}

impl UrlTemplate {
    pub fn read(reader: &Reader<'_>, text: &syntax::Text, sees: &[&str]) -> Result<Self, Mistake> {
        let (origin, rest) = text.get_ref().split_at(origin_length(text.get_ref()));
        let part = |part: &str| Spanned::new(text.span(), part.to_owned());
        let origin = reader.address(&part(origin), sees::HOST).map_err(|mistake| Mistake {
            fix: format!(
                "{}; other values can fill only the path and the query, after a `/` or `?`",
                mistake.fix
            ),
            ..mistake
        })?;
        reader.uses.hosts.borrow_mut().extend(reader.params_in_the_host_of(text));
        let rest = reader.template(&part(rest), Escape::Url, sees)?;
        let parse = |url| {
            web_url(url).or_else(|Unfit(cause)| {
                reader.refuse(text.span(), cause, "write one like `https://example.com/path`")
            })
        };
        match (origin.literal(), rest.literal()) {
            (Some(_), Some(_)) => return parse(text.get_ref()).map(Self::Fixed),
            (Some(origin), None) => drop(parse(origin)?),
            (None, _) => {}
        }
        Ok(Self::Filled { origin, rest })
    }

    pub fn render<'s>(&self, scope: impl Fn() -> &'s Scope) -> Result<Url, Unfit> {
        match self {
            Self::Fixed(url) => Ok(url.clone()),
            Self::Filled { origin, rest } => {
                let rest = rest.render(scope())?;
                // No encoding protects these: URL parsers resolve `%2E%2E` too.
                let path = rest.split(['?', '#']).next().unwrap_or_default();
                if path.split('/').any(|segment| segment == "." || segment == "..") {
                    return Err(Unfit("`.` and `..` cannot be parts of a URL's path".into()));
                }
                let origin = origin.render(scope())?;
                // If it had no host, the start of `rest` would be taken for one.
                web_url(&origin)?;
                web_url(&(origin + &rest))
            }
        }
    }
}

impl Reader<'_> {
    /// Those that can have any value.
    pub(super) fn params_in_the_host_of(&self, url: &syntax::Text) -> Vec<Name> {
        let origin = &url.get_ref()[..origin_length(url.get_ref())];
        let code = origin.split('{').skip(1).filter_map(|tag| tag.split('}').next());
        let words = Vec::from_iter(
            code.flat_map(|code| code.split(|c: char| !c.is_alphanumeric() && !"-_".contains(c))),
        );
        let named = self.pack.params.iter().filter(|&(name, _)| words.contains(&&**name));
        named.filter(|(_, param)| param.get_ref().choices.is_none()).map(|(name, _)| name.clone()).collect()
    }
}

/// How much of a URL's template comes before its path, query or fragment.
fn origin_length(template: &str) -> usize {
    let mut depth = 0;
    for (at, byte) in template.bytes().enumerate() {
        let ends_scheme =
            template.as_bytes()[..at].ends_with(b":") || template.as_bytes()[..at].ends_with(b":/");
        match byte {
            b'{' => depth += 1,
            b'}' => depth -= 1,
            b'/' if ends_scheme => {}
            b'/' | b'?' | b'#' if depth == 0 => return at,
            _ => {}
        }
    }
    template.len()
}

fn web_url(text: &str) -> Result<Url, Unfit> {
    match Url::parse(text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        Ok(_) => Err(Unfit("the URL is neither http nor https".into())),
        Err(error) => Err(Unfit(format!("the URL is not valid ({error})"))),
    }
}
