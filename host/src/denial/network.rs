//! Finds the connection that a check was refused.

use std::cell::LazyCell;

use super::{Denial, is_recent};
use crate::capabilities::Capabilities;
use crate::read_set::{ReadSet, Target};

const DNS_PORT: u16 = 53;

pub(super) fn list_network_denials(capabilities: &Capabilities, read_set: &ReadSet) -> Vec<Denial> {
    let listening_ports = LazyCell::new(list_listening_ports);
    let denials = read_set.attempts.iter().filter_map(|attempt| {
        let Target::Address(address) = attempt.target else { return None };
        let port = address.port();
        let is_local = address.ip().is_loopback() || address.ip().is_unspecified();
        if capabilities.allow_net || is_local && capabilities.allows_port(port) {
            None
        } else if !is_local || port == DNS_PORT {
            // An update check or telemetry fails with no effect on the result.
            let uncertain = !is_recent(attempt);
            Some(Denial { uncertain, ..Denial::new("the network", "--allow-net") })
        } else {
            listening_ports.contains(&port).then(|| {
                let what = format!("port {port} on the host's loopback");
                Denial::new(what, format!("--allow-port {port}"))
            })
        }
    });
    denials.collect()
}

/// The TCP ports on which the host listens.
fn list_listening_ports() -> Vec<u16> {
    const LISTENING: &str = "0A";
    let tables: String =
        ["/proc/net/tcp", "/proc/net/tcp6"].iter().flat_map(std::fs::read_to_string).collect();
    let rows = tables
        .lines()
        .map(|row| row.split_whitespace().collect::<Vec<_>>())
        .filter(|row| row.get(3) == Some(&LISTENING));
    rows.filter_map(|row| u16::from_str_radix(row[1].rsplit(':').next()?, 16).ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::read_set::Attempt;

    #[test]
    fn list_network_denials_names_the_grant_for_each_address() {
        let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let port = server.local_addr().unwrap().port();
        let cases = [
            ("192.0.2.1:443".to_owned(), 0, Some(("--allow-net".to_owned(), false))),
            ("192.0.2.1:443".to_owned(), 5000, Some(("--allow-net".to_owned(), true))),
            ("127.0.0.53:53".to_owned(), 0, Some(("--allow-net".to_owned(), false))),
            (format!("127.0.0.1:{port}"), 5000, Some((format!("--allow-port {port}"), false))),
            ("127.0.0.1:0".to_owned(), 0, None),
        ];
        for (address, later_call_count, expected) in cases {
            let attempt =
                Attempt { target: Target::Address(address.parse().unwrap()), later_call_count };
            let read_set = ReadSet { attempts: vec![attempt], ..ReadSet::default() };
            let denial = list_network_denials(&Capabilities::default(), &read_set).pop();
            assert_eq!(denial.map(|denial| (denial.flag, denial.uncertain)), expected, "{address}");
        }
    }
}
