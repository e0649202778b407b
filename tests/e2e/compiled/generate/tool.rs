//! Calls of each compiled tool.

use super::{Generator, quote};

const GLOBS: &str = "*.txt¦*.md¦*/*.txt¦*/*¦a*¦?.txt¦[ab]*¦[!a]*.c¦*/¦src/*¦*/a.txt¦.e*¦.*¦[id]¦*.none¦{a,b}.txt¦\\[id\\]/*¦door/*¦*.json¦./*.log¦*/../a.txt¦'*'.txt¦[a-c].*¦**/*.rs";
const NAMES: &str = "*.txt¦*.md¦a*¦a¦src¦?.*¦[ab]*¦.*¦*¦b¦*.{md,rs}¦gen¦*/a¦\\[id]";

impl Generator {
    pub(super) fn file(&mut self) -> String {
        match self.random.u8(..24) {
            0 => self.pick("missing¦missing/a¦link¦whole¦dangling¦loop¦link/¦door/../link¦/dev/null¦''¦-¦\"$PWD\"/link"),
            1 => self.pick(GLOBS),
            2 if self.chance(2) => self.directory(),
            _ => self.pick("¦¦¦¦./") + &quote(&self.random.choice(&self.files).unwrap().replace("-n", "./-n")),
        }
    }

    pub(super) fn directory(&mut self) -> String {
        match self.random.u8(..8) {
            0 | 1 => self.pick(".¦.¦./¦door¦door/¦missing¦door/..¦\"$PWD\""),
            _ => {
                self.pick("¦¦¦./")
                    + &quote(self.random.choice(&self.directories).unwrap())
                    + &self.pick("¦¦¦/¦/¦/.")
            }
        }
    }

    fn files(&mut self) -> String {
        let count = if self.chance(3) { 2..4 } else { 1..2 };
        self.several(count, " ", Self::file)
    }

    /// Grep with its pattern, and no file.
    pub(super) fn grep_filter(&mut self) -> String {
        let dialect = self.pick("¦¦¦ -E¦ -E¦ -F¦ -P");
        let pattern = |this: &mut Self| match dialect.as_str() {
            _ if dialect == " -F" || this.chance(4) => quote(&this.plain_text()),
            "" => quote(&this.pattern("\\", 2)),
            _ => quote(&this.pattern("", 2)),
        };
        let flags = "-c¦-c¦-n¦-n¦-q¦-i¦-i¦-v¦-w¦-x¦-o¦-o¦-l¦-L¦-s¦-H¦-h¦-I¦-m1¦-m 2¦-A1¦-B2¦-C1¦-A0¦-nA 2¦-ci¦--count¦--color=never";
        let flags = self.several(0..3, " ", |this| this.pick(flags));
        let patterns = match self.random.u8(..30) {
            0..3 => format!("-e {} -e {}", pattern(self), pattern(self)),
            3 => format!("-f {}", self.file()),
            _ => format!("{}{}", self.pick("¦¦¦¦-e "), pattern(self)),
        };
        format!("grep{dialect} {flags} {patterns}")
    }

    pub(super) fn grep(&mut self) -> String {
        let grep = self.grep_filter();
        if !self.chance(4) {
            return format!("{grep} {}", self.files());
        }
        let filters = self.several(0..3, " ", |this| {
            this.pick("--include=¦--include ¦--exclude=¦--exclude-dir=") + &quote(&this.pick(NAMES))
        });
        let operands = self
            .several(0..3, " ", |this| if this.chance(5) { this.file() } else { this.directory() });
        format!("{grep} {} {filters} {operands}", self.pick("-r¦-r¦-r¦-R"))
    }

    /// Only a whole command may search several files, since their order is not fixed.
    pub(super) fn rg(&mut self, is_whole_command: bool) -> String {
        let pattern = if self.chance(3) { self.plain_text() } else { self.pattern("", 2) };
        let flags = "-n¦-n¦-F¦-c¦-q¦-i¦-S¦-s¦-v¦-w¦-x¦-o¦-l¦-H¦-I¦-N¦-m1¦--no-heading";
        let rg = format!(
            "rg {} {}{}",
            self.several(0..3, " ", |this| this.pick(flags)),
            self.pick("¦¦-e "),
            quote(&pattern)
        );
        if !is_whole_command || self.chance(2) {
            let file = quote(&format!("./{}", self.random.choice(&self.files).unwrap()));
            return format!("{rg} {} {file}", self.pick("¦¦¦¦-A1¦-B2¦-C1¦<"));
        }
        self.unordered = true;
        let rg = if self.chance(2) { rg } else { self.pick("rg -l .¦rg -c a") };
        let globs = "*.txt¦!*.md¦*.{md,rs}¦!src¦src/**¦!**/a/**¦a¦!gen/¦.env¦/a.txt¦*/*.c";
        let filters = self.several(0..2, " ", |this| {
            match this.pick("--hidden¦--no-ignore¦¦-g¦-g").as_str() {
                "-g" => this.several(1..3, " ", |this| format!("-g {}", quote(&this.pick(globs)))),
                flag => flag.to_owned(),
            }
        });
        let operands = self
            .several(0..3, " ", |this| if this.chance(5) { this.file() } else { this.directory() });
        let start =
            if self.chance(6) { format!("cd {} && ", self.directory()) } else { String::new() };
        format!("{start}{rg} {filters} {operands}")
    }

    pub(super) fn jq(&mut self) -> String {
        let file = self.pick("0.json¦1.json¦2.json¦0.json¦1.json¦2.json¦3.json¦< 0.json¦missing¦");
        format!("jq {} {} {file}", self.pick("¦-e¦-e¦-r¦-c¦-er"), quote(&self.filter(2)))
    }

    fn condition(&mut self) -> String {
        let number = |this: &mut Self| {
            this.pick("0¦1¦2¦10¦-1¦+3¦007¦' 4 '¦''¦x¦$x¦\"$x\"¦1.5¦99999999999999999999")
        };
        let text = |this: &mut Self| this.pick("a¦b¦''¦$x¦\"$x\"¦$none¦'!'¦-n¦-f¦=¦'('¦')'¦-a¦]");
        self.pick("¦¦¦¦! ")
            + &match self.random.u8(..10) {
                0..4 => format!("{} {}", self.pick("-f¦-f¦-d¦-e¦-s¦-x¦-r¦-L¦-h"), self.file()),
                4 => format!("{} {}", self.pick("-d¦-e¦-f¦-x¦-L"), self.directory()),
                5 => format!("{} {} {}", self.file(), self.pick("-nt¦-ot"), self.file()),
                6 | 7 => format!(
                    "{} {} {}",
                    number(self),
                    self.pick("-eq¦-ne¦-lt¦-le¦-gt¦-ge¦=¦!=¦=="),
                    number(self)
                ),
                8 => format!("{} {}", self.pick("-n¦-z"), text(self)),
                _ => self.several(0..5, " ", text),
            }
    }

    fn find_expression(&mut self, depth: u8) -> String {
        match self.random.u8(..if depth == 0 { 4 } else { 8 }) {
            0 | 1 => format!("-name {}", quote(&self.pick(NAMES))),
            2 => self.pick("-type f¦-type d¦-type l¦-path '*/src/*'¦-path './a*'"),
            3 if self.chance(2) => format!(
                "-size {}",
                self.pick("0¦+0¦1¦-2¦+1¦20c¦+40c¦-40c¦+1k¦-1k¦+9k¦-1M¦1M¦+1M¦+1G")
            ),
            3 => self.pick("-print¦-print0¦-prune¦-empty¦-type f"),
            4 => format!("{} {}", self.pick("!¦-not"), self.find_expression(depth - 1)),
            5 => format!("\\( {} \\)", self.find_expression(depth - 1)),
            _ => {
                self.find_expression(depth - 1)
                    + &self.pick(" ¦ -o ¦ -a ")
                    + &self.find_expression(depth - 1)
            }
        }
    }

    /// A tool that reads standard input.
    pub(super) fn reader(&mut self) -> String {
        match self.random.u8(..9) {
            0 | 1 => self.grep_filter(),
            2 | 3 => self.line_filter(),
            4 => self.tr(),
            _ => self.pick("cat¦wc -l¦wc -l¦wc¦wc -c¦wc -w¦wc -m¦wc -lc¦head¦head -1¦head -n 2¦head -c 5¦head -n0¦tail¦tail -1¦tail -n 3¦tail -n +2¦tail -n 9000"),
        }
    }

    /// One of the tools in `filter.rs`.
    pub(super) fn line_tool(&mut self) -> String {
        match self.random.u8(..10) {
            0 | 1 => format!("{} {}", self.line_filter(), self.files()),
            2 | 3 => {
                format!("cat {} | {} | {}", self.files(), self.line_filter(), self.line_filter())
            }
            4 | 5 => format!("{} < {}", self.tr(), self.file()),
            6 => self.comparison(),
            _ => self.xargs(),
        }
    }

    pub(super) fn tool(&mut self) -> String {
        match self.random.u8(..16) {
            14 | 15 => self.line_tool(),
            0..4 => format!("{} {}", self.reader(), self.files()),
            4 => format!("{} < {}", self.reader(), self.file()),
            5 | 6 => format!("test {}", self.condition()),
            7 => format!("[ {} ]", self.condition()),
            8 => format!("test {} {} {}", self.condition(), self.pick("-a¦-o"), self.condition()),
            9 | 10 => {
                let operands = self.several(0..4, " ", |this| {
                    if this.chance(2) { this.file() } else { this.directory() }
                });
                format!("ls {} {operands}", self.pick("¦¦¦-a¦-A¦-d¦-1"))
            }
            11 => format!("echo {}", self.several(1..3, " ", |this| this.pick(GLOBS))),
            _ => {
                let roots = self.several(0..3, " ", |this| {
                    if this.chance(6) { this.file() } else { this.directory() }
                });
                format!(
                    "find {roots} {} {}",
                    self.pick("¦¦-maxdepth 1¦-mindepth 2¦-maxdepth 0"),
                    self.find_expression(2)
                )
            }
        }
    }
}
