//! The shell text that reports a watched status. It works in bash and in dash.
//!
//! A note goes to a separate pipe, and the function returns the status that it was given. So
//! statuses, output and line numbers stay as they were.

use std::ops::Range;

use donegate_plan::Watch;

/// Its arguments are the status, the command's index, an arithmetic test of the status, and
/// pairs of a `test` operator and a file.
const NOTE_FUNCTION: &str = concat!(
    r#"__dg() { __dg=$1 __dg_index=$2; if [ "$(($3))" != 0 ]; then echo "$2 $1"; "#,
    r#"elif [ "$1" != 0 ]; then while [ $# -ge 5 ]; do "#,
    r#"[ "$4" "$5" ] || echo "$__dg_index <$5"; shift 2; done; "#,
    r#"fi >>"$DONEGATE_NOTES"; return $__dg; }"#,
);

/// Replacements of byte ranges in one script. An empty range is an insertion.
#[derive(Default)]
pub struct Edits(Vec<(Range<usize>, String)>);

impl Edits {
    pub fn replace(&mut self, range: Range<usize>, text: impl Into<String>) {
        self.0.push((range, text.into()));
    }

    /// The edited `source`, or `None` if there is no edit.
    pub fn apply(mut self, source: &str) -> Option<String> {
        // The sort is stable, so insertions at one offset stay in the order of their nesting.
        self.0.sort_by_key(|(range, _)| range.start);
        let mut text = String::new();
        let mut copied = 0;
        for (range, replacement) in &self.0 {
            text.extend([&source[copied..range.start], replacement]);
            copied = range.end;
        }
        (!self.0.is_empty()).then(|| text + &source[copied..])
    }
}

/// Prefixes the script of a new shell process with the function that notes call.
pub fn add_prelude(script: &str) -> String {
    // An exported function contains notes, so the child shell needs the function too.
    let exports_functions = ["export -f", "declare -fx"].iter().any(|text| script.contains(text));
    let export = if exports_functions { r#"[ -z "${BASH-}" ] || export -f __dg; "# } else { "" };
    format!("{NOTE_FUNCTION}; {export}{script}")
}

/// An arithmetic test of whether `__dg` is in `ranges`.
fn format_test(ranges: &[(u8, u8)]) -> String {
    let tests = ranges.iter().map(|(first, last)| format!("__dg>={first}&&__dg<={last}"));
    tests.chain(["0".to_owned()]).collect::<Vec<_>>().join("||")
}

/// The words that precede the search that `xargs` starts, and report each of its statuses.
pub fn format_search_launcher(watch: &Watch) -> String {
    let (test, index) = (format_test(&watch.search_statuses), watch.index);
    format!(
        r#""${{BASH:-sh}}" -c '"$@"; __dg=$?; [ $(({test})) = 0 ] || echo "{index} $__dg" >>"$DONEGATE_NOTES"; exit $__dg' xargs "#
    )
}

fn format_call(status: &str, watch: &Watch, file_tests: &[String]) -> String {
    let test = format_test(&watch.statuses);
    format!("__dg \"{status}\" {} '{test}' {}", watch.index, file_tests.join(" "))
}

/// The text that follows a watched command, and closes the `{ ` before it.
///
/// `||` lets the note precede an exit under `set -e`, but it also disables `set -e` in whatever
/// shell code the command runs. So a command that `may_run_shell_code` is followed by `;`.
pub fn format_suffix(watch: &Watch, file_tests: &[String], may_run_shell_code: bool) -> String {
    let call = format_call("$?", watch, file_tests);
    if may_run_shell_code || watch.statuses.first().is_some_and(|(first, _)| *first == 0) {
        // `&& :` keeps an ERR trap from running a second time.
        format!("; {{ {call} && :; }} 2>/dev/null; }}")
    } else {
        format!(" || {{ {call}; }} 2>/dev/null; }}")
    }
}

/// The text that replaces `exit STATUS`, since nothing can follow that command.
pub fn format_exit(watch: &Watch, status: &str) -> String {
    format!("{{ {{ {} || :; }} 2>/dev/null; exit $__dg; }}", format_call(status, watch, &[]))
}
