//! All that the manual points to is there.

use super::*;

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let mut broken = Vec::new();
    for page in pages() {
        for link in page.links.iter().filter(|link| !link.contains("://")) {
            let (path, anchor) = link.split_once('#').unwrap_or((link, ""));
            let file =
                if path.is_empty() { page.file.clone() } else { page.file.parent().unwrap().join(path) };
            if !(file.exists()
                && (anchor.is_empty() || Page::read(&file).anchors.iter().any(|has| has == anchor)))
            {
                broken.push(format!("{}: {link}", page.name()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_index_and_the_readme_lead_to_every_page() {
    for (index, folder) in [("docs/README.md", ""), ("README.md", "docs/")] {
        let links = Page::read(&in_repository(index)).links;
        for page in pages().iter().filter(|page| !page.file.ends_with("README.md")) {
            let link = format!("{folder}{}", page.file.file_name().unwrap().display());
            assert!(links.contains(&link), "{index} lacks {link}");
        }
    }
}

#[test]
fn every_test_that_a_guarantee_names_exists() {
    let code: String =
        ["crates", "tests"].iter().flat_map(|folder| sources(folder, "rs")).map(|(_, code)| code).collect();
    let mut tests = Page::read(&in_repository("docs/guarantees.md")).code_spans;
    tests.retain(|span| span.split('_').count() > 4);
    assert!(!tests.is_empty());
    tests.retain(|test| !code.contains(&format!("fn {test}(")));
    assert!(tests.is_empty(), "{tests:#?}");
}
