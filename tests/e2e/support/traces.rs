//! What commands leave in a world: events, files and processes.

use std::fs;
use std::path::PathBuf;

use serde_json::Value;
use zstd::zstd_safe::{MAGICNUMBER, find_frame_compressed_size};

use super::World;

const ZSTD_MAGIC: [u8; 4] = MAGICNUMBER.to_le_bytes();

impl World {
    /// The lines of a run's logs that are of one type.
    #[track_caller]
    pub fn events(&self, run: &Value, kind: &str) -> Vec<Value> {
        let lines = self.run(&format!("logs {} --json", run["id"])).ok().json_lines();
        lines.into_iter().filter(|line| line["type"] == kind).collect()
    }

    /// Every file below one of the world's folders. It may be changing meanwhile.
    pub fn files_in(&self, folder: &str) -> Vec<PathBuf> {
        let entries = ignore::WalkBuilder::new(self.path(folder)).standard_filters(false).build().flatten();
        let files = entries.filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()));
        files.map(ignore::DirEntry::into_path).collect()
    }

    /// The text of each of those files, with that of each compressed message in it.
    pub fn texts_in(&self, folder: &str) -> Vec<String> {
        let text = |mut bytes: Vec<u8>| {
            let frames = (0..bytes.len()).map(|at| &bytes[at..]).filter(|rest| rest.starts_with(&ZSTD_MAGIC));
            let unpack = |rest: &[u8]| zstd::decode_all(&rest[..find_frame_compressed_size(rest).ok()?]).ok();
            let unpacked: Vec<u8> = frames.filter_map(unpack).flatten().collect();
            bytes.extend(unpacked);
            String::from_utf8_lossy(&bytes).into_owned()
        };
        self.files_in(folder).iter().filter_map(|file| fs::read(file).ok()).map(text).collect()
    }

    /// Whether any workspace in the data folder has a file of this name.
    pub fn has_workspace_with(&self, name: &str) -> bool {
        self.files_in("data/workspaces").iter().any(|file| file.ends_with(name))
    }

    /// How many live processes have their working folder in the world.
    pub fn processes(&self) -> usize {
        let (root, all) = (self.path("").canonicalize().unwrap(), fs::read_dir("/proc").unwrap().flatten());
        let folders = all.filter_map(|process| fs::read_link(process.path().join("cwd")).ok());
        folders.filter(|folder| folder.starts_with(&root)).count()
    }
}
