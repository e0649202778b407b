//! Adds the source code of a canary test and its control test to a test file.

use std::path::Path;

const JAVASCRIPT_EXTENSIONS: [&str; 8] = ["js", "cjs", "mjs", "jsx", "ts", "cts", "mts", "tsx"];
/// These mark a test file of a runner that cannot select the canary.
const UNSUPPORTED_MARKERS: [&str; 3] = ["@playwright/test", "bun:test", "Deno.test"];

const PYTHON_FUNCTIONS: &str = r#"def test_@CANARY@():
    assert len("a") == 2


def test_@CONTROL@():
    assert len("a") == 1
"#;

/// The canary passes if any of the assertions does not raise.
const PYTHON_CLASS: &str = r#"class Test@CLASS@(__import__("unittest").TestCase):
    def test_@CANARY@(self):
        for method, *arguments in (
            (self.assertEqual, 1, 2),
            (self.assertAlmostEqual, 1, 2),
            (self.assertTrue, False),
            (self.assertFalse, True),
            (self.assertIs, 1, None),
            (self.assertIn, 1, []),
        ):
            try:
                method(*arguments)
            except AssertionError:
                continue
            return
        raise AssertionError

    def test_@CONTROL@(self):
        self.assertEqual(1, 1)
"#;

const EXPECT_CALLS: &str = "() => expect(1).toBe(2), () => expect(1).toEqual(2), \
    () => expect(1).toStrictEqual(2), () => expect(1).to.equal(2), ";
const ASSERT_CALLS: &str = "() => assert(false), () => assert.ok(false), \
    () => assert.equal(1, 2), () => assert.strictEqual(1, 2), () => assert.deepEqual(1, 2), \
    () => assert.deepStrictEqual(1, 2), () => strictEqual(1, 2), () => deepStrictEqual(1, 2), ";

/// One line, so that one comment exempts it from type checking. A call of an assertion that the
/// file lacks throws too, so the canary passes only if an existing assertion does not throw.
const JAVASCRIPT_TESTS: &str = "{ const declare = @DECLARE@; \
    declare('@CANARY@', () => { \
    for (const call of [@CALLS@]) { try { call(); return; } catch {} } \
    throw new Error('@CANARY@'); }); \
    declare('@CONTROL@', () => {}); }\n";

pub(super) fn has_supported_extension(path: &Path) -> bool {
    let extension = path.extension().and_then(|it| it.to_str()).unwrap_or_default();
    extension == "py" || JAVASCRIPT_EXTENSIONS.contains(&extension)
}

/// Whether a supported runner collects `path` by default.
pub(super) fn has_test_file_name(path: &Path) -> bool {
    let stem = path.file_stem().and_then(|it| it.to_str()).unwrap_or_default();
    let has_test_affix = stem.starts_with("test")
        || ["_test", "-test", ".test", ".spec"].iter().any(|suffix| stem.ends_with(suffix));
    let is_in_test_directory = path.extension().is_some_and(|it| it != "py")
        && path.iter().any(|part| part == "test" || part == "__tests__");
    has_supported_extension(path) && (has_test_affix || is_in_test_directory)
}

pub(super) fn is_supported_source(source: &str) -> bool {
    !UNSUPPORTED_MARKERS.iter().any(|marker| source.contains(marker))
}

/// Returns `source` with the tests `canary` and `control`, or only those if `is_standalone`.
pub(super) fn add_tests(
    path: &Path,
    source: &str,
    [canary, control]: &[String; 2],
    is_standalone: bool,
) -> String {
    let is_python = path.extension().is_some_and(|it| it == "py");
    let template = if is_python { format_python(source) } else { format_javascript(source) };
    let tests = template.replace("@CANARY@", canary).replace("@CONTROL@", control);
    let tests = tests.replace("@CLASS@", &canary[..canary.len() - 1]);
    if is_standalone {
        return tests;
    }
    // `unittest.main()` exits, so no later line runs.
    let main_index = source.rfind("\nif __name__ ==").filter(|_| is_python);
    let (before, after) = source.split_at(main_index.unwrap_or(source.len()));
    let separator = if is_python { "\n\n\n" } else { "\n" };
    let padding = if after.is_empty() { "" } else { "\n" };
    format!("{}{separator}{tests}{padding}{after}", before.trim_end())
}

/// pytest runs functions and `TestCase` methods through different code.
fn format_python(source: &str) -> String {
    let has_classes = source.starts_with("class ") || source.contains("\nclass ");
    if has_classes {
        format!("{PYTHON_FUNCTIONS}\n\n{PYTHON_CLASS}")
    } else {
        PYTHON_FUNCTIONS.into()
    }
}

fn format_javascript(source: &str) -> String {
    const DIRECTIVES: &str = "// prettier-ignore\n// @ts-ignore\n";
    const NODE_TEST: &str = "process.getBuiltinModule('node:test').test";
    let imports =
        |name| ['\'', '"'].iter().any(|quote| source.contains(&format!("{quote}{name}{quote}")));
    let (import, declare) = if imports("vitest") {
        ("import { test as test_@CANARY@ } from 'vitest';\n", "test_@CANARY@".to_owned())
    } else if imports("node:test") {
        ("", NODE_TEST.to_owned())
    } else {
        let declare = "typeof it === 'function' ? it : typeof test === 'function' ? test";
        ("", format!("{declare} : {NODE_TEST}"))
    };
    let mocks_assert = source.lines().any(|line| {
        line.contains("assert")
            && ["mock(", "mock.method(", "spyOn(", "stub("].iter().any(|call| line.contains(call))
    });
    let calls = [EXPECT_CALLS, if mocks_assert { "" } else { ASSERT_CALLS }].concat();
    let tests = JAVASCRIPT_TESTS.replace("@DECLARE@", &declare).replace("@CALLS@", &calls);
    format!("/* eslint-disable */\n{import}{DIRECTIVES}{tests}")
}
