//! How a script uses a command's exit status and output.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StatusUsage {
    /// It is the status of the whole check.
    Final,
    /// Nothing tests it, so any failure fails the check.
    Ignored,
    /// It selects a branch, so an error would be read as a negative result.
    Condition,
    /// The script reads `$?`. An error counts unless the script names its status.
    Read,
    /// The script reacts to any failure, as in `a || b`.
    Handled,
    /// A failure only prints a substitute, as in `|| echo none`.
    Fallback,
    /// The script tolerates any failure, as in `|| true`.
    Discarded,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OutputUsage {
    #[default]
    Unread,
    /// The check expects some text in it.
    Expected,
    /// The check's expectations are met by empty output.
    ExpectedAbsent,
    /// A substitution or a later pipeline stage reads it as data.
    Captured,
}

/// The settings of a check that decide which statuses count.
#[derive(Clone, Copy, Debug, Default)]
pub struct WatchOptions {
    pub output: OutputUsage,
    pub expect_exit: u8,
    /// Whether the check's test report decides which failed tests are tolerated.
    pub has_known_failures: bool,
}

/// The position of a command in its script.
#[derive(Clone, Copy)]
pub struct Context {
    pub status: StatusUsage,
    /// The usage of the status of the enclosing shell, which `exit` sets.
    pub shell_status: StatusUsage,
    pub output: OutputUsage,
    /// The enclosing shell exits at the first failure, as under `bash -e -c`.
    pub has_errexit: bool,
    /// The command is under a `!` whose result nothing tests.
    pub fails_on_success: bool,
    /// The command is under a `!` whose failure fails the check.
    pub is_forbidden: bool,
    /// An empty search result is harmless here, as before `| wc -l`.
    pub allows_no_match: bool,
}

impl Context {
    pub fn new(output: OutputUsage) -> Self {
        Self {
            status: StatusUsage::Final,
            shell_status: StatusUsage::Final,
            output,
            has_errexit: false,
            fails_on_success: false,
            is_forbidden: false,
            allows_no_match: false,
        }
    }

    /// The context of a part of this command, whose status has the usage `status`.
    pub fn with_status(self, status: StatusUsage) -> Self {
        Self { status, fails_on_success: false, is_forbidden: false, ..self }
    }

    /// The context of a subshell's body, if the subshell's status has the usage `status`.
    pub fn enter_shell(self, status: StatusUsage) -> Self {
        Self { shell_status: status, has_errexit: false, ..self.with_status(status) }
    }

    /// The usage of a status that a later command overwrites, in a list or a loop.
    pub fn get_overwritten_usage(self) -> StatusUsage {
        match (self.status, self.shell_status) {
            (StatusUsage::Discarded | StatusUsage::Fallback, _) => self.status,
            (_, StatusUsage::Condition | StatusUsage::Read | StatusUsage::Handled)
                if self.has_errexit =>
            {
                self.shell_status
            }
            _ => StatusUsage::Ignored,
        }
    }

    /// The usage of the status of an `if` or `while` condition.
    pub fn get_condition_usage(self) -> StatusUsage {
        match self.status {
            StatusUsage::Discarded => StatusUsage::Discarded,
            _ => StatusUsage::Condition,
        }
    }
}
