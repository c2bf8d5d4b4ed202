//! Numbers as a reader wants them.

const UNDEFINED: &str = "–";

/// About four significant digits.
pub(super) fn number(value: f64) -> String {
    match value.abs() {
        size if !size.is_finite() => UNDEFINED.to_owned(),
        0.0 => "0".to_owned(),
        size if !(1e-4..1e12).contains(&size) => format!("{value:.2e}"),
        size if size >= 999.95 => format!("{}{}", if value < 0.0 { "-" } else { "" }, count(size.round() as usize)),
        size => {
            let decimals = (3.0 - size.log10().floor()) as usize;
            format!("{value:.decimals$}").trim_end_matches('0').trim_end_matches('.').to_owned()
        }
    }
}

pub(super) fn signed(value: f64) -> String {
    format!("{}{}", if value > 0.0 { "+" } else { "" }, number(value))
}

pub(super) fn percent(share: f64) -> String {
    if share.is_finite() { format!("{:.1}%", 100.0 * share) } else { UNDEFINED.to_owned() }
}

pub(super) fn count(count: usize) -> String {
    indicatif::HumanCount(count as u64).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_four_digits_and_their_zeros() {
        let shown = [100.0, 999.96, -12345.6, 0.012_345_6, 2.5, -0.0, 3e-9, f64::NAN].map(number);
        assert_eq!(shown, ["100", "1,000", "-12,346", "0.01235", "2.5", "0", "3.00e-9", "–"]);
    }
}
