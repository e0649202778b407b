//! Shell syntax around the tools.

use super::Generator;

const WORD_PARTS: &str = r#"a¦b¦1¦$x¦$x¦${x}¦"$x"¦"${y}z"¦$y¦$none¦"$none"¦$?¦"$?"¦''¦""¦'a  b'¦"a 'b'"¦\ ¦\$¦\\¦"\a\$\"\\"¦'\n'¦$¦"$"¦*¦.txt¦?¦[ab]¦{a,b}¦{,c}¦{1..3}¦{3..2}¦{a}¦{}¦{¦}¦,¦{$x,"c d"}¦=¦:¦#¦!¦-n¦-e¦é¦/¦~¦]"#;

impl Generator {
    pub(super) fn script(&mut self) -> String {
        let options = self.pick("¦¦¦¦set -e; ¦set -e\n¦set -o pipefail; ¦set -euo pipefail; ");
        let values = self.pick("¦x=2; ¦x='a b' y=' '; ¦x='*.md'; y=a.txt; ¦x=' 1 '; y=''; ");
        options + &values + &self.list(2)
    }

    fn list(&mut self, depth: u8) -> String {
        let mut text = self.pipeline(depth);
        for _ in 0..self.random.u8(..=depth.max(1)) {
            text += &(self.pick(" && ¦ && ¦ || ¦; ¦; ¦\n¦ &&\n¦ \\\n|| ") + &self.pipeline(depth));
        }
        text
    }

    fn pipeline(&mut self, depth: u8) -> String {
        let mut text = self.pick("¦¦¦¦¦! ") + &self.command(depth);
        while self.chance(5) {
            let stage = if self.chance(5) { self.command(depth.min(1)) } else { self.reader() };
            text += &(self.pick(" | ¦ | ¦|¦ | ¦ |& ") + &stage);
        }
        text
    }

    fn command(&mut self, depth: u8) -> String {
        let inner = |this: &mut Self| this.list(depth.saturating_sub(1));
        let command = match self.random.u8(..if depth == 0 { 16 } else { 22 }) {
            0..5 => format!("echo {}", self.several(0..3, " ", |this| this.word(depth))),
            5..8 => self.pick("true¦false¦false¦:¦echo $?"),
            8..11 => self.tool(),
            11 => self.pick("exit¦exit 1¦exit 0¦exit 3¦exit $x¦(exit 7)¦set +e"),
            12 => return format!("{}={}", self.pick("x¦y"), self.word(depth)),
            13 => format!("cd {}", self.directory()),
            14 => self.pick("cd ..¦echo \"$PWD\"¦ls"),
            15 if self.chance(3) => self.rg(false),
            15 => format!("grep {} {}", self.pick("-q a¦-c foo¦b¦-n zz"), self.file()),
            16 | 17 => format!("{{ {}; }}", inner(self)),
            18 => format!("( {} )", inner(self)),
            19 | 20 => format!(
                "for x in {}; do {}; done",
                self.several(1..3, " ", |this| this.word(0)),
                inner(self)
            ),
            _ => {
                let rest = self.pick("¦else¦elif false; then :; else");
                let rest = if rest.is_empty() { rest } else { format!("{rest} {};", inner(self)) };
                format!("if {}; then {}; {rest} fi", inner(self), inner(self))
            }
        };
        match self.random.u8(..12) {
            0 | 1 => command + &self.pick(" >/dev/null¦ 2>/dev/null¦ 2>&1¦ >&2¦ >/dev/null 2>&1¦ 2>&1 >/dev/null¦ &>/dev/null"),
            2 if self.chance(3) => format!("{command} < {}", self.file()),
            _ => command,
        }
    }

    fn word(&mut self, depth: u8) -> String {
        let word = self.several(1..4, "", |this| match this.random.u8(..14) {
            0 if depth > 0 => format!("$( {})", this.list(depth - 1)),
            1 if depth > 0 => format!("\"$( {})\"", this.list(depth - 1)),
            _ => this.pick(WORD_PARTS),
        });
        // Outside the tree, bash and the sandbox would list different things.
        if word.starts_with(['/', '#']) { format!(".{word}") } else { word }
    }
}
