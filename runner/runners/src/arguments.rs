//! Reads the program name, options and operands of a command's words.

/// The program's name without its directory.
pub fn get_program_name(words: &[String]) -> &str {
    words.first().map_or("", |word| word.rsplit('/').next().unwrap_or(word))
}

/// The arguments that are not options.
pub fn list_operands(words: &[String]) -> impl Iterator<Item = &str> {
    words.iter().skip(1).map(String::as_str).filter(|word| !word.starts_with(['-', '+']))
}

/// Whether one of `options` is given, alone or as `OPTION=VALUE`.
pub fn has_option(words: &[String], options: &[&str]) -> bool {
    words.iter().skip(1).any(|word| options.contains(&word.split('=').next().unwrap_or(word)))
}

/// The value of each of `options`, given as `OPTION VALUE` or `OPTION=VALUE`.
pub fn list_option_values<'a>(
    words: &'a [String],
    options: &'a [&str],
) -> impl Iterator<Item = &'a str> {
    words.iter().enumerate().filter_map(|(index, word)| match word.split_once('=') {
        Some((option, value)) => options.contains(&option).then_some(value),
        None => {
            words.get(index + 1).filter(|_| options.contains(&word.as_str())).map(String::as_str)
        }
    })
}

pub fn has_letter(words: &[String], letter: char) -> bool {
    let cluster = |word: &&String| {
        word.starts_with('-') && word[1..].chars().all(|c| c.is_ascii_alphabetic())
    };
    words.iter().skip(1).filter(cluster).any(|word| word.contains(letter))
}
