//! Every `TODO` under the given paths must name its owner, as in `TODO(ana)`. With `--changed`,
//! checks the files that differ from `HEAD` instead.

use std::error::Error;
use std::path::PathBuf;
use std::process::ExitCode;

use donegate_sdk::Status;

fn main() -> ExitCode {
    donegate_sdk::check(|findings| {
        let mut paths = Vec::new();
        for arg in std::env::args().skip(1) {
            paths.extend(match arg.as_str() {
                "--changed" => changed_files()?,
                path => donegate_sdk::files(path)?,
            });
        }
        for path in &paths {
            let bytes = std::fs::read(path)?;
            for (line, number) in String::from_utf8_lossy(&bytes).lines().zip(1..) {
                if line.split("TODO").skip(1).any(|rest| !rest.starts_with('(')) {
                    findings.at_line(path, number, "this TODO has no owner");
                }
            }
        }
        println!("files read: {}", paths.len());
        Ok(())
    })
}

fn changed_files() -> Result<Vec<PathBuf>, Box<dyn Error>> {
    let git = donegate_sdk::output("git diff -z --name-only --relative --diff-filter=d HEAD");
    if git.status != Status::Exited(0) {
        return Err(String::from_utf8_lossy(&git.stderr).into());
    }
    let names = String::from_utf8(git.stdout)?;
    Ok(names.split_terminator('\0').map(PathBuf::from).collect())
}
