//! Python's values as TOML, so that a dict is read by the rules of a job file.

use pyo3::prelude::*;
use pyo3::types::{PyBool, PyList, PyMapping, PyString, PyTuple};
use toml::{Table, Value};

use crate::error::Error;

/// The text of a job file.
#[pyfunction]
pub fn document(job: &Bound<PyMapping>) -> PyResult<String> {
    Ok(table(job, &[])?.to_string())
}

/// As `--set` takes it. `None` removes the key.
#[pyfunction]
pub fn assignment(key: &str, given: Option<&Bound<PyAny>>) -> PyResult<String> {
    let text = given.map(|given| value(given, &[key])).transpose()?.map(|value| value.to_string());
    Ok(format!("{key}={}", text.unwrap_or_default()))
}

/// `path` has the keys that lead to it.
fn table(entries: &Bound<PyMapping>, path: &[&str]) -> PyResult<Table> {
    let mut table = Table::new();
    for entry in entries.items()? {
        let (key, given): (Bound<PyAny>, Option<Bound<PyAny>>) = entry.extract()?;
        let key: String = key
            .extract()
            .map_err(|_| refusal(&[path, &[&key.to_string()]].concat(), "is a key, so it must be a str"))?;
        if let Some(given) = given {
            let value = value(&given, &[path, &[&key]].concat())?;
            table.insert(key, value);
        }
    }
    Ok(table)
}

fn value(given: &Bound<PyAny>, path: &[&str]) -> PyResult<Value> {
    /// No key of a job is as deep, and a dict may hold itself.
    const DEEPEST: usize = 8;
    if path.len() > DEEPEST {
        return Err(refusal(path, "is nested too deeply"));
    }
    // NumPy's scalars and arrays, and pandas' indexes.
    let given = &if given.hasattr("tolist")? { given.call_method0("tolist")? } else { given.clone() };
    Ok(if let Ok(entries) = given.cast::<PyMapping>() {
        table(entries, path)?.into()
    } else if given.is_instance_of::<PyList>() || given.is_instance_of::<PyTuple>() {
        let path = [path, &["[]"]].concat();
        given.try_iter()?.map(|item| value(&item?, &path)).collect::<PyResult<Vec<_>>>()?.into()
    } else if given.is_instance_of::<PyString>() {
        given.extract::<String>()?.into()
    } else if given.is_instance_of::<PyBool>() {
        given.extract::<bool>()?.into()
    } else if given.hasattr("__index__")? {
        given.extract::<i64>().map_err(|_| refusal(path, "is too large for 64 bits"))?.into()
    } else if let Ok(number) = given.extract::<f64>() {
        number.into()
    } else if given.hasattr("__fspath__")? {
        given.call_method0("__fspath__")?.extract::<String>()?.into()
    } else if given.hasattr("isoformat")? {
        let moment: String = given.call_method0("isoformat")?.extract()?;
        Value::Datetime(moment.parse().map_err(|_| refusal(path, &format!("cannot be {moment}")))?)
    } else {
        let kind = given.get_type().name()?;
        let advice = if given.hasattr("__arrow_c_stream__")? {
            "give a table's rows in `data`"
        } else {
            "give text, a number, a date, a list or a dict"
        };
        return Err(refusal(path, &format!("cannot be a {kind}; {advice}")));
    })
}

fn refusal(path: &[&str], flaw: &str) -> PyErr {
    Error::new_err(format!("the job's `{}` {flaw}", path.join(".").replace(".[]", "[]")))
}
