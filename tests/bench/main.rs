//! Benchmarks donegate against comparable tools: `cargo bench -- [FILTER]`. It prints Markdown tables.
//!
//! `DONEGATE_BIN` overrides the binary to measure.

mod batch;
mod bundle;
mod checks;
mod flow;
mod goal;
mod growth;
mod harness;
mod hook;
mod image;
mod latency;
mod protect;
mod reuse;
mod script;
mod short;
mod suite;
mod tools;

/// Each topic runs if its name contains the filter.
const TOPICS: &[(&str, fn())] = &[
    ("batch", batch::run),
    ("jobs-growth", batch::measure_growth),
    ("bundle", bundle::run),
    ("checks", checks::run),
    ("flow", flow::run),
    ("goal", goal::run),
    ("growth", growth::run),
    ("hook", hook::run),
    ("image", image::run),
    ("latency", latency::run),
    ("protect", protect::run),
    ("reuse-monorepo", reuse::run),
    ("reuse-short", short::run),
    ("reuse-stop", suite::measure_cached_stops),
    ("script", script::run),
    ("suite", suite::run),
    ("tools", tools::run),
];

fn main() {
    let filters: Vec<String> =
        std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    for (name, run) in TOPICS {
        if filters.is_empty() || filters.iter().any(|filter| name.contains(filter)) {
            println!("\n## {name}");
            run();
        }
    }
}
