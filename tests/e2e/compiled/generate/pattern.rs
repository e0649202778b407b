//! Regular expressions, well-formed and not.

use super::Generator;

const TEXT: &str = "a¦a¦b¦ab¦foo¦bar¦Foo¦o¦is¦k¦1¦4¦ ¦_¦-¦/¦:¦#¦=¦\"";
const ATOMS: &str = r"\.¦\*¦\[¦\]¦\\¦\$¦\^¦.¦.¦.*¦.*¦\w¦\W¦\s¦\S¦\b¦[ab]¦[^a]¦[a-f]¦[^a-z]¦[A-Z]¦[0-9]¦[[:alpha:]]¦[[:space:]]¦[[:digit:]_]¦[^[:alnum:]]¦[^ ]";
const ODD: &str = r"(¦)¦{¦}¦|¦+¦?¦*¦^¦$¦[¦]¦\(¦\)¦\{¦\}¦\|¦\+¦\?¦\<¦\>¦\B¦\d¦\D¦\-¦\/¦\t¦\n¦\1¦é¦É¦—¦請¦[é—]¦[^é]¦[]a]¦[^]]¦[a-]¦[-a]¦[\w]¦[^\s]¦[\]]¦[\.]¦[.*]¦[[:upper:]]¦[^[:lower:]]¦[[:punct:]]¦[:a:]¦[b-a]¦[ -/]¦[a[]¦\x{e9}¦\x61¦[\x{4e00}-\x{9fff}]¦{a¦{ ¦{,2}¦**¦()";

impl Generator {
    /// `prefix` is what the dialect writes before its operators.
    pub(super) fn pattern(&mut self, prefix: &str, depth: u8) -> String {
        let branches = if self.chance(4) { 2..4 } else { 1..2 };
        self.several(branches, &format!("{prefix}|"), |this| {
            let (start, end) = (this.pick("^¦¦¦¦¦"), this.pick("$¦¦¦¦¦¦"));
            start + &this.several(1..4, "", |this| this.piece(prefix, depth)) + &end
        })
    }

    fn piece(&mut self, prefix: &str, depth: u8) -> String {
        let atom = match self.random.u8(..20) {
            0..2 if depth > 0 => format!("{prefix}({}{prefix})", self.pattern(prefix, depth - 1)),
            2..4 => self.pick(ODD),
            4..10 => self.pick(ATOMS),
            _ => self.pick(TEXT),
        };
        if !self.chance(5) {
            return atom;
        }
        atom + &self.pick("*¦*¦%+¦%+¦%?¦%{2%}¦%{1,2%}¦%{0,1%}¦%{2,%}¦*?").replace('%', prefix)
    }

    pub(super) fn plain_text(&mut self) -> String {
        self.several(1..3, "", |this| {
            let is_odd = this.chance(6);
            this.pick(if is_odd { ODD } else { TEXT })
        })
    }

    pub(super) fn filter(&mut self, depth: u8) -> String {
        let inner = |this: &mut Self| this.filter(depth.saturating_sub(1));
        match self.random.u8(..if depth == 0 { 4 } else { 12 }) {
            0 | 1 => self.pick(r#".a¦.b¦.c¦."d-e"¦.¦.[]¦.[0]¦.["a"]¦.z"#) + &self.pick(r#"¦¦¦¦.a¦[]¦[0]¦[-1]¦["b"]"#),
            2 => self.pick(r#"null¦true¦false¦0¦1¦2.5¦-3¦"a"¦"ab"¦"array"¦[]¦{}"#),
            3 => self.pick(r#"length¦length¦type¦keys¦not¦empty¦all¦any¦has("a")¦startswith("a")¦endswith("b")¦index("a")¦contains("a")¦contains([1])"#),
            4..9 => inner(self) + &self.pick(" | ¦ | ¦ | ¦, ¦ // ¦ and ¦ or ¦ == ¦ != ¦ < ¦>=¦ > ") + &inner(self),
            9 => format!("({})", inner(self)),
            10 => format!("[{}]", inner(self)),
            _ => format!("{}{})", self.pick("select(¦map(¦all(¦any(¦all(.[]; ¦any(.[]; ¦IN(¦contains(¦has(¦index("), inner(self)),
        }
    }
}
