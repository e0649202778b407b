//! Brace expansion. As in bash, it works on the text of a word, before anything else is read.

/// The expansion of `atoms`, unless the braces are nested, malformed or would produce more than
/// `budget` bytes. Only an atom that is one bare character is syntax.
pub fn expand(atoms: &[&str], budget: usize) -> Option<Vec<String>> {
    let has_list = atoms.contains(&",") || atoms.windows(2).any(|pair| pair == [".", "."]);
    if !has_list || !atoms.contains(&"{") {
        return Some(vec![atoms.concat()]);
    }
    let mut words = vec![String::new()];
    let mut rest = atoms;
    while !rest.is_empty() {
        let plain = rest.iter().take_while(|atom| **atom != "{").count();
        let (choices, length) = if plain > 0 {
            (vec![rest[..plain].concat()], plain)
        } else {
            let end = rest.iter().position(|atom| *atom == "}")?;
            (choices(&rest[1..end], budget)?, end + 1)
        };
        let size = |texts: &[String]| texts.iter().map(|text| text.len() + 1).sum::<usize>();
        if size(&words) * choices.len() + size(&choices) * words.len() > budget {
            return None;
        }
        words = words
            .iter()
            .flat_map(|word| choices.iter().map(move |choice| format!("{word}{choice}")))
            .collect();
        rest = &rest[length..];
    }
    Some(words)
}

/// Reads `a,b,c` or `1..9`.
fn choices(inner: &[&str], budget: usize) -> Option<Vec<String>> {
    if inner.contains(&"{") {
        return None;
    }
    if inner.contains(&",") {
        return Some(inner.split(|atom| *atom == ",").map(<[_]>::concat).collect());
    }
    let text = inner.concat();
    let (first, last) = text.split_once("..")?;
    // A leading zero would pad the numbers.
    let number =
        |text: &str| text.parse::<usize>().ok().filter(|n| n.to_string() == text && *n < 1 << 31);
    let first = number(first)?;
    let last = number(last)?;
    if first.abs_diff(last) > budget {
        return None;
    }
    let mut numbers: Vec<_> =
        (first.min(last)..=first.max(last)).map(|number| number.to_string()).collect();
    if first > last {
        numbers.reverse();
    }
    Some(numbers)
}
