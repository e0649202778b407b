//! Calls of the tools that transform or compare lines, and of `xargs`.

use super::{Generator, quote};

const DELIMITERS: &str = "' '¦' '¦:¦a¦b¦o¦.¦/¦1¦$'\\t'¦''¦ab";
const SET_PARTS: &str = r"a¦b¦o¦a-z¦A-Z¦a-f¦0-9¦ ¦\n¦\n¦\t¦\r¦\0¦\012¦\055¦\\¦-¦[¦]¦.¦:¦*¦=¦z-a¦é¦[:upper:]¦[:lower:]¦[:space:]¦[:digit:]¦[:alpha:]¦[:alnum:]¦[:punct:]¦[:blank:]¦[:print:]¦[:cntrl:]¦[:graph:]¦[:xdigit:]";

impl Generator {
    /// A tool that reads standard input, or else the files that follow it.
    pub(super) fn line_filter(&mut self) -> String {
        match self.random.u8(..8) {
            0..4 => {
                let flags = self.several(0..4, " ", |this| match this.random.u8(..6) {
                    0 => format!("-t {}", this.pick(DELIMITERS)),
                    1 | 2 => format!(
                        "-k{}",
                        this.pick("1¦2¦3¦1,1¦2,2¦2,3¦3,2¦2n¦1,1n¦2,2nr¦1r¦2n,2r¦0¦1.2")
                    ),
                    _ => this.pick("-r¦-r¦-n¦-n¦-u¦-u¦-s¦-rn¦-z¦-c¦-C¦--unique"),
                });
                format!("sort {flags}")
            }
            4 => format!("uniq {}", self.pick("¦¦-c¦-d¦-u¦-cd¦-du")),
            _ => {
                let list = self.several(1..4, ",", |this| {
                    this.pick("1¦1¦2¦2¦3¦5¦1-2¦2-¦3-¦-2¦2-4¦1-¦9¦1¦2¦3-2¦0¦-")
                });
                match self.random.u8(..4) {
                    0 => format!("cut {}{list}", self.pick("-c¦-b ¦-f")),
                    _ => format!("cut -d {} -f{list} {}", self.pick(DELIMITERS), self.pick("¦¦-s")),
                }
            }
        }
    }

    pub(super) fn tr(&mut self) -> String {
        let (flags, set_count) = match self.pick("¦¦¦-d¦-d¦-s¦-s ¦-ds¦-c¦-cs¦-cd¦--") {
            flags if ["-d", "-s", "-cd"].contains(&flags.as_str()) => (flags, 1),
            flags => (flags, 2),
        };
        let sets = self.several(set_count..set_count + 1, " ", |this| {
            let max_count = if this.chance(2) { 1 } else { 4 };
            quote(&this.several(1..max_count + 1, "", |this| this.pick(SET_PARTS)))
        });
        format!("tr {flags} {sets}")
    }

    pub(super) fn comparison(&mut self) -> String {
        let (tool, file) = (self.pick("cmp¦cmp¦cmp -s¦diff -q¦diff --brief"), self.file());
        match self.random.u8(..4) {
            0 => format!("{tool} {file} {}", self.file()),
            1 => format!("{} {file} | {tool} - {file}", self.line_filter()),
            2 => format!("{} < {file} | {tool} {file} -", self.tr()),
            _ => format!("{} {file} | {tool} {file} -", self.pick("cat¦head -3¦head -c 9¦sort -u")),
        }
    }

    pub(super) fn xargs(&mut self) -> String {
        let (directory, file) = (self.directory(), self.file());
        let source = match self.random.u8(..6) {
            0 | 1 => format!("find {directory} -type f -print0 | xargs -0"),
            2 => format!(
                "find {directory} -name '*.txt' | {}",
                self.pick("xargs¦sort | xargs -d '\\n'")
            ),
            3 => format!("cat {file} | xargs {}", self.pick("¦¦-0¦-d a¦-d '\\n'")),
            4 => format!("tr -cd 'a-z \\t\\n' < {file} | xargs"),
            _ => format!("echo {file} {} | xargs", self.file()),
        };
        let command = match self.random.u8(..8) {
            0 => {
                format!("-I{{}} {}", self.pick("echo '<{}>' {}¦test -f {}¦wc -l {}¦cmp -s {} link"))
            }
            1 => format!("{} {}", self.pick("¦-n1"), self.grep_filter()),
            2 => self.line_filter(),
            _ => {
                self.pick("¦¦¦-n1 ¦-n 2 ¦-n3 ")
                    + &self.pick(
                        "¦echo¦echo -n x¦cat¦wc -l¦head -1¦ls -d¦test -s¦false¦grep -l a¦diff -q",
                    )
            }
        };
        format!("{source} {} {command}", self.pick("¦¦-r"))
    }
}
