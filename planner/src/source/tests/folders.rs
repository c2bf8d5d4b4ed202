//! Tables that are spread over files.

use arrow::array::{Decimal128Array, Int32Array, Int64Array};

use super::*;
use crate::source::format::BATCH_ROWS;

#[tokio::test]
async fn daily_files_are_matched_by_name() {
    let folder = Folder::with(&[
        ("s [1]/1.csv", "id,units\n1,3\n"),
        ("s [1]/2.csv", "Units;ID;promo\n2,5;2.0;1\n"),
        ("s [1]/3.csv", "id,units\n"),
        ("s [1]/4.csv", "\n"),
        ("s [1]/5.parquet", ""),
        ("s [1]/_SUCCESS", "done"),
        ("s [1]/.1.csv.crc", "x"),
        ("s [1]/_temporary/6.csv", "id,units\n9,9\n"),
    ]);
    let units = Decimal128Array::from(vec![100_000_000_000_000_000]).with_precision_and_scale(38, 18).unwrap();
    folder.write_parquet("s [1]/7.parquet", [("id", array(Int32Array::from(vec![3]))), ("units", array(units))]);
    folder.write_parquet("s [1]/8.parquet", [("id", array(Int64Array::from(vec![5_000_000_000])))]);
    assert_eq!(
        folder.show("T = { path = 's [1]', key = ['id'] }").await,
        "id:Int64 units:Float64 promo:Int64 | 1 3.0 ∅ | 2 2.5 1 | 3 0.1 ∅ | 5000000000 ∅ ∅"
    );
    assert_eq!(folder.show("T.path = 's [1]/[13].*'").await, "id:Int64 units:Int64 | 1 3");
}

#[tokio::test]
async fn hive_folders_are_columns() {
    let folder = Folder::with(&[
        ("s/Day=2025-01-01/shop=a%2Fb/part.csv", "x\n1\n2\n"),
        ("s/Day=2025-01-02/shop=__HIVE_DEFAULT_PARTITION__/part.csv", "x\n3\n"),
    ]);
    let all = "x:Int64 day:Date32 shop:Text | 1 2025-01-01 a/b | 2 2025-01-01 a/b | 3 2025-01-02 ∅";
    assert_eq!(folder.show("T.path = 's'").await, all);
    assert_eq!(folder.show("T.path = 's/**/*'").await, all);
    assert_eq!(folder.show("S.path = 's'\nT.sql = 'select count(day) as n from S'").await, "n:Int64 | 3");
}

#[tokio::test]
async fn every_row_of_every_file_has_a_say_in_the_type() {
    let long = format!("x\n{}0.5\n", "1\n".repeat(BATCH_ROWS + 9));
    let folder = Folder::with(&[("long.csv", &long), ("d/a.csv", "d\n03/04/2025\n"), ("d/b.csv", "d\n13/04/2025\n")]);
    assert_eq!(folder.show("S.path = 'long.csv'\nT.sql = 'select sum(x) as x from S'").await, "x:Float64 | 65545.5");
    assert_eq!(folder.show("T.path = 'd'").await, "d:Date32 | 2025-04-03 | 2025-04-13");
}

#[tokio::test]
async fn a_stray_file_is_named() {
    let folder = Folder::with(&[("s/a.csv", "id,x\n1,2\n"), ("s/notes.txt", "Read me\nfirst\n"), ("u/a.pdf", "x")]);
    assert_has(&folder.show("T = { path = 's', key = ['id'] }").await, "s/notes.txt lacks the key column `id`");
    assert_has(&folder.show("T.path = 's'").await, "s/notes.txt lacks every column of s/a.csv");
    assert_has(&folder.show("T.path = 'u'").await, "u/a.pdf: its extension names no format");
}

#[tokio::test]
async fn a_join_holds_the_smaller_table_in_memory() {
    let folder = Folder::with(&[("big.csv", "k\n1\n1\n2\n"), ("small.csv", "k\n1\n")]);
    let sources = folder.open("Big.path = 'big.csv'\nSmall.path = 'small.csv'").await.unwrap();
    let plan = query(&sources, "explain select * from Big join Small using (k)").await;
    assert!(plan.find("table=Small").unwrap() < plan.find("table=Big").unwrap(), "{plan}");
}

#[tokio::test]
async fn a_file_that_changes_or_goes_while_it_is_read_is_named() {
    let folder = Folder::with(&[("t/a.csv", "id\n1\n"), ("t/b.csv", "id\n2\n")]);
    let sources = folder.open("T = { path = 't' }").await.unwrap();
    folder.write("t/c.csv", "id\n3\n");
    assert_eq!(sources.check_unchanged().await, Ok(()));
    std::fs::remove_file(folder.0.path().join("t/b.csv")).unwrap();
    assert!(sources.check_unchanged().await.unwrap_err().to_string().contains("b.csv changed while it was read"));
    folder.write("t/a.csv", "id\n7\n");
    assert!(sources.check_unchanged().await.unwrap_err().to_string().contains("a.csv changed while it was read"));
}
