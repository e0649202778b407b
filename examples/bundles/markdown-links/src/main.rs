//! Prints each broken link in the Markdown files under the working directory.
//!
//! This is a plain WASI program. It depends on donegate only for the name of its parameter.

use std::collections::{BTreeMap, HashSet};
use std::path::{Component, Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs, io};

use percent_encoding::percent_decode_str;
use pulldown_cmark::{Event, LinkType, Options, Parser, Tag, TagEnd};

#[derive(Default)]
struct Page {
    anchors: HashSet<String>,
    /// Each link's line number and destination.
    links: Vec<(usize, String)>,
}

fn main() -> io::Result<ExitCode> {
    let exclude = env::var("DONEGATE_PARAM_EXCLUDE").unwrap_or_default();
    let exclude: Vec<&Path> = exclude.split_whitespace().map(Path::new).collect();
    let mut pages = BTreeMap::new();
    read_pages(Path::new(""), &exclude, &mut pages)?;

    let mut broken_count = 0;
    for (path, page) in &pages {
        for (line, link) in &page.links {
            if let Some(error) = check_link(path, link, &pages) {
                println!("{}:{line}: {link}: {error}", path.display());
                broken_count += 1;
            }
        }
    }
    println!("{broken_count} broken in {} Markdown files", pages.len());
    // A run that examines no file does not pass.
    Ok(ExitCode::from(u8::from(broken_count > 0 || pages.is_empty())))
}

fn read_pages(
    directory: &Path,
    exclude: &[&Path],
    pages: &mut BTreeMap<PathBuf, Page>,
) -> io::Result<()> {
    for entry in fs::read_dir(Path::new(".").join(directory))? {
        let entry = entry?;
        let (name, kind) = (entry.file_name(), entry.file_type()?);
        let path = directory.join(&name);
        let is_hidden = name.as_encoded_bytes().starts_with(b".") && name != ".github";
        if is_hidden || exclude.iter().any(|excluded| *excluded == path || *excluded == name) {
            continue;
        }
        let is_markdown = path.extension().is_some_and(|suffix| suffix.eq_ignore_ascii_case("md"));
        if kind.is_dir() {
            read_pages(&path, exclude, pages)?;
        } else if kind.is_file() && is_markdown {
            let bytes = fs::read(&path)?;
            let text = String::from_utf8_lossy(&bytes);
            pages.insert(path, parse_page(text.trim_start_matches('\u{feff}')));
        }
    }
    Ok(())
}

fn parse_page(text: &str) -> Page {
    let options = Options::ENABLE_TABLES
        | Options::ENABLE_FOOTNOTES
        | Options::ENABLE_YAML_STYLE_METADATA_BLOCKS;
    let newlines: Vec<usize> = text.match_indices('\n').map(|(offset, _)| offset).collect();
    let (mut page, mut heading_text) = (Page::default(), String::new());
    for (event, span) in Parser::new_ext(text, options).into_offset_iter() {
        match event {
            Event::Start(Tag::Link { link_type: LinkType::Email, .. }) => {}
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                let line = newlines.partition_point(|&offset| offset < span.start) + 1;
                page.links.push((line, dest_url.into_string()));
            }
            Event::Start(Tag::Heading { .. }) => heading_text.clear(),
            Event::Text(fragment) | Event::Code(fragment) => heading_text.push_str(&fragment),
            Event::End(TagEnd::Heading(_)) => {
                let slug = slugify(&heading_text);
                let mut numbered = (1..).map(|number| format!("{slug}-{number}"));
                if !page.anchors.insert(slug.clone()) {
                    numbered.any(|anchor| page.anchors.insert(anchor));
                }
            }
            Event::Html(html) | Event::InlineHtml(html) => {
                let values =
                    [" id=\"", " name=\""].into_iter().flat_map(|key| html.split(key).skip(1));
                page.anchors
                    .extend(values.filter_map(|rest| Some(rest.split_once('"')?.0.to_lowercase())));
            }
            _ => {}
        }
    }
    page
}

/// The anchor that GitHub gives a heading.
fn slugify(heading: &str) -> String {
    let is_slug_character = |c: &char| c.is_alphanumeric() || matches!(c, '-' | '_');
    heading.to_lowercase().replace(' ', "-").chars().filter(is_slug_character).collect()
}

fn check_link(source: &Path, link: &str, pages: &BTreeMap<PathBuf, Page>) -> Option<&'static str> {
    let (address, anchor) = link.split_once('#').unwrap_or((link, ""));
    let address = address.split('?').next().unwrap_or_default();
    let has_scheme = address.split('/').next().is_some_and(|segment| segment.contains(':'));
    if has_scheme || address.starts_with("//") {
        return None;
    }
    let [address, anchor] =
        [address, anchor].map(|part| percent_decode_str(part).decode_utf8_lossy());
    let mut target = source.to_owned();
    if !address.is_empty() {
        target.pop();
    }
    for part in Path::new(&*address).components() {
        match part {
            Component::RootDir => target.clear(),
            // Paths above the root, such as `../../issues`, refer to the hosting service's pages.
            Component::ParentDir if !target.pop() => return None,
            Component::Normal(name) => target.push(name),
            _ => {}
        }
    }
    if !Path::new(".").join(&target).exists() {
        return Some("no such file");
    }
    let is_known = matches!(&*anchor, "" | "top")
        || pages.get(&target)?.anchors.contains(&anchor.to_lowercase());
    (!is_known).then_some("no such heading")
}
