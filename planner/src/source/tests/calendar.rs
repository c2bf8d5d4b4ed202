//! `extend`.

use super::*;

async fn extended(rows: &str, by: &str) -> String {
    let job = format!("S.path = 's.csv'\nT = {{ by = 'S', key = ['t'], extend = {{ {by} }} }}");
    Folder::with(&[("s.csv", &format!("t\n{}", rows.replace(' ', "\n")))]).show(&job).await.replace(" | ", " ")
}

#[tokio::test]
async fn a_calendar_goes_on_from_its_last_key() {
    for (rows, by, expected) in [
        ("2024-02-28 2024-02-28", "days = 2", "t:Date32 2024-02-28 2024-02-29 2024-03-01"),
        ("2025-12-29 2025-12-15", "weeks = 1", "t:Date32 2025-12-15 2025-12-29 2026-01-05"),
        ("2025-01-31 2025-02-28", "months = 2", "t:Date32 2025-01-31 2025-02-28 2025-03-31 2025-04-30"),
        ("2025-01-28 2025-02-28", "months = 1", "t:Date32 2025-01-28 2025-02-28 2025-03-28"),
        ("2025-01-30", "months = 2", "t:Date32 2025-01-30 2025-02-28 2025-03-30"),
        ("5 3", "steps = 2", "t:Int64 3 5 6 7"),
        ("5", "steps = 0", "t:Int64 5"),
        ("", "steps = 2", "t:Int64"),
    ] {
        assert_eq!(extended(rows, by).await, expected);
    }
    assert_has(&extended("202552", "weeks = 2").await, "`steps` for a key of integers");
    assert_has(&extended("1", "week = 2").await, "did you mean `weeks`?");
}

#[tokio::test]
async fn new_rows_are_filled_and_later_queries_see_them() {
    let folder = Folder::with(&[("c.csv", "day,holiday,name\n2025-12-31,1,Eve\n")]);
    let job = "Days = { path = 'c.csv', key = ['day'], extend = { days = 1 }, fill = { holiday = 0 } }
        T.sql = \"select date_part('year', day) as year, holiday, name from Days\"";
    assert_eq!(folder.show(job).await, "year:Int32 holiday:Int64 name:Text | 2025 1 Eve | 2026 0 ∅");
    let days = read(&folder.open(job).await.unwrap(), "Days").await.unwrap();
    assert_eq!(days, "day:Date32 holiday:Int64 name:Text | 2025-12-31 1 Eve | 2026-01-01 ∅ ∅");
}

#[tokio::test]
async fn a_column_tells_the_past_from_the_added_rows() {
    let folder = Folder::with(&[("s.csv", "t\n3\n5\n5\n")]);
    let job = |name| format!("S.path = 's.csv'\nT = {{ by = 'S', key = ['t'], extend.steps = 1, past = '{name}' }}");
    assert_eq!(folder.show(&job("Is_Past")).await, "t:Int64 is_past:Boolean | 3 true | 5 true | 6 false");
    assert_has(&folder.show(&job("t")).await, "has one named `t` already");
}
