//! The rules of a job that its types do not state.

use adsl_core::settings::{Errors, Infer, Precision, Train};
use chrono::format::StrftimeItems;

use super::{Evaluate, Extension, Job, Period, SPREADSHEET_SERIAL, Scalar, TableSpec, fold};
use crate::error::{Context, Error, Result};

fn require(holds: bool, otherwise: impl Into<String>) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::Invalid(otherwise.into())) }
}

pub(super) fn job(job: &Job) -> Result<()> {
    let Job { train, publish, .. } = job;
    let amount = |value: f64| value.is_finite() && value >= 0.0;
    require(amount(train.rate) && train.rate > 0.0, "`train.rate` must be a number above 0")?;
    require(amount(train.checkpoint_seconds), "`train.checkpoint_seconds` must be 0 or more")?;
    require(publish.keep != Some(0), "`publish.keep` must be 1 or more; leave it out to keep every run")?;
    for (name, gate) in [
        ("max_wape", publish.max_wape),
        ("max_wape_increase", publish.max_wape_increase),
        ("max_bias", publish.max_bias),
    ] {
        require(gate.is_none_or(amount), format!("`publish.{name}` must be 0 or more"))?;
        require(gate.is_none() || job.evaluate.is_some(), format!("`publish.{name}` needs an [evaluate] section"))?;
    }
    require((0.0..=1.0).contains(&publish.max_shrink), "`publish.max_shrink` must be from 0 to 1")?;
    let has_time = job.evaluate.as_ref().is_some_and(|evaluate| evaluate.time.is_some());
    require(publish.max_age_days.is_none() || has_time, "`publish.max_age_days` needs `evaluate.time`")?;
    job.evaluate.as_ref().map_or(Ok(()), evaluate)?;
    job.infer.as_ref().map_or(Ok(()), |section| infer(section, train))?;
    finite(&job.vars).or_invalid("[vars]")?;
    require(!job.tables.is_empty(), "the job needs at least one [tables.NAME] section")?;
    for (name, table) in &job.tables {
        let checked = table_name(name).and_then(|()| origin(table)).and_then(|()| roles(table, job));
        checked
            .and_then(|()| columns(table, job))
            .and_then(|()| reading(table))
            .or_invalid(format_args!("table {name}"))?;
    }
    Ok(())
}

fn evaluate(evaluate: &Evaluate) -> Result<()> {
    require(evaluate.holdout.is_some() != evaluate.time.is_some(), "[evaluate] takes either `holdout` or `time`")?;
    if evaluate.holdout.is_some() {
        let plain = evaluate.horizon.is_none() && evaluate.folds == 1;
        require(evaluate.season.is_none(), "`evaluate.season` goes with `time`, not with `holdout`")?;
        return require(plain, "`evaluate.horizon` and `evaluate.folds` go with `time`, not with `holdout`");
    }
    require(evaluate.horizon.is_some_and(|times| times > 0), "`evaluate.time` needs a `horizon` of 1 or more")?;
    require(evaluate.season != Some(0), "`evaluate.season` must be 1 or more")?;
    require(evaluate.folds > 0, "`evaluate.folds` must be 1 or more")
}

fn infer(infer: &Infer, train: &Train) -> Result<()> {
    let is_clustered = infer.errors == Errors::Clustered;
    require(!is_clustered || infer.cluster.is_some(), "clustered errors need `infer.cluster`, as in \"Sales.store\"")?;
    require(is_clustered || infer.cluster.is_none(), "`infer.cluster` goes with `errors = \"clustered\"`")?;
    require(train.finish != Some(0), "[infer] needs the optimum, so `train.finish` cannot be 0")?;
    require(train.precision != Some(Precision::F32), "[infer] needs `train.precision` to be \"f64\"; leave it out")
}

fn finite<'a>(values: impl IntoIterator<Item = (&'a String, &'a Scalar)>) -> Result<()> {
    values.into_iter().try_for_each(|(name, value)| {
        require(!matches!(value, Scalar::Number(x) if !x.is_finite()), format!("`{name}` must be a finite number"))
    })
}

fn table_name(name: &str) -> Result<()> {
    require(fold(name) != "scalar", "the store keeps bare parameters under that name; choose another")?;
    // The name becomes a file's name in the store.
    let plain = name.chars().all(|c| c.is_alphanumeric() || "_- ".contains(c));
    require(plain && !name.trim().is_empty(), "a table's name is made of letters, digits, `_`, `-` and spaces")
}

fn origin(table: &TableSpec) -> Result<()> {
    let sources = [table.path.is_some(), table.sql.is_some(), table.postgres.is_some()];
    require(sources.into_iter().filter(|&given| given).count() < 2, "give only one of `path`, `sql` and `postgres`")?;
    require(table.postgres.is_some() == table.query.is_some(), "`postgres` and `query` go together")?;
    let spelled = table.decimal.is_some() || table.date_format.is_some() || !table.missing.is_empty();
    require(table.postgres.is_none() || !spelled, "`decimal`, `date_format` and `missing` are for files")?;
    require(table.extend.is_none() || table.key.len() == 1, "`extend` needs a `key` of one column")?;
    require(table.every.is_none() || table.key.len() == 1, "`every` needs a `key` of one column")?;
    require(table.events.is_none() || table.every.is_some(), "`events` needs `every`, as in every = \"day\"")?;
    if let Some((every, (_, period))) = table.every.zip(table.extend.map(Extension::parts)) {
        let other = format!("the calendar goes by {0}s, so extend it by `{0}s`", every.name());
        require([every, Period::Step].contains(&period), other)?;
    }
    require(table.past.is_none() || table.extend.is_some(), "`past` needs `extend`")?;
    if table.sample.is_some() {
        let has_pairs = table.cross.is_some() && table.has_source();
        require(has_pairs, "`sample` needs a `cross`, and a source with the pairs that occur")?;
        require(!table.symmetric, "`sample` cannot go with `symmetric`")?;
    }
    if table.by.is_some() {
        require(!table.has_source() && table.cross.is_none(), "`by` cannot go with `cross` or a source of its own")?;
        return require(!table.key.is_empty(), "`by` needs `key`: the columns whose distinct values make the rows");
    }
    require(
        table.has_source() || table.cross.is_some() || table.role.is_some(),
        "say where its rows come from: `path`, `sql`, `postgres`, `by`, `cross` or `role`, or in a program the table's data",
    )
}

fn roles(table: &TableSpec, job: &Job) -> Result<()> {
    if let Some(name) = &table.role {
        let (base, bare) = (&job.tables[name], TableSpec { key: table.key.clone(), ..TableSpec::default() });
        let is_bare = *table == TableSpec { role: table.role.clone(), ..bare };
        require(is_bare, format!("a `role` takes no other key; set those under {name}"))?;
        let is_plain = !base.key.is_empty() && base.cross.is_none() && base.role.is_none();
        require(is_plain, format!("it is a role of {name}, so {name} needs a `key`, and cannot be a cross or a role"))?;
    }
    let sides = table.cross.as_ref().map(|sides| sides.each_ref().map(|side| job.tables[side].role.as_ref()));
    let are_roles = matches!(sides, Some([Some(left), Some(right)]) if left == right) && table.key.len() == 2;
    require(
        !table.symmetric || are_roles,
        "`symmetric` needs a `cross` of two roles of one table, whose key has one column",
    )
}

fn columns(table: &TableSpec, job: &Job) -> Result<()> {
    require(!table.key.iter().any(|column| column == "run"), "a key cannot be named `run`; rename it with `sql`")?;
    for columns in table.references.values().chain([&table.key]) {
        for (position, column) in columns.iter().enumerate() {
            require(!columns[..position].contains(column), format!("the column `{column}` is listed twice"))?;
        }
    }
    for (other, columns) in &table.references {
        let key = &job.tables[other].key;
        require(!key.is_empty(), format!("it references {other}, so {other} needs a `key`"))?;
        require(!job.tables[other].symmetric, format!("{other} is symmetric, so reference its two sides instead"))?;
        let mismatch = format!("`references.{other}` needs one column for each of its key: {}", key.join(", "));
        require(columns.len() == key.len(), mismatch)?;
    }
    finite(&table.fill).or_invalid("`fill`")
}

fn reading(table: &TableSpec) -> Result<()> {
    let separates = |c: char| c.is_ascii() && !"\"\r\n".contains(c);
    require(table.delimiter.is_none_or(separates), "`delimiter` must be one ASCII character, as in \";\" or \"\\t\"")?;
    if let Some(label) = &table.encoding {
        let known = encoding_rs::Encoding::for_label_no_replacement(label.as_bytes()).is_some();
        require(known, format!("`{label}` is no known `encoding`; try \"windows-1252\" or \"utf-16le\""))?;
    }
    if let Some(zone) = &table.time_zone {
        let is_known = zone.parse::<arrow::array::timezone::Tz>().is_ok();
        require(is_known, format!("`{zone}` is no known `time_zone`; try \"Europe/Berlin\", \"UTC\" or \"+02:00\""))?;
        require(
            table.path.is_some() || table.batches.is_some(),
            "`time_zone` is for files; in SQL, write `at time zone`",
        )?;
    }
    let is_pattern = |format: &str| format.contains('%') && StrftimeItems::new(format).parse().is_ok();
    let readable = table.date_format.as_deref().is_none_or(|format| format == SPREADSHEET_SERIAL || is_pattern(format));
    require(readable, "`date_format` must be a strftime pattern, as in \"%d/%m/%Y\", or \"excel\"")
}
