//! Dates and times as people write them.

use arrow::compute::kernels::cast_utils::Parser;
use arrow::datatypes::Date32Type;
use chrono::format::{Parsed, StrftimeItems, parse};
use chrono::{Datelike, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta};

/// Which of a date's three numbers comes first, where its spelling leaves that open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub(in crate::source) enum DateOrder {
    YearMonthDay,
    DayMonthYear,
    MonthDayYear,
}

/// Spellings that can be read in one way only. `%B` takes a month's name in full or cut short.
const CERTAIN: [&str; 12] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d.%m.%Y",
    "%d %B %Y",
    "%d-%B-%Y",
    "%d/%B/%Y",
    "%B %d, %Y",
    "%B %d %Y",
    "%A, %B %d, %Y",
    "%A, %d %B %Y",
    "%d-%B-%y",
];
const TIMES: [&str; 4] = ["%I:%M:%S %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M"];

impl DateOrder {
    fn patterns(self) -> &'static [&'static str] {
        match self {
            Self::YearMonthDay => &["%y/%m/%d"],
            Self::DayMonthYear => &["%d/%m/%Y", "%d-%m-%Y", "%d/%m/%y"],
            Self::MonthDayYear => &["%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y"],
        }
    }
}

pub(in crate::source) struct Moment {
    /// The date and time as written.
    pub local: NaiveDateTime,
    /// Seconds east of UTC, or 0 if none are written.
    offset: i32,
    pub depends_on_order: bool,
}

impl Moment {
    pub fn has_time(&self) -> bool {
        self.local.time() != NaiveTime::MIN
    }

    pub fn microseconds(&self) -> i64 {
        (self.local - TimeDelta::seconds(self.offset.into())).and_utc().timestamp_micros()
    }
}

/// Reads a date and any time after it. The job's own pattern, if it has one, takes the place of `order`.
pub(in crate::source) fn parse_moment(cell: &str, order: DateOrder, own: Option<&str>) -> Option<Moment> {
    let certain = || iso_date(cell).or_else(|| CERTAIN.iter().find_map(|pattern| with_pattern(cell, pattern)));
    match own {
        Some(pattern) => with_whole_pattern(cell, pattern).or_else(|| with_pattern(cell, pattern)).or_else(certain),
        None => certain().or_else(|| {
            let moment = order.patterns().iter().find_map(|pattern| with_pattern(cell, pattern))?;
            Some(Moment { depends_on_order: true, ..moment })
        }),
    }
}

/// The commonest spelling, without the cost of interpreting a pattern.
fn iso_date(cell: &str) -> Option<Moment> {
    let [_, _, _, _, b'-', _, _, b'-', _, _] = cell.as_bytes() else { return None };
    let date = Date32Type::to_naive_date_opt(Date32Type::parse(cell)?).filter(|date| has_full_year(*date))?;
    Some(Moment { local: date.into(), offset: 0, depends_on_order: false })
}

/// For a pattern that may have a time in it, or no day.
fn with_whole_pattern(cell: &str, pattern: &str) -> Option<Moment> {
    let mut parsed = Parsed::new();
    parse(&mut parsed, cell, StrftimeItems::new(pattern)).ok()?;
    let date = parsed.to_naive_date().or_else(|_| parsed.set_day(1).and_then(|()| parsed.to_naive_date())).ok()?;
    let local = date.and_time(parsed.to_naive_time().unwrap_or_default());
    has_full_year(date).then(|| Moment { local, offset: parsed.offset().unwrap_or(0), depends_on_order: false })
}

/// `%Y` would take `25` as a year of the first century.
fn has_full_year(date: NaiveDate) -> bool {
    (1000..=9999).contains(&date.year())
}

fn with_pattern(cell: &str, pattern: &str) -> Option<Moment> {
    let (date, rest) = NaiveDate::parse_and_remainder(cell, pattern).ok().filter(|(date, _)| has_full_year(*date))?;
    if rest.is_empty() {
        return Some(Moment { local: date.into(), offset: 0, depends_on_order: false });
    }
    let rest = rest.strip_prefix(['T', ' '])?;
    let (time, zone) = TIMES.iter().find_map(|pattern| NaiveTime::parse_and_remainder(rest, pattern).ok())?;
    let mut parsed = Parsed::new();
    if !matches!(zone.trim(), "" | "UTC") {
        parse(&mut parsed, zone.trim(), StrftimeItems::new("%#z")).ok()?;
    }
    Some(Moment { local: date.and_time(time), offset: parsed.offset().unwrap_or(0), depends_on_order: false })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(cell: &str, own: Option<&str>) -> Option<String> {
        parse_moment(cell, DateOrder::DayMonthYear, own).map(|moment| moment.local.to_string())
    }

    #[test]
    fn many_spellings_give_one_day() {
        let spellings = "2025-04-03|2025/4/3|03.04.2025|3/4/25|3 April 2025|03-Apr-25|Apr 3, 2025|2025-04-03T00:00:00Z|\
                         03/04/2025 12:00 AM|2025-04-03 00:00:00.000+02";
        for cell in spellings.split('|') {
            assert_eq!(read(cell, None).as_deref(), Some("2025-04-03 00:00:00"), "{cell}");
        }
        assert_eq!(read("2025-04", Some("%Y-%m")).as_deref(), Some("2025-04-01 00:00:00"));
    }

    #[test]
    fn codes_are_not_dates() {
        for cell in ["1.2.10", "10-11-12", "2025-02-30", "2025-04-03b", "20250403"] {
            assert_eq!(read(cell, None), None, "{cell}");
        }
    }
}
