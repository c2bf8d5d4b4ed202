//! Two large tables with parameters: in each round, each shard takes its own part of the smaller.

use std::sync::LazyLock;

use serde_json::Value;

use super::site::Site;
use crate::support::Run;

const JOB: &str = r#"
model = "model.adsl"

[tables]
Customer = { by = "Lines", key = ["customer"] }
Product = { by = "Lines", key = ["product"] }

[tables.Lines]
key = ["line"]
sql = """select *, customer % 5 / 5.0 + product % 7 / 7.0 as rating
         from (select value as line, value % 14983 as customer, value * value / 7 % 1000003 % 4999 as product from range(150000))"""

[train]
epochs = 8
batch = 256
shards = 4
rounds = 4
rate = 0.1
"#;

const MODEL: &str = "
observe Lines
param Customer.level = 0
param Product.level = 0
minimize (Customer.level + Product.level - Lines.rating)^2
";

static FINGERPRINT: LazyLock<Value> = LazyLock::new(|| site().undisturbed());

fn site() -> Site {
    Site::of(JOB, MODEL, &FINGERPRINT)
}

#[test]
fn strata_fit_to_the_same_bits_from_disk_and_on_workers_that_share_them_unevenly() {
    let site = site();
    site.embedded().args(["--memory", "0B"]).run().says(&["kept on disk"]);
    site.assert_same_bits();
    let _workers = site.workers(3);
    site.coordinator(3).run().succeeds();
    site.assert_same_bits();
    let loss = site.manifest()["loss"][7].as_f64().unwrap();
    assert!(loss < 0.002, "{loss}");
}

#[test]
fn with_four_strata_under_a_third_as_many_bytes_travel_in_a_round() {
    let site = site();
    let [stratified, in_key_order] = ["train.shuffle=true", "train.shuffle=false"].map(|setting| {
        let plan = site.explain(&["--workers", "4", "--set", setting]);
        assert_eq!(plan.contains("4 strata by Product in 4 shards"), setting.ends_with("true"), "{plan}");
        let workers = plan.split_once("Workers\n").unwrap().1.lines().skip(1);
        workers.map(|line| line.split_whitespace().last().unwrap().parse::<u64>().unwrap()).sum::<u64>()
    });
    assert!(0 < stratified && 3 * stratified < in_key_order, "{stratified} against {in_key_order}");
}

#[test]
fn there_are_none_where_a_customer_keeps_to_one_product_or_a_product_to_one_customer() {
    for (from, to) in [
        ("value * value / 7 % 1000003", "value % 14983"),
        ("value % 14983", "case when value < 6000 then value else value * value / 7 % 1000003 % 4999 % 12 end"),
    ] {
        let site = site();
        site.edit("job.toml", from, to);
        let plan = site.explain(&[]);
        assert!(plan.contains("placed by Customer") && plan.contains("no strata"), "{plan}");
    }
}
