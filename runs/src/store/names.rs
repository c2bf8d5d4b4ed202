//! The layout of a store: what each file is called.

use chrono::{NaiveDateTime, TimeDelta};
use object_store::path::{Path, PathPart};
use percent_encoding::{percent_decode_str, percent_encode_byte};

pub(super) const MANIFEST: &str = "manifest.json";
pub(super) const CHECKSUMS: &str = "checksums.json";
const RUNS: &str = "runs";
const RUN_ID: &str = "%Y%m%d-%H%M%S-%6f";

/// What a stored table holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Kind {
    Parameters,
    Outputs,
    /// The rows that the folds were scored on.
    Backtest,
    /// The optimiser's state, for warm starts. It is not served.
    State,
}

impl Kind {
    pub fn folder(self) -> &'static str {
        match self {
            Self::Parameters => "parameters",
            Self::Outputs => "outputs",
            Self::Backtest => "backtest",
            Self::State => "state",
        }
    }
}

pub(super) fn latest() -> Path {
    Path::from("latest.json")
}

pub(super) fn lock() -> Path {
    Path::from("lock")
}

pub(super) fn checkpoints() -> Path {
    Path::from("checkpoints")
}

/// Where a local store keeps whatever is half written or half removed.
pub(super) fn scratch() -> Path {
    Path::from(".scratch")
}

pub(super) fn runs() -> Path {
    Path::from(RUNS)
}

pub(super) fn run(run: &str) -> Path {
    child(&runs(), run)
}

pub(super) fn file(run: &str, name: &str) -> Path {
    child(&self::run(run), name)
}

fn table(run: &str, kind: Kind, name: &str) -> Path {
    within(&self::run(run), &table_in_run(kind, name))
}

pub(super) fn table_in_run(kind: Kind, name: &str) -> Path {
    child(&Path::from(kind.folder()), &format!("{}.parquet", name.trim().to_lowercase()))
}

pub(super) fn within(folder: &Path, path: &Path) -> Path {
    folder.parts().chain(path.parts()).collect()
}

/// The run, kind and name of the table that a file holds.
pub(super) fn parse_table(path: &Path) -> Option<(String, Kind, String)> {
    let (run, name) = (run_of(path)?, unescape(path.filename()?.strip_suffix(".parquet")?));
    let kind = [Kind::Parameters, Kind::Outputs, Kind::Backtest, Kind::State]
        .into_iter()
        .find(|&kind| *path == table(&run, kind, &name))?;
    Some((run, kind, name))
}

/// The run that a file belongs to.
pub(super) fn run_of(path: &Path) -> Option<String> {
    Some(unescape(path.prefix_match(&runs())?.next()?.as_ref()))
}

pub(super) fn run_of_manifest(path: &Path) -> Option<String> {
    run_of(path).filter(|run| *path == file(run, MANIFEST))
}

/// The entry of `folder` that is named by any text. Only what could lead elsewhere is escaped.
pub(super) fn child(folder: &Path, name: &str) -> Path {
    let mut escaped = String::new();
    for (position, character) in name.char_indices() {
        if matches!(character, '/' | '\\' | '%') || character.is_ascii_control() || (position, character) == (0, '.') {
            escaped.push_str(percent_encode_byte(character as u8));
        } else {
            escaped.push(character);
        }
    }
    folder.clone().join(PathPart::parse(&escaped).expect("whatever a segment forbids has been escaped"))
}

fn unescape(segment: &str) -> String {
    percent_decode_str(segment).decode_utf8_lossy().into_owned()
}

/// The id of a run that starts `now`, in UTC. It sorts after all `earlier` ones, even if the clock was set back.
pub(crate) fn next_run(now: NaiveDateTime, earlier: &[String]) -> String {
    let after_earlier = earlier.iter().filter_map(|run| start_of(run)).map(|start| start + TimeDelta::microseconds(1));
    after_earlier.fold(now, Ord::max).format(RUN_ID).to_string()
}

/// When a run started, if its id is one of ours.
pub(super) fn start_of(run: &str) -> Option<NaiveDateTime> {
    NaiveDateTime::parse_from_str(run, RUN_ID).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_table_name_stays_in_its_folder_and_reads_back() {
        for name in ["items", "unit sales", "größe", "../../latest", "/etc/x", "a\\b", "100%2f", "..", "a\nb", "a#1"]
        {
            let path = table("r", Kind::Outputs, name);
            assert_eq!(path.parent().unwrap().as_ref(), "runs/r/outputs");
            assert_eq!(parse_table(&path), Some(("r".into(), Kind::Outputs, name.into())));
        }
        assert_eq!(table("r", Kind::Outputs, " Größe A").as_ref(), "runs/r/outputs/größe a.parquet");
        assert_eq!(file("..", MANIFEST).as_ref(), "runs/%2E./manifest.json");
    }

    #[test]
    fn run_ids_rise_when_the_clock_is_set_back() {
        let now = start_of("20250301-020000-000000").unwrap();
        assert_eq!(next_run(now, &["20250228-020000-000000".into(), "imported".into()]), "20250301-020000-000000");
        assert_eq!(next_run(now, &["20250301-030000-999999".into()]), "20250301-030001-000000");
    }
}
