//! `test`: runs a pack's own cases on a real node, with a stand-in for all that lies outside it.

pub mod case;
mod fit;
mod play;
mod stage;
mod theatre;

use std::path::Path;
use std::sync::Arc;

use serde::Serialize;
use tenure_core::mistake::{Document, Mistake};
use tenure_core::pack::Pack;
use tenure_core::view::RunView;

use self::case::Case;
pub use self::fit::Mismatch;
use self::play::Play;
use self::theatre::Theatre;
use crate::args::{Common, Test};
use crate::config::Config;
use crate::failure::{Failure, Result};
use crate::signals::Signals;
use crate::{pack_folder, terminal};

#[derive(Serialize)]
pub struct Results {
    pub passed: usize,
    pub failed: usize,
    pub cases: Vec<Verdict>,
}

#[derive(Serialize)]
pub struct Verdict {
    pub name: String,
    pub passed: bool,
    /// Where the case and the run parted, in words.
    pub faults: Vec<String>,
    pub mismatches: Vec<Mismatch>,
    pub run: RunView,
}

pub async fn test(common: &Common, config: &Config, options: Test) -> Result<Results> {
    let pack = pack_folder::read(&options.pack, &config.limits)?;
    let cases = cases(&pack, &options.cases).map_err(|mistake| pack_folder::place(&options.pack, mistake))?;
    let mut signals = Signals::listen();
    let theatre = Theatre::open(common, config, &pack.manifest).await?;
    let play_all = async {
        theatre.publish(&pack).await?;
        let mut verdicts = Vec::new();
        for case in &cases {
            let verdict = Play::begin(&theatre, &pack, case).await?.finish(options.logs).await?;
            if !common.json {
                terminal::print(&terminal::verdict(&verdict));
            }
            verdicts.push(verdict);
        }
        Ok(verdicts)
    };
    let verdicts: Result<Vec<Verdict>> = tokio::select! {
        verdicts = play_all => verdicts,
        _ = signals.next() => Err(Failure::new("stopped before every case had run", "run the tests again")),
    };
    theatre.close().await;
    let cases = verdicts?;
    let passed = cases.iter().filter(|case| case.passed).count();
    Ok(Results { passed, failed: cases.len() - passed, cases })
}

/// Those with the `wanted` names, or else all.
fn cases(pack: &Pack, wanted: &[String]) -> Result<Vec<Arc<Case>>, Mistake> {
    let all = pack.files.iter().filter_map(|(path, file)| Some((case::name_of(path)?, path, file)));
    let names: Vec<_> = all.clone().map(|(name, ..)| name).collect();
    if names.is_empty() {
        return Err(Mistake::new(
            "the pack has no cases",
            "add `tests/NAME.toml`; `tenure init` writes an example",
        ));
    }
    let wanted: Vec<_> = wanted.iter().map(|name| without_folder_and_ending(name)).collect();
    if let Some(unknown) = wanted.iter().find(|name| !names.contains(name)) {
        return Err(Mistake::unknown("case", unknown, &names));
    }
    all.filter(|(name, ..)| wanted.is_empty() || wanted.contains(name))
        .map(|(name, path, file)| Case::read(name, Document::new(path, &file.content)?, pack).map(Arc::new))
        .collect()
}

fn without_folder_and_ending(case: &str) -> &str {
    let name = Path::new(case).file_name().and_then(|name| name.to_str()).unwrap_or(case);
    name.strip_suffix(".toml").unwrap_or(name)
}
