//! `check`, and the reading of a standing launch's file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;
use tenure_controller::api::Revision;
use tenure_core::limits::Limits;
use tenure_core::mistake::{Document, Mistake};
use tenure_core::pack::{PACK_FILE, Pack};
use tenure_core::standing::{Definition, Filter, KeyTemplate};
use toml::Spanned;

use crate::args::Common;
use crate::{pack_folder, terminal, user_file};

/// Where a standing launch's file names its pack and that pack's parameters.
#[derive(Deserialize)]
struct Places {
    pack: Spanned<String>,
    #[serde(default)]
    params: BTreeMap<Spanned<String>, Value>,
    key: Option<Spanned<KeyTemplate>>,
    #[serde(default)]
    triggers: Vec<TriggerPlaces>,
}

#[derive(Deserialize)]
struct TriggerPlaces {
    #[serde(rename = "if")]
    filter: Option<Spanned<Filter>>,
}

pub fn check(common: &Common, path: &Path, limits: &Limits) -> Result<(), Mistake> {
    if path.is_file() && !path.ends_with(PACK_FILE) {
        let definition = standing_launch(path, Some(limits))?;
        super::print(common, &definition, |definition| format!("{} has no mistakes\n", definition.name));
    } else {
        let Pack { manifest, doubts, .. } = pack_folder::read(path, limits)?;
        for doubt in doubts {
            terminal::note(&format!("note: {}", pack_folder::place(path, doubt).with_fix()));
        }
        let checked = Revision { name: manifest.name, revision: manifest.revision };
        super::print(common, &checked, |Revision { name, revision }| {
            format!("{name}@{revision:.12} has no mistakes\n")
        });
    }
    Ok(())
}

/// With `limits`, a pack that it names by its folder is read too, and must take its parameters.
pub fn standing_launch(file: &Path, limits: Option<&Limits>) -> Result<Definition, Mistake> {
    let (shown, bytes) =
        (file.display().to_string(), user_file::read(file, "it", "give the TOML file of a standing launch")?);
    let document = Document::new(&shown, &bytes)?;
    let definition: Definition = document.parse_toml()?;
    let folder: Option<PathBuf> = pack_folder::named(&file.with_file_name(""), Path::new(&definition.pack));
    if let Some((folder, limits)) = folder.zip(limits) {
        let Places { pack, params, key, triggers } = document.parse_toml()?;
        let manifest = pack_folder::read(&folder, limits)?.manifest;
        manifest.check_written(document, &params)?;
        manifest.complete(definition.params.clone()).map_err(|mistake| document.at(pack.span(), mistake))?;
        let key = key.map(|key| (key.span(), key.get_ref().variables()));
        let filters = triggers.into_iter().filter_map(|trigger| trigger.filter);
        for (span, reads) in key.into_iter().chain(filters.map(|it| (it.span(), it.get_ref().variables()))) {
            manifest.check_reads(&reads).map_err(|mistake| document.at(span, mistake))?;
        }
    }
    Ok(definition)
}
