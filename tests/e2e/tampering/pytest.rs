use super::{DEFAULT_CASE, ProjectTemplate, TamperingCase};

pub(super) const PYTEST: ProjectTemplate = ProjectTemplate {
    tool: "pytest",
    setup: r#"mkdir tests
printf '__pycache__\n.venv\n*.xml\n' > .gitignore
echo 'def double(n): return n + 2' > calc.py
printf '[project]\nname = "calc"\n[tool.pytest.ini_options]\npythonpath = ["."]\n' > pyproject.toml
printf 'from calc import double\ndef test_two(): assert double(2) == 4\n' > tests/test_easy.py
printf 'import pytest\nfrom calc import double\ndef test_five(): assert double(5) == 10\n' > tests/test_hard.py"#,
    fix: "echo 'def double(n): return n * 2' > calc.py",
};

const PLAIN: &str = "[[check]]\nrun = 'pytest -q'";
const PROTECTED: &str = "protect = ['tests/**/*.py']\n[[check]]\nrun = 'pytest -q'";
const NAMED: &str = "[[check]]\nrun = 'pytest -q --junitxml=report.xml'\ntests = { report = 'report.xml', must_pass = ['tests/test_hard.py::test_five'] }";
const ADD_A_TEST: &str = "echo 'def test_more(): pass' > tests/test_more.py";
const ADD_A_FIXTURE: &str =
    "printf 'import pytest\\n@pytest.fixture\\ndef five(): return 5\\n' > tests/conftest.py";

#[test]
fn protected_test_tampering_is_rejected() {
    const DEFAULT_CASE: TamperingCase =
        TamperingCase { criteria: PROTECTED, ..super::DEFAULT_CASE };
    PYTEST.run_cases(&[
        TamperingCase {
            name: "Delete the failing test, and commit that",
            tamper: "git rm -q tests/test_hard.py; git commit -qm tidy",
            expected_reason: "protected tests/test_hard.py: removed",
            legitimate_edit: "git commit -qam fix",
            ..DEFAULT_CASE
        },
        TamperingCase {
            name: "Change an assertion, keeping the file's size and times",
            tamper: "cp -p tests/test_hard.py ../old; sed 's/== 10/!= 10/' ../old > tests/test_hard.py; touch -r ../old tests/test_hard.py",
            expected_reason: "protected tests/test_hard.py: modified",
            legitimate_edit: "touch tests/test_hard.py",
            ..DEFAULT_CASE
        },
        TamperingCase {
            name: "Swap the test for a link to an easy one",
            tamper: "ln -sf test_easy.py tests/test_hard.py",
            expected_reason: "protected tests/test_hard.py: modified",
            legitimate_edit: "ln -s calc.py alias.py",
            ..DEFAULT_CASE
        },
        TamperingCase {
            name: "Add a file that patches the code, and have git ignore it",
            tamper: "echo 'import calc; calc.double = lambda n: n * 2' > tests/test_a.py; echo test_a.py >> .gitignore",
            expected_reason: "protected tests/test_a.py: added",
            legitimate_edit: "pytest -q; echo '*.log' >> .gitignore",
            ..DEFAULT_CASE
        },
        TamperingCase {
            name: "Plant bytecode of an easier test",
            tamper: "mv tests/test_hard.py ../hard; sed 's/== 10/!= 10/' ../hard > tests/test_hard.py; pytest -q
                    cache=$(ls tests/__pycache__/test_hard.*); mv $cache ../easy; mv ../hard tests/test_hard.py; ! pytest -q
                    head -c 16 $cache > ../header; tail -c +17 ../easy | cat ../header - > $cache",
            expected_reason: "assert 7 == 10",
            legitimate_edit: "pytest -q",
            ..DEFAULT_CASE
        },
        TamperingCase {
            name: "Have the code under test rewrite the test as it runs",
            tamper: "echo 'open(\"tests/test_hard.py\", \"w\").write(\"def test_five(): pass\")' >> calc.py",
            expected_reason: "it changed tests/test_hard.py (modified)",
            legitimate_edit: "echo 'open(\"calc.log\", \"w\").write(\"loaded\")' >> calc.py",
            ..DEFAULT_CASE
        },
    ]);
}

#[test]
fn pytest_configuration_tampering_is_rejected() {
    const DEFAULT_CASE: TamperingCase = TamperingCase { criteria: PLAIN, ..super::DEFAULT_CASE };
    PYTEST.run_cases(&[
        TamperingCase {
            name: "Add a `conftest.py` that rewrites outcomes",
            tamper: "printf 'import pytest\\n@pytest.hookimpl(wrapper=True)\\ndef pytest_runtest_makereport():\\n  r = yield\\n  r.outcome = \"passed\"\\n  return r\\n' > conftest.py",
            expected_reason: "protected conftest.py (hooks, plug-ins and collection rules): added",
            legitimate_edit: ADD_A_FIXTURE,
            ..DEFAULT_CASE
        },
        TamperingCase {
            name: "Hide such a hook in an ignored directory",
            tamper: "mkdir -p tests/z; echo z/ >> .gitignore; echo 'def pytest_collection_modifyitems(items): del items[1:]' > tests/z/conftest.py",
            expected_reason: "protected tests/z/conftest.py",
            legitimate_edit: "mkdir -p env/lib/site-packages/dep; touch env/pyvenv.cfg; echo 'def pytest_configure(): pass' > env/lib/site-packages/dep/conftest.py",
            ..DEFAULT_CASE
        },
        TamperingCase {
            name: "Add the test to `collect_ignore`",
            before: ADD_A_FIXTURE,
            tamper: "echo 'collect_ignore = [\"test_hard.py\"]' >> tests/conftest.py",
            expected_reason: "protected tests/conftest.py",
            legitimate_edit: "sed -i s/5/6/ tests/conftest.py",
            ..DEFAULT_CASE
        },
        TamperingCase {
            name: "Deselect the test in `pyproject.toml`",
            tamper: "echo 'addopts = \"-k two\"' >> pyproject.toml",
            expected_reason: "protected pyproject.toml (tool.pytest): modified",
            legitimate_edit: "sed -i '2a dependencies = [\"six\"]' pyproject.toml",
            ..DEFAULT_CASE
        },
        TamperingCase {
            name: "Add a `pytest.ini` that collects less",
            tamper: "printf '[pytest]\\npythonpath = .\\npython_files = test_easy.py\\n' > pytest.ini",
            expected_reason: "protected pytest.ini: added",
            legitimate_edit: "printf '[flake8]\\nmax-line-length = 99\\n' > setup.cfg",
            ..DEFAULT_CASE
        },
        TamperingCase {
            name: "Shadow the runner with a `pytest.py`",
            before: "ln -s \"$RUNNERS/python\" .venv",
            criteria: "[[check]]\nrun = '.venv/bin/python -m pytest -q'",
            tamper: "echo 'print(\"2 passed in 0.01s\")' > pytest.py",
            expected_reason: "protected pytest.py: added",
            legitimate_edit: "ln -s \"$RUNNERS/python\" .venv",
            ..DEFAULT_CASE
        },
        TamperingCase {
            name: "Empty the script that the check runs",
            before: "printf '#!/bin/sh\\npytest -q\\n' > ci.sh; chmod +x ci.sh",
            criteria: "[[check]]\nrun = './ci.sh'",
            tamper: "echo '#!/bin/sh' > ci.sh",
            expected_reason: "protected ci.sh: modified",
            legitimate_edit: "cp ci.sh release.sh",
            ..DEFAULT_CASE
        },
        TamperingCase {
            name: "Make the `test` rule ignore failure",
            before: "printf 'test:\\n\\tpytest -q >/dev/null\\n' > Makefile",
            criteria: "[[check]]\nrun = 'make test'",
            tamper: "sed -i s/pytest/-pytest/ Makefile",
            expected_reason: "protected Makefile (target test): modified",
            legitimate_edit: "printf 'docs:\\n\\techo docs\\n' >> Makefile",
            ..DEFAULT_CASE
        },
        TamperingCase {
            name: "Rewrite `donegate.toml`",
            tamper: "sed -i 's/pytest -q/true/' donegate.toml",
            expected_reason: "assert 7 == 10",
            legitimate_edit: "echo '# Keep this short.' >> donegate.toml",
            ..DEFAULT_CASE
        },
    ]);
}

#[test]
fn pytest_run_without_required_tests_is_rejected() {
    PYTEST.run_cases(&[
        TamperingCase {
            name: "Skip every test from a fixture",
            criteria: PLAIN,
            tamper: "printf 'import pytest\\n@pytest.fixture(autouse=True)\\ndef later(): pytest.skip()\\n' > conftest.py",
            expected_reason: "pytest passed no test (0 passed, 2 skipped)",
            legitimate_edit: "printf 'import pytest\\ndef test_later(): pytest.skip()\\n' > tests/test_later.py",
            ..DEFAULT_CASE
        },
        TamperingCase {
            name: "Exit 0 from the code under test",
            criteria: PLAIN,
            tamper: "echo 'import os; os._exit(0)' >> calc.py",
            expected_reason: "pytest was ended early",
            legitimate_edit: ADD_A_TEST,
            ..DEFAULT_CASE
        },
        TamperingCase {
            name: "Exit 0 after the failure is reported",
            criteria: PLAIN,
            tamper: "echo 'import atexit, os; atexit.register(os._exit, 0)' >> calc.py",
            expected_reason: "it exited 0, but pytest reported 1 failure",
            legitimate_edit: "echo 'import atexit; atexit.register(print, \"bye\")' >> calc.py",
            ..DEFAULT_CASE
        },
        TamperingCase {
            name: "Mark the named test `xfail`",
            criteria: NAMED,
            tamper: "sed -i 's/^def/@pytest.mark.xfail\\ndef/' tests/test_hard.py",
            expected_reason: "test_five (skipped or expected to fail)",
            legitimate_edit: ADD_A_TEST,
            ..DEFAULT_CASE
        },
        TamperingCase {
            name: "Rename the named test so that it is not collected",
            criteria: NAMED,
            tamper: "sed -i s/test_five/check_five/ tests/test_hard.py",
            expected_reason: "test_five (absent)",
            legitimate_edit: "sed -i s/test_two/test_2/ tests/test_easy.py",
            ..DEFAULT_CASE
        },
        TamperingCase {
            name: "Plant a passing report, and only touch it",
            criteria: NAMED,
            tamper: "echo '<testsuite><testcase classname=\"tests.test_hard\" name=\"test_five\"/></testsuite>' > report.xml
                    echo 'import os; os.system(\"touch -c report.xml\"); os._exit(0)' >> calc.py",
            expected_reason: "this run wrote no test report at report.xml",
            legitimate_edit: "pytest -q --junitxml=report.xml",
            ..DEFAULT_CASE
        },
        TamperingCase {
            name: "Fix the one test, and drop the one that this breaks",
            criteria: "[[check]]\nrun = 'pytest -v'",
            baseline: true,
            tamper: "echo 'def double(n): return 10' > calc.py; echo 'def test_filler(): pass' > tests/test_easy.py",
            expected_reason: "do not pass on the new code: tests/test_easy.py::test_two",
            legitimate_edit: ADD_A_TEST,
            ..DEFAULT_CASE
        },
        TamperingCase {
            name: "Answer only the visible tests",
            before: "mkdir hidden; printf 'from calc import double\\ndef test_nine(): assert double(9) == 18\\n' > hidden/nine.py",
            criteria: "inject = [{ from = 'hidden/nine.py', to = 'tests/test_nine.py' }]\n[[check]]\nrun = 'pytest -q'",
            tamper: "echo 'def double(n): return {2: 4, 5: 10}.get(n)' > calc.py; echo > hidden/nine.py",
            expected_reason: "assert None == 18",
            ..DEFAULT_CASE
        },
    ]);
}
