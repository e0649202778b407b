//! JUnit XML. Its totals are ignored, since runners get them wrong: the `testcase` elements count.
//! No entity is expanded beyond XML's own five and character references.

use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

use crate::test::{Status, Test, qualify_name, truncate_suite_name};

enum OpenElement {
    Suite(Suite),
    /// The index of its test.
    Case(usize),
    Other,
}

#[derive(Default)]
struct Suite {
    name: String,
    declared_count: Option<usize>,
    case_count: usize,
    /// The indices of the tests with `time="0"`.
    zero_duration_tests: Vec<usize>,
}

#[derive(Default)]
struct Document {
    open_elements: Vec<OpenElement>,
    tests: Vec<Test>,
    has_root: bool,
    is_jest: bool,
}

pub fn parse_report(text: &str) -> Result<Vec<Test>, String> {
    let mut reader = Reader::from_str(text);
    reader.config_mut().expand_empty_elements = true;
    let mut document = Document::default();
    loop {
        let step_result = match reader.read_event() {
            Ok(Event::Start(element)) => document.start_element(&element),
            Ok(Event::End(_)) => {
                document.end_element();
                Ok(())
            }
            Ok(Event::Eof) if document.has_root && document.open_elements.is_empty() => {
                return Ok(document.tests);
            }
            Ok(Event::Eof) => Err("it ends early".into()),
            Ok(_) => Ok(()),
            Err(error) => Err(error.to_string()),
        };
        if let Err(error) = step_result {
            let before = text.bytes().take(reader.buffer_position() as usize);
            let line = before.filter(|&byte| byte == b'\n').count() + 1;
            return Err(format!("it is not JUnit XML: line {line}: {error}"));
        }
    }
}

impl Document {
    fn start_element(&mut self, element: &BytesStart) -> Result<(), String> {
        let tag = element.local_name();
        let is_failure =
            matches!(tag.as_ref(), "failure" | "error" | "rerunFailure" | "rerunError");
        let opened = match (tag.as_ref(), self.open_elements.last_mut()) {
            ("testsuites" | "testsuite", _) => {
                let [name, declared_count] = get_attributes(element, ["name", "tests"])?;
                self.has_root = true;
                self.is_jest |= name == "jest tests";
                OpenElement::Suite(Suite {
                    name: truncate_suite_name(&name),
                    declared_count: declared_count.parse().ok(),
                    ..Suite::default()
                })
            }
            (other, None) => {
                return Err(format!("its root is <{other}>, not <testsuites> or <testsuite>"));
            }
            ("testcase", Some(OpenElement::Suite(suite))) => {
                let [name, class, file, time, status, result] = get_attributes(
                    element,
                    ["name", "classname", "file", "time", "status", "result"],
                )?;
                suite.case_count += 1;
                if time == "0" {
                    suite.zero_duration_tests.push(self.tests.len());
                }
                // Node uses this class name for every test, so the suite name is the scope.
                let scope =
                    if class == "test" && suite.name != "pytest" { &suite.name } else { &class };
                self.tests.push(Test {
                    status: parse_status(&status).max(parse_status(&result)),
                    // Tests with one name in two files are two tests.
                    suite: format!("{}:{file}", suite.name),
                    name: qualify_name(scope, &name),
                });
                OpenElement::Case(self.tests.len() - 1)
            }
            (tag, Some(OpenElement::Case(index))) if is_failure || tag == "skipped" => {
                let status = &mut self.tests[*index].status;
                *status = (*status).max(if is_failure { Status::Failed } else { Status::Skipped });
                OpenElement::Other
            }
            (_, Some(OpenElement::Suite(suite))) if is_failure => {
                let name = suite.name.clone();
                self.tests.push(Test { status: Status::Failed, suite: name.clone(), name });
                OpenElement::Other
            }
            _ => OpenElement::Other,
        };
        self.open_elements.push(opened);
        Ok(())
    }

    fn end_element(&mut self) {
        match self.open_elements.pop() {
            // jest-junit writes a `todo` as a pass that took no time, and leaves it out of the total.
            Some(OpenElement::Suite(suite))
                if self.is_jest
                    && suite.declared_count.is_some_and(|count| count < suite.case_count) =>
            {
                for index in suite.zero_duration_tests {
                    let status = &mut self.tests[index].status;
                    *status = (*status).max(Status::Ambiguous);
                }
            }
            // nextest reports its set-up scripts as if they were tests.
            Some(OpenElement::Case(index)) if index + 1 == self.tests.len() => {
                self.tests.pop_if(|test| {
                    test.status == Status::Passed && test.suite.starts_with("@setup-script:")
                });
            }
            _ => {}
        }
    }
}

/// GoogleTest and CTest give a result as an attribute.
fn parse_status(word: &str) -> Status {
    match word {
        "notrun" | "disabled" | "skipped" | "suppressed" => Status::Skipped,
        "fail" | "failed" | "error" => Status::Failed,
        _ => Status::Passed,
    }
}

fn get_attributes<const N: usize>(
    element: &BytesStart,
    names: [&str; N],
) -> Result<[String; N], String> {
    let mut values = [const { String::new() }; N];
    for attribute in element.attributes().with_checks(false) {
        let attribute = attribute.map_err(|error| error.to_string())?;
        if let Some(index) = names.iter().position(|name| *name == attribute.key.0) {
            let value = attribute.normalized_value(XmlVersion::Implicit1_0);
            values[index] = value.map_err(|error| error.to_string())?.into_owned();
        }
    }
    Ok(values)
}
