//! Guesses which name a mistyped one was meant to be.

/// The candidate nearest to `name`, if it is near enough to be a slip of the hand.
pub fn closest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.to_lowercase();
    let tolerance = name.chars().count().div_ceil(3);
    candidates
        .into_iter()
        .map(|candidate| (strsim::damerau_levenshtein(&name, &candidate.to_lowercase()), candidate))
        .filter(|&(distance, _)| distance <= tolerance)
        .min()
        .map(|(_, candidate)| candidate)
}

/// Advice for an unknown name: the one that was probably meant, or else the choices.
pub fn advice<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    const LISTED: usize = 20;
    let candidates: Vec<&str> = candidates.into_iter().collect();
    match closest(name, candidates.iter().copied()) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None if candidates.is_empty() => "there are none to choose from".to_owned(),
        None => {
            let listed: Vec<String> = candidates.iter().take(LISTED).map(|choice| format!("`{choice}`")).collect();
            format!("choose from {}{}", listed.join(", "), if candidates.len() > LISTED { ", …" } else { "" })
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slip_is_corrected_and_a_stranger_gets_the_list() {
        assert_eq!(advice("Prcie", ["price", "units"]), "did you mean `price`?");
        assert_eq!(advice("colour", ["price", "units"]), "choose from `price`, `units`");
    }
}
