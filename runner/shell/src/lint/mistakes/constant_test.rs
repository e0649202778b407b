//! Finds a `test`, `[` or `[[` that does not compare what it appears to compare.

use brush_parser::ast::{
    BinaryPredicate, ExtendedTestExpr, IoFileRedirectKind, IoFileRedirectTarget, IoRedirect,
    UnaryPredicate,
};

use super::word_summary::summarize_word;
use crate::lint::arguments::get_program_name;
use crate::lint::command_tree::{Call, unquote};

const NUMERIC_OPERATORS: &str = "compare numbers with `-gt`, `-ge`, `-lt` or `-le`";

/// The reason and the remedy, if `call` is such a test.
pub fn find_constant_test(call: &Call) -> Option<String> {
    let reason = match get_program_name(&call.words) {
        "test" if !call.words[0].contains('/') => inspect_test(call, &call.get_quoted_words()[1..]),
        "[" => inspect_test(call, call.get_quoted_words()[1..].split_last()?.1),
        _ => call.predicates.iter().find_map(inspect_predicate),
    }?;
    Some(format!("in `{}`, {reason}", call.text))
}

fn inspect_test(call: &Call, operands: &[String]) -> Option<String> {
    let operands: Vec<_> =
        operands.iter().map(String::as_str).skip_while(|it| *it == "!").collect();
    let is_comparison = |redirect: &IoRedirect| {
        use IoFileRedirectKind::{Read, Write};
        matches!(
            redirect,
            IoRedirect::File(None, Read | Write, IoFileRedirectTarget::Filename(target))
                if !target.value.starts_with("/dev/")
        )
    };
    let has_operator = operands.iter().any(|operand| {
        operand.starts_with('-')
            || matches!(unquote(operand).as_str(), "=" | "==" | "!=" | "<" | ">")
    });
    if !has_operator && call.redirects.iter().any(is_comparison) {
        return Some(format!(
            "`>` and `<` are redirections, so nothing is compared; {NUMERIC_OPERATORS}"
        ));
    }
    // `-a` and `-o` are connectives only between other operands.
    if operands.len() <= 3 {
        return inspect_operands(&operands);
    }
    operands.split(|operand| matches!(*operand, "-a" | "-o")).find_map(inspect_operands)
}

fn inspect_operands(operands: &[&str]) -> Option<String> {
    match *operands {
        ["-n", operand] if summarize_word(operand).is_some_and(|it| it.has_unquoted_expansion) => {
            Some(format!(
                "an empty `{operand}` leaves only `-n`, which is true; write `\"{operand}\"`"
            ))
        }
        // An unquoted expansion can supply the operator.
        [operand] if operand.contains('=') || !operand.contains('$') => inspect_string(operand),
        ["-n" | "-z", operand] => inspect_string(operand),
        _ => None,
    }
}

fn inspect_predicate(predicate: &ExtendedTestExpr) -> Option<String> {
    match predicate {
        ExtendedTestExpr::UnaryTest(
            UnaryPredicate::StringHasZeroLength | UnaryPredicate::StringHasNonZeroLength,
            operand,
        ) => inspect_string(&operand.value),
        ExtendedTestExpr::BinaryTest(
            BinaryPredicate::LeftSortsBeforeRight | BinaryPredicate::LeftSortsAfterRight,
            left,
            right,
        ) => {
            // Against 0, the two orders agree.
            let is_number = |word: &str| unquote(word).parse::<u64>().is_ok_and(|it| it > 0);
            (is_number(&left.value) || is_number(&right.value)).then(|| {
                format!("`>` and `<` compare strings, so 9 is greater than 10; {NUMERIC_OPERATORS}")
            })
        }
        _ => None,
    }
}

/// The reason that testing whether `operand` is empty has a constant result.
fn inspect_string(operand: &str) -> Option<String> {
    let remedy = if operand.starts_with('\'') && operand.contains('$') {
        "use double quotes, in which `$` expands"
    } else if operand.contains(['=', '<', '>']) {
        "put a space on each side of the operator"
    } else {
        "test a variable or a command's output, or name an operator such as `-e`"
    };
    summarize_word(operand)?.has_literal.then(|| {
        format!(
            "`{operand}` is one string that is never empty, so the result is constant; {remedy}"
        )
    })
}
