//! A job that is large enough to be divided: order lines in many files and in no order, and a parameter for each of
//! many customers, so that most rows are owned by one shard.

use std::fs::{self, File};
use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;
use serde_json::Value;

use super::site::Site;

pub const LINES: i64 = 36_000;
pub const FILES: i64 = 4;
const CUSTOMERS: i64 = 17_000;

const JOB: &str = r#"
model = "model.adsl"
vars = { data = "data" }

[tables]
Lines = { path = "${data}/lines", key = ["line"] }
Customer = { path = "${data}/customers.parquet", key = ["customer"] }
Product = { by = "Lines", key = ["product"] }

[train]
epochs = 2
batch = 256
shards = 11
rounds = 2
finish = 40
checkpoint_seconds = 0
"#;

const MODEL: &str = "
observe Lines
target Lines.quantity
param Customer.level = 0
param Product.level = log(avg(Lines.quantity * Lines.paid) + 0.1) in [-0.2 ..]
param elasticity = 0
predict Lines.mean = exp(Customer.level + Product.level + elasticity * log(Lines.paid / Customer.income))
minimize -loglik.poisson(Lines.mean, Lines.quantity)
penalize Customer.level^2
";

static FINGERPRINT: LazyLock<Value> = LazyLock::new(|| Site::warehouse().undisturbed());

/// A line's key, and its customer's.
pub type Keys = (String, String);

impl Site {
    pub fn warehouse() -> Self {
        Self::warehouse_with(|_, keys| keys)
    }

    /// `change` gets each line's place in the files.
    pub fn warehouse_with(change: impl Fn(i64, Keys) -> Keys) -> Self {
        let (site, customer) = (Self::of(JOB, MODEL, &FINGERPRINT), |number: i64| format!("C-{number}"));
        let incomes = Float64Array::from_iter_values((0..CUSTOMERS).map(|number| 1.0 + (number % 9) as f64 / 7.0));
        let customers = StringArray::from_iter_values((0..CUSTOMERS).map(customer));
        site.write_parquet(
            "data/customers.parquet",
            [("customer", Arc::new(customers)), ("income", Arc::new(incomes))],
        );
        fs::create_dir(site.path("data/lines")).unwrap();
        for file in 0..FILES {
            let places = file * LINES / FILES..(file + 1) * LINES / FILES;
            let numbers = Vec::from_iter(places.clone().map(|place| place * 7919 % LINES));
            let keys = places
                .zip(&numbers)
                .map(|(place, n)| change(place, (format!("order line {n:06}"), customer(n * n % 16_993))));
            let (lines, customers): (Vec<_>, Vec<_>) = keys.unzip();
            let integers =
                |cell: fn(i64) -> i64| Arc::new(Int64Array::from_iter_values(numbers.iter().copied().map(cell)));
            let columns: [(&str, ArrayRef); 6] = [
                ("line", Arc::new(StringArray::from(lines))),
                (
                    "note",
                    Arc::new(StringArray::from_iter_values(numbers.iter().map(|n| format!("{:040}", n * n * 977)))),
                ),
                ("customer", Arc::new(StringArray::from(customers))),
                ("product", integers(|n| n % 601 % (1 + n % 307))),
                (
                    "paid",
                    Arc::new(Float64Array::from_iter_values(numbers.iter().map(|n| 0.5 + (n % 101) as f64 / 99.0))),
                ),
                ("quantity", integers(|n| n % 5 * (n % 3) / 2)),
            ];
            site.write_parquet(&format!("data/lines/{file}.parquet"), columns);
        }
        site
    }

    fn write_parquet<const N: usize>(&self, name: &str, columns: [(&str, ArrayRef); N]) {
        let (batch, properties) = (RecordBatch::try_from_iter(columns).unwrap(), WriterProperties::builder());
        let properties = properties.set_max_row_group_row_count(Some(3000)).build();
        let mut writer =
            ArrowWriter::try_new(File::create(self.path(name)).unwrap(), batch.schema(), Some(properties)).unwrap();
        writer.write(&batch).unwrap();
        writer.close().unwrap();
    }
}
