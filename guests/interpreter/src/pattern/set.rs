//! Character sets, whose membership is exact within ASCII and may be ambiguous outside it.

type Range = (char, char);

pub const NON_ASCII: Range = ('\u{80}', char::MAX);

/// Non-ASCII letters that some locale or engine case-folds to `i`, `k` or `s`.
pub const NON_ASCII_CASE_VARIANTS: [char; 4] = ['\u{130}', '\u{131}', '\u{212a}', '\u{17f}'];

/// All characters that some version of Unicode or the C library classifies as whitespace.
const SPACES: [Range; 7] = [
    ('\u{85}', '\u{85}'),
    ('\u{a0}', '\u{a0}'),
    ('\u{1680}', '\u{180e}'),
    ('\u{2000}', '\u{200b}'),
    ('\u{2028}', '\u{202f}'),
    ('\u{205f}', '\u{205f}'),
    ('\u{3000}', '\u{3000}'),
];

#[derive(Clone, Default)]
pub struct CharSet {
    /// One bit for each ASCII member.
    pub ascii: u128,
    /// Members outside ASCII.
    pub non_ascii: Vec<Range>,
    /// Characters outside ASCII that may be members.
    pub ambiguous: Vec<Range>,
    pub has_range: bool,
    pub negated: bool,
}

/// Returns the non-ASCII case variants of the ASCII `letter`.
pub fn get_case_variants(letter: char) -> &'static [char] {
    match letter.to_ascii_lowercase() {
        'i' => &NON_ASCII_CASE_VARIANTS[..2],
        'k' => &NON_ASCII_CASE_VARIANTS[2..3],
        's' => &NON_ASCII_CASE_VARIANTS[3..],
        _ => &[],
    }
}

pub fn has_case(character: char) -> bool {
    character.is_lowercase()
        || character.is_uppercase()
        || !character.to_lowercase().eq([character])
}

impl CharSet {
    pub fn any() -> Self {
        Self { negated: true, ..Self::default() }
    }

    pub fn from_char(character: char) -> Self {
        let mut set = Self::default();
        set.add(character, character);
        set
    }

    /// The class of `[:name:]`.
    pub fn from_class_name(name: &str) -> Option<Self> {
        let (is_member, ambiguous): (fn(&u8) -> bool, &[Range]) = match name {
            "alnum" => (u8::is_ascii_alphanumeric, &[NON_ASCII]),
            "alpha" => (u8::is_ascii_alphabetic, &[NON_ASCII]),
            "blank" => (|byte| matches!(byte, b' ' | b'\t'), &SPACES),
            "cntrl" => (u8::is_ascii_control, &[NON_ASCII]),
            "digit" => (u8::is_ascii_digit, &[]),
            "graph" => (u8::is_ascii_graphic, &[NON_ASCII]),
            "lower" => (u8::is_ascii_lowercase, &[NON_ASCII]),
            "print" => (|byte| (b' '..=b'~').contains(byte), &[NON_ASCII]),
            "punct" => (u8::is_ascii_punctuation, &[NON_ASCII]),
            "space" => (|byte| matches!(byte, b' ' | b'\t'..=b'\r'), &SPACES),
            "upper" => (u8::is_ascii_uppercase, &[NON_ASCII]),
            "xdigit" => (u8::is_ascii_hexdigit, &[]),
            _ => return None,
        };
        let ascii = (0..128).filter(is_member).fold(0, |bits, byte| bits | 1 << byte);
        Some(Self { ascii, ambiguous: ambiguous.to_vec(), ..Self::default() })
    }

    /// The class of `\d`, `\s` or `\w`, or of their capitals.
    pub fn from_shorthand(letter: char) -> Option<Self> {
        let mut set = match letter.to_ascii_lowercase() {
            'd' => Self { ambiguous: vec![NON_ASCII], ..Self::from_class_name("digit")? },
            's' => Self::from_class_name("space")?,
            'w' => Self::from_class_name("alnum")?,
            _ => return None,
        };
        if letter.eq_ignore_ascii_case(&'w') {
            set.add('_', '_');
        }
        set.negated = letter.is_ascii_uppercase();
        Some(set)
    }

    pub fn add(&mut self, low: char, high: char) {
        for character in low..=high.min('\x7f') {
            self.ascii |= 1 << u32::from(character);
        }
        if !high.is_ascii() {
            self.non_ascii.push((low.max(NON_ASCII.0), high));
        }
        self.has_range |= low != high;
    }

    pub fn add_all(&mut self, other: Self) {
        if other.negated {
            self.ascii |= !other.ascii;
            self.ambiguous.push(NON_ASCII);
        } else {
            self.ascii |= other.ascii;
            self.ambiguous.extend(other.ambiguous);
        }
    }

    /// Adds the other case of each member.
    pub fn fold(&mut self) {
        for lower in 'a'..='z' {
            let case_bits = 1 << u32::from(lower) | 1 << u32::from(lower.to_ascii_uppercase());
            if self.ascii & case_bits != 0 {
                self.ascii |= case_bits;
                self.ambiguous.extend(get_case_variants(lower).iter().map(|&c| (c, c)));
            }
        }
        if !self.non_ascii.is_empty() {
            self.ambiguous.push(NON_ASCII);
        }
    }
}
