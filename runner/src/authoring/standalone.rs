//! Writes a gate as one WASI preview 1 module: the standalone guest, with the checks as data.

use donegate_core::criteria::Check;
use donegate_core::gate::{Gate, PreparedCheck};
use donegate_core::support::error::{Context, Error, Result};
use donegate_core::support::line_pattern::LinePattern;
use donegate_plan::StandaloneCheck;
use donegate_shell::compile::{CompileOptions, compile, parse};
use serde::Serialize;
use wasm_encoder::{ConstExpr, Encode, Module, RawSection, SectionId};
use wasmparser::{BinaryReader, BinaryReaderError, Parser};

const PAGE_BYTES: u32 = 64 << 10;
const MAX_PAYLOAD_BYTES: usize = 64 << 20;

/// The fields that a standalone module implements, or that do not affect its verdict.
const CRITERIA_FIELDS: &str =
    "goal criterion outputs cache attempts max_refusals gate_tasks bundle check";
const CHECK_FIELDS: &str = "id description run cwd env stdin timeout expect_exit expect_stdout \
    expect_line reject_line may_change required strict depends_on reuse";

/// The module for a gate, or an error that names each check and field that cannot be in one.
pub fn build_standalone_module(gate: &Gate) -> Result<Vec<u8>> {
    let criteria = gate.criteria();
    let mut errors = Vec::from_iter(ensure_known_fields(criteria, CRITERIA_FIELDS).err());
    if !gate.bundles().is_empty() {
        errors.push("`include` needs donegate itself".to_owned());
    }
    let outputs = criteria.outputs.iter().map(|path| {
        let path = path.to_string_lossy();
        let quoted = shlex::try_quote(&path).unwrap_or_default();
        Check { id: format!("output {path}"), ..Check::run(format!("test -e {quoted}")) }
    });
    let outputs: Vec<_> = outputs.collect();
    let unprepared = PreparedCheck::default();
    let all = criteria
        .checks
        .iter()
        .zip(gate.prepared())
        .chain(outputs.iter().map(|check| (check, &unprepared)));
    let mut checks = Vec::new();
    for (check, prepared) in all {
        match compile_standalone_check(check, prepared, gate) {
            Ok(check) => checks.push(check),
            Err(reason) => errors.push(format!("check {}: {reason}", check.id)),
        }
    }
    if !errors.is_empty() {
        let errors = errors.join("\n  ");
        return Err(Error::invalid(format!(
            "a standalone module cannot include all of the criteria; remove or rewrite these:\n  {errors}"
        )));
    }
    let payload = postcard::to_vec(&checks).or_fault("cannot encode the checks")?;
    if payload.len() > MAX_PAYLOAD_BYTES {
        return Err(Error::invalid(
            "the compiled checks exceed the limit of 64 MiB; split the criteria",
        ));
    }
    append_payload(donegate_guests::SHELL_STANDALONE.wasm, &payload)
        .or_fault("cannot read the standalone guest")
}

/// Fields that are not set are not serialized, so a field added later is refused until it is
/// listed.
fn ensure_known_fields(table: &impl Serialize, known: &str) -> Result<(), String> {
    let table = serde_json::to_value(table).map_err(|error| error.to_string())?;
    let mut fields = table.as_object().into_iter().flat_map(|table| table.keys());
    match fields.find(|field| !known.split(' ').any(|known| known == *field)) {
        Some(field) => Err(format!("`{field}` needs donegate itself")),
        None => Ok(()),
    }
}

fn compile_standalone_check(
    check: &Check,
    prepared: &PreparedCheck,
    gate: &Gate,
) -> Result<StandaloneCheck, String> {
    ensure_known_fields(check, CHECK_FIELDS)?;
    let script =
        parse(check.run.as_deref().unwrap_or_default()).map_err(|error| error.to_string())?;
    let mut words = script.source().split(|c: char| !c.is_alphanumeric());
    if gate.start().file_name().is_some() && words.any(|word| word == "rg") {
        return Err(
            "`rg` would miss the ignore files above the directory in which checks start".into()
        );
    }
    let setting = CompileOptions {
        sample_values: Vec::new(),
        env_names: check.env.keys().map(String::as_str).collect(),
        has_stdin: check.stdin.is_some(),
        watches: prepared.watch.index.as_ref(),
    };
    let compiled = compile(&script, &setting).map_err(|reason| reason.to_string())?;
    let cwd = donegate_fs::normalize(
        &std::path::Path::new("/start").join(check.cwd.clone().unwrap_or_default()),
    );
    let cwd = cwd
        .strip_prefix("/start")
        .map_err(|_| "`cwd` leaves the directory in which checks start")?;
    let automaton =
        |pattern: &Option<LinePattern>| pattern.as_ref().map(LinePattern::to_bytes).transpose();
    Ok(StandaloneCheck {
        id: check.id.clone(),
        plan: compiled.input,
        cwd: format!("./{}", cwd.display()).trim_end_matches('/').to_owned(),
        env: check.env.clone().into_iter().collect(),
        stdin: check.stdin.clone().unwrap_or_default(),
        expect_exit: check.expect_exit,
        expect_stdout: check.expect_stdout.clone(),
        expect_line: automaton(&prepared.expect_line)
            .map_err(|error| format!("`expect_line`: {error}"))?,
        reject_line: automaton(&prepared.reject_line)
            .map_err(|error| format!("`reject_line`: {error}"))?,
        required: check.is_required(),
        watched_commands: prepared.watch.list_commands(),
    })
}

/// Adds pages to the guest's memory, and a data segment that fills them with a length and
/// `payload`.
fn append_payload(guest: &[u8], payload: &[u8]) -> Result<Vec<u8>, BinaryReaderError> {
    let data = [&(payload.len() as u32).to_le_bytes(), payload].concat();
    let mut module = Module::new();
    let mut pages = 0;
    for section in Parser::new(0).parse_all(guest) {
        let Some((id, range)) = section?.as_section() else {
            continue;
        };
        let old = &guest[range.start as usize..range.end as usize];
        let mut reader = BinaryReader::new(old, 0);
        let mut new = Vec::new();
        if id == SectionId::Memory as u8 {
            // The count of memories and the flags of the only one, then its size.
            new.extend(reader.read_bytes(2)?);
            pages = reader.read_var_u32()?;
            (pages + (data.len() as u32).div_ceil(PAGE_BYTES)).encode(&mut new);
        } else if id == SectionId::Data as u8 || id == SectionId::DataCount as u8 {
            (reader.read_var_u32()? + 1).encode(&mut new);
        }
        new.extend(&old[reader.current_position()..]);
        if id == SectionId::Data as u8 {
            const ACTIVE_SEGMENT: u8 = 0;
            new.push(ACTIVE_SEGMENT);
            ConstExpr::i32_const((pages * PAGE_BYTES).cast_signed()).encode(&mut new);
            data.encode(&mut new);
        }
        module.section(&RawSection { id, data: &new });
    }
    Ok(module.finish())
}
