//! Seeded file trees, and commands to run in them.

mod filter;
mod pattern;
mod script;
mod tool;
mod tree;

use fastrand::Rng;

pub struct Case {
    pub run: String,
    /// Ripgrep's threads decide the order of the lines.
    pub unordered: bool,
}

pub struct Generator {
    random: Rng,
    files: Vec<String>,
    directories: Vec<String>,
    /// Whether the command being made prints in no fixed order.
    unordered: bool,
}

impl Generator {
    /// Fills the empty directory `root` with the tree of this seed.
    pub fn new(seed: u64, root: &std::path::Path) -> Self {
        let mut generator = Self {
            random: Rng::with_seed(seed),
            files: Vec::new(),
            directories: Vec::new(),
            unordered: false,
        };
        generator.plant(root);
        generator
    }

    pub fn case(&mut self) -> Case {
        self.unordered = false;
        let run = match self.random.u8(..26) {
            0..6 => self.grep(),
            6..9 => self.rg(true),
            9 => self.jq(),
            10..13 => self.tool(),
            13..19 => self.line_tool(),
            _ => self.script(),
        };
        Case { run, unordered: self.unordered }
    }

    fn chance(&mut self, one_in: u8) -> bool {
        self.random.u8(..one_in) == 0
    }

    /// One of the choices, which are separated by `¦`.
    fn pick(&mut self, choices: &str) -> String {
        self.random.choice(choices.split('¦').collect::<Vec<_>>()).unwrap().to_owned()
    }

    fn several(
        &mut self,
        range: std::ops::Range<usize>,
        separator: &str,
        mut make: impl FnMut(&mut Self) -> String,
    ) -> String {
        let parts: Vec<_> = (0..self.random.usize(range)).map(|_| make(self)).collect();
        parts.join(separator)
    }
}

fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
