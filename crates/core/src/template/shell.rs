//! Values in the script of `sh -c`, each quoted to suit the place where it stands.

/// Where the script written so far ends, as a shell would read it.
#[derive(Clone, Copy, Default)]
pub(super) struct ShellPlace {
    quotes: Quotes,
    /// The last byte, unless it was escaped or between single quotes.
    last: u8,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Quotes {
    #[default]
    None,
    Single,
    Double,
    /// Substitutions, here-documents and comments have rules of their own, which are not followed here.
    Unknown,
}

impl ShellPlace {
    pub fn after(self, &byte: &u8) -> Self {
        let quotes = match (self.quotes, self.last, byte) {
            (Quotes::Single, _, b'\'') => return Self::default(),
            (Quotes::Single | Quotes::Unknown, ..) => return self,
            // The shell takes this pair out, which may join `$` to `(`.
            (_, b'\\', b'\n') => Quotes::Unknown,
            (_, b'\\', _) => return Self { last: 0, ..self },
            (_, _, b'`') | (_, b'$', b'(' | b'{' | b'[') => Quotes::Unknown,
            (Quotes::None, _, b'#') | (Quotes::None, b'$', b'\'') => Quotes::Unknown,
            (Quotes::None, b'<', b'<') | (Quotes::None, b'(', b'(') => Quotes::Unknown,
            (Quotes::None, _, b'\'') => return Self { quotes: Quotes::Single, last: 0 },
            (Quotes::None, _, b'"') => Quotes::Double,
            (Quotes::Double, _, b'"') => Quotes::None,
            (quotes, ..) => quotes,
        };
        Self { quotes, last: byte }
    }

    /// None if no quoting is sure to keep the value data here.
    pub fn quote(self, value: &str) -> Option<String> {
        let is_a_plain_word =
            !value.is_empty() && value.chars().all(|c| c.is_alphanumeric() || "-_./:,@%+".contains(c));
        match self.quotes {
            _ if is_a_plain_word => Some(value.into()),
            _ if matches!(self.last, b'$' | b'\\') => None,
            Quotes::None => Some(format!("'{}'", value.replace('\'', r"'\''"))),
            Quotes::Single => Some(value.replace('\'', r"'\''")),
            Quotes::Double => Some(format!("\"'{}'\"", value.replace('\'', r"'\''"))),
            Quotes::Unknown => None,
        }
    }
}
