//! README.md and the pages under docs, held to the product.

mod commands;
mod examples;
mod links;

use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use crate::support::*;

#[derive(Default)]
struct Page {
    file: PathBuf,
    /// Those of its headings, as GitHub makes them.
    anchors: Vec<String>,
    links: Vec<String>,
    code_spans: Vec<String>,
    blocks: Vec<Block>,
}

struct Block {
    language: String,
    /// That of the heading above it.
    anchor: String,
    text: String,
}

fn pages() -> Vec<Page> {
    let files = sources("docs", "md").into_iter().map(|(file, _)| file);
    files.chain([in_repository("README.md")]).map(|file| Page::read(&file)).collect()
}

impl Page {
    fn read(file: &Path) -> Self {
        let mut page = Self { file: file.canonicalize().unwrap(), ..Self::default() };
        let (mut words, mut language) = (String::new(), String::new());
        for event in Parser::new_ext(&fs::read_to_string(file).unwrap(), Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.into_string())
                }
                Event::Start(Tag::Heading { .. }) => words.clear(),
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info))) => {
                    (words, language) = (String::new(), info.into_string())
                }
                Event::Text(text) => words += &text,
                Event::Code(code) => {
                    words += &code;
                    page.code_spans.push(code.into_string());
                }
                Event::End(TagEnd::Heading(_)) => {
                    let anchor = words.to_lowercase().replace(' ', "-");
                    page.anchors
                        .push(anchor.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), ""));
                }
                Event::End(TagEnd::CodeBlock) => page.blocks.push(Block {
                    language: std::mem::take(&mut language),
                    anchor: page.anchors.last().cloned().unwrap_or_default(),
                    text: words.clone(),
                }),
                _ => {}
            }
        }
        page
    }

    fn blocks_in(&self, language: &'static str) -> impl Iterator<Item = &Block> {
        self.blocks.iter().filter(move |block| block.language == language)
    }

    fn name(&self) -> impl std::fmt::Display {
        self.file.display()
    }
}
