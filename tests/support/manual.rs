//! The examples in the manual.

use super::repository;

/// The language and the text of each block of code on a page.
pub fn blocks(page: &str) -> Vec<(String, String)> {
    let page = std::fs::read_to_string(repository(page)).unwrap();
    let blocks = page.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap());
    blocks.map(|(language, text)| (language.to_owned(), text.to_owned())).collect()
}

/// Each block of code in `language` on a page, with the `text` block after it, which is what it prints.
pub fn examples(page: &str, language: &str) -> Vec<(String, String)> {
    let blocks = blocks(page);
    let starts = (0..blocks.len()).filter(|&index| blocks[index].0 == language);
    let examples: Vec<_> = starts
        .map(|index| match &blocks[index..] {
            [(_, code), (next, printed), ..] if next == "text" => (code.to_owned(), printed.to_owned()),
            _ => panic!("this example does not say what it prints:\n{}", blocks[index].1),
        })
        .collect();
    assert!(!examples.is_empty());
    examples
}
