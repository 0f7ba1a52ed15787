//! The manual's pages, and the blocks of code in them.

use std::fs;

use crate::root;

pub struct Block {
    /// Its page and its line.
    pub place: String,
    pub language: String,
    pub text: String,
}

/// `page` is its path in the project.
pub fn blocks_of(page: &str) -> Vec<Block> {
    let (text, mut blocks) = (fs::read_to_string(root().join(page)).expect("a page"), Vec::new());
    let mut lines = text.lines().zip(1..);
    while let Some((language, number)) = lines.find_map(|(line, number)| Some((line.strip_prefix("```")?, number))) {
        let text = lines.by_ref().take_while(|(line, _)| *line != "```").map(|(line, _)| format!("{line}\n")).collect();
        blocks.push(Block { place: format!("{page}:{number}"), language: language.to_owned(), text });
    }
    blocks
}

pub fn pages() -> Vec<String> {
    let names = fs::read_dir(root().join("docs")).expect("the manual").flatten().map(|entry| entry.file_name());
    let pages = names.map(|name| format!("docs/{}", name.display())).filter(|page| page.ends_with(".md"));
    pages.chain(["README.md".to_owned()]).collect()
}

/// There is at least one.
pub fn snippets(language: &str) -> Vec<Block> {
    let found: Vec<_> = pages().iter().flat_map(|page| blocks_of(page)).filter(|it| it.language == language).collect();
    assert!(!found.is_empty(), "the manual has no snippet of {language}");
    found
}
