//! The Adsl, the adjoint and the formulas of each conformance case, against the files in `tests/printed`.
//!
//! `UPDATE_EXPECT=1 tests/run printed` writes them anew, so that a change to the compiler shows as a diff.

use crate::support::{Run, Trial, repository};

#[test]
fn each_case_prints_what_its_file_says() {
    let cases = Vec::from_iter(std::fs::read_dir(repository("tests/cases")).unwrap().map(Result::unwrap));
    assert!(cases.len() >= 10);
    for case in cases {
        let trial = Trial::copy_of(case.path().to_str().unwrap());
        let printed = trial.command(&["explain", "--adsl", "--gradient"]).run().succeeds();
        let file = repository("tests/printed").join(case.file_name()).with_extension("txt");
        expect_test::expect_file![file].assert_eq(&printed);
    }
}
