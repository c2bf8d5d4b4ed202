//! Any text is refused, or compiles to an adjoint that the verifier accepts. The tables are those of the test cases.

#![no_main]

use adsl_core::check::compile;
use adsl_core::settings::Train;
use adsl_core::star::{Catalog, Column, ColumnType, Table, TableId};
use adsl_core::train::Objective;

fn catalog() -> Catalog {
    let column = |name: &str| {
        let kind = match name {
            "item" | "family" => ColumnType::Text,
            "price" | "units" => ColumnType::Float,
            "id" => ColumnType::LargeInteger,
            _ => ColumnType::SmallInteger,
        };
        Column { name: name.to_owned(), kind, may_be_null: name == "units", why_text: None }
    };
    let keyed = |name: &str, columns: &[&str]| Table {
        name: name.to_owned(),
        key: vec![columns[0].to_owned()],
        columns: columns.iter().copied().map(column).collect(),
        ..Table::default()
    };
    let cross = |name: &str, sides: [usize; 2], columns: &[&str]| Table {
        name: name.to_owned(),
        cross: Some(sides.map(TableId::new)),
        columns: columns.iter().copied().map(column).collect(),
        ..Table::default()
    };
    let tables = vec![
        keyed("Items", &["item", "store", "family", "price"]),
        keyed("Week", &["week"]),
        keyed("Family", &["family"]),
        keyed("Store", &["store"]),
        keyed("Orders", &["id", "item", "customer", "price"]),
        keyed("Customer", &["customer"]),
        cross("Sales", [0, 1], &["units", "price"]),
        cross("Season", [2, 1], &[]),
    ];
    Catalog { tables }
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(mut model) = compile("model.adsl", text, &catalog(), &Default::default()) {
        assert_eq!(Objective::new(&mut model, &Train::default(), &|_| 10).adjoint.verify(), Ok(()));
    }
});
