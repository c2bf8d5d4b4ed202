use super::{MODEL, Shop};
use crate::support::Run;

#[test]
fn a_stored_run_forecasts_todays_rows_though_no_target_is_known() {
    let shop = Shop::new(&[("a", "2 4"), ("b", "7 9")]);
    let predict = |more: &[&str]| shop.command(&[&["predict", "--out", "out/today"], more].concat(), &[]).run();
    let predicted = || {
        let sql = "select item, week, round(mean, 3) from today order by 1, 2";
        shop.query(sql, &["tables.Today.path=out/today/sales.parquet"])
    };
    predict(&[]).fails(2, &["no published run"]);
    shop.write("model.adsl", &MODEL.replace("level = 1", "level = avg(Sales.units)"));
    let first = shop.train(&[]);
    shop.sell(&[("a", "20 40"), ("b", "70 90")]);
    let second = shop.train(&[]);

    shop.sell(&[("a", "- - ?"), ("b", "- - ?"), ("c", "- - ?")]);
    predict(&[]).succeeds();
    assert_eq!(predicted(), "a,3,30.0 b,3,80.0 c,3,55.0");
    shop.sell(&[("a", "- - ?"), ("c", "- - 6")]);
    predict(&["--run", first["run"].as_str().unwrap()]).succeeds();
    assert_eq!(predicted(), "a,3,3.0 c,3,6.0");

    predict(&["--run", "yesterday"]).fails(2, &["no run `yesterday`"]);
    shop.write("model.adsl", &format!("{MODEL}param young = 0"));
    predict(&[]).fails(2, &["no values for `young`"]);
    assert_eq!(shop.latest(), second["run"]);
}
