//! `init`.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use icu_normalizer::DecomposingNormalizerBorrowed;
use serde::Serialize;

use crate::failure::{Failure, Result};

const FILES: [(&str, &str); 3] = [
    ("pack.toml", include_str!("starter/pack.toml")),
    ("script.toml", include_str!("starter/script.toml")),
    ("tests/greets.toml", include_str!("starter/tests/greets.toml")),
];
const STARTERS_NAME: &str = "starter";

#[derive(Serialize)]
pub struct Started {
    pub name: String,
    pub files: Vec<PathBuf>,
}

pub fn init(folder: &Path) -> Result<Started> {
    let files = Vec::from(FILES.map(|(path, _)| folder.join(path)));
    if let Some(taken) = files.iter().find(|file| file.symlink_metadata().is_ok()) {
        return Err(Failure::new(format!("{} exists already", taken.display()), "give another folder"));
    }
    let write = || {
        fs::create_dir_all(folder.join("tests"))?;
        let name = name_after(&folder.canonicalize()?);
        for (file, (_, text)) in files.iter().zip(FILES) {
            File::create_new(file)?.write_all(text.replace(STARTERS_NAME, &name).as_bytes())?;
        }
        io::Result::Ok(name)
    };
    let name = write().map_err(|error| {
        Failure::bad_input(
            format!("cannot write into {}: {error}", folder.display()),
            "give a folder that you can write to",
        )
    })?;
    Ok(Started { name, files })
}

fn name_after(folder: &Path) -> String {
    let own = folder.file_name().unwrap_or_default().to_string_lossy();
    let own = DecomposingNormalizerBorrowed::new_nfd().normalize(&own).replace(is_an_accent, "");
    let words = own.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| !word.is_empty());
    match Vec::from_iter(words).join("-") {
        name if name.is_empty() => STARTERS_NAME.into(),
        name => format!("{name:.64}"),
    }
}

fn is_an_accent(c: char) -> bool {
    ('\u{300}'..='\u{36f}').contains(&c)
}
