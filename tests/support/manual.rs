//! The examples in the manual.

use super::repository;

/// Each block of code in `language` on a page, with the `text` block after it, which is what it prints.
pub fn examples(page: &str, language: &str) -> Vec<(String, String)> {
    let page = std::fs::read_to_string(repository(page)).unwrap();
    let blocks: Vec<(&str, &str)> =
        page.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap()).collect();
    let starts = (0..blocks.len()).filter(|&index| blocks[index].0 == language);
    let examples: Vec<_> = starts
        .map(|index| match blocks[index..] {
            [(_, code), ("text", printed), ..] => (code.to_owned(), printed.to_owned()),
            _ => panic!("this example does not say what it prints:\n{}", blocks[index].1),
        })
        .collect();
    assert!(!examples.is_empty());
    examples
}
