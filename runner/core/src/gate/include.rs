//! Resolves `[[include]]` entries, and merges the criteria of an included bundle.

use super::graph::CheckGraph;
use crate::bundle::{BundleSource, BundleStore, UnpackedBundle};
use crate::criteria::{
    BUNDLE_DIRECTORY_VARIABLE, BundleMetadata, Check, Criteria, Include, MandatoryScope,
};
use crate::report::{ResolvedBundle, SkippedCheck};
use crate::support::digest::Digest;
use crate::support::error::{Error, Result};
use crate::support::text::find_similar_name;

/// The state of a draft's bundle expansion.
#[derive(Clone, Debug, Default)]
pub struct IncludeState {
    /// The draft's own bundle, if it is one, and then those that it includes.
    pub bundles: Vec<ResolvedBundle>,
    /// Set while the draft is a bundle whose parameters are not yet bound.
    pub(super) unbound: Option<Digest>,
    /// For each included check, the index of its `[[include]]` entry.
    pub(super) include_indexes: Vec<usize>,
}

impl IncludeState {
    /// Maps `pointer` in the expanded criteria to a pointer in the criteria as written.
    pub fn map_to_unexpanded_pointer(&self, pointer: &str) -> String {
        let within_check = pointer.strip_prefix("/check/").and_then(|rest| {
            let (index, field) = rest.split_once('/').unwrap_or((rest, ""));
            Some((index.parse::<usize>().ok()?, field))
        });
        let Some((index, field)) = within_check else {
            return pointer.to_owned();
        };
        match self.include_indexes.get(index) {
            Some(include) => format!("/include/{include}/ref"),
            None => format!("/check/{}/{field}", index - self.include_indexes.len()),
        }
    }
}

impl Include {
    /// The digest that pins it, from `digest` or from the end of `ref`.
    pub fn get_pinned_digest(&self, source: &BundleSource) -> Result<Option<Digest>> {
        let named = match source {
            BundleSource::Registry(reference) => reference.digest,
            BundleSource::File(_) => None,
        };
        if named.zip(self.digest).is_some_and(|(named, pinned)| named != pinned) {
            return Err(Error::invalid(
                "`ref` and `digest` name different bundles; keep one digest",
            ));
        }
        Ok(named.or(self.digest))
    }

    pub(super) fn open_bundle(
        &self,
        source: BundleSource,
        store: &BundleStore,
    ) -> Result<UnpackedBundle> {
        let pin = self.get_pinned_digest(&source)?;
        let bundle = store.open(&match source {
            BundleSource::Registry(_) if pin.is_none() => {
                return Err(Error::invalid(
                    "a tag can move, so it needs a `digest`; run `donegate bundle update`",
                ));
            }
            BundleSource::Registry(reference) => BundleSource::Registry(reference.with_digest(pin)),
            file => file,
        })?;
        match pin.filter(|pin| *pin != bundle.header.digest) {
            Some(pin) => Err(Error::invalid(format!(
                "the bundle is {}, not the pinned {pin}; `donegate bundle update` accepts the change",
                bundle.header.digest
            ))),
            None => Ok(bundle),
        }
    }

    pub(super) fn get_id_prefix(&self, metadata: Option<&BundleMetadata>) -> String {
        let named = self.prefix.as_ref().or(metadata.and_then(|metadata| metadata.name.as_ref()));
        named.cloned().unwrap_or_else(|| {
            let untagged = self.reference.split('@').next().unwrap_or_default();
            let last = untagged.rsplit('/').next().unwrap_or_default();
            last.split(':').next().unwrap_or_default().trim_end_matches(".gate").to_owned()
        })
    }

    /// Removes the checks that `skip` names.
    pub(super) fn remove_skipped_checks(
        &self,
        criteria: &mut Criteria,
    ) -> Result<Vec<SkippedCheck>> {
        let measurable = criteria.is_measurable();
        let mut skipped = Vec::new();
        for (id, reason) in &self.skip {
            let Some(index) = criteria.checks.iter().position(|check| check.id == *id) else {
                let suggestion =
                    find_similar_name(id, criteria.checks.iter().map(|check| check.id.as_str()));
                let hint =
                    suggestion.map(|id| format!("; did you mean `{id}`?")).unwrap_or_default();
                return Err(Error::invalid(format!(
                    "the bundle has no check `{id}` to skip{hint}"
                )));
            };
            if reason.trim().is_empty() {
                return Err(Error::invalid(format!("give a reason for skipping `{id}`")));
            }
            // Expansion has set this variable to the digest of the check's own bundle.
            let check = &criteria.checks[index];
            let mandatory_in = (check.env.get(BUNDLE_DIRECTORY_VARIABLE))
                .filter(|_| check.mandatory)
                .and_then(|digest| digest.parse().ok());
            remove_check(&mut criteria.checks, index);
            // Otherwise a check of another bundle could take the id, and enter the scope.
            for scope in &mut criteria.mandatory_scopes {
                scope.check_ids.retain(|it| it != id);
            }
            skipped.push(SkippedCheck { id: id.clone(), reason: reason.clone(), mandatory_in });
        }
        match (measurable, criteria.is_measurable()) {
            (_, true) => Ok(skipped),
            (true, false) => {
                Err(Error::invalid("every required check is skipped; remove the include"))
            }
            (false, false) => Err(Error::invalid("the bundle has nothing required and measurable")),
        }
    }
}

/// Records the scope of `criteria`, an expanded bundle, and marks each check that a mandatory one
/// names in `depends_on` as mandatory.
pub(super) fn add_mandatory_scope(criteria: &mut Criteria) {
    let mut explicit = criteria.checks.clone();
    explicit.iter_mut().for_each(|check| _ = check.depends_on.get_or_insert_default());
    let indexes = (0..explicit.len()).filter(|&index| explicit[index].mandatory).collect();
    for index in CheckGraph::new(&explicit).list_with_ancestors(indexes) {
        criteria.checks[index].mandatory = true;
    }
    criteria.mandatory_scopes.push(MandatoryScope::from_criteria(criteria));
}

/// Removes the check at `index`. Its dependents depend on its own dependencies instead.
fn remove_check(checks: &mut Vec<Check>, index: usize) {
    let removed = checks.remove(index);
    let list_earlier_ids = || checks[..index].iter().map(|check| check.id.clone()).collect();
    let inherited_ids = removed.depends_on.unwrap_or_else(list_earlier_ids);
    for ids in checks.iter_mut().filter_map(|check| check.depends_on.as_mut()) {
        if ids.extract_if(.., |id| *id == removed.id).count() > 0 {
            ids.extend_from_slice(&inherited_ids);
        }
    }
}

/// Merges the criteria of an included bundle into `target`. Returns the bundle's checks, which the
/// caller inserts. The pattern is exhaustive, so a new field does not compile until it has a rule.
pub(super) fn merge_criteria(target: &mut Criteria, included: Criteria) -> Result<Vec<Check>> {
    let Criteria {
        // These describe one task, and are never inherited.
        goal: _,
        criterion: _,
        attempts: _,
        max_refusals: _,
        gate_tasks: _,
        // Expanding the bundle has consumed these.
        bundle: _,
        include: _,
        outputs,
        protect,
        restore,
        included_protect,
        included_restore,
        mandatory_scopes,
        inject,
        cache,
        assertions,
        require_result,
        output_schema,
        moltnet,
        services,
        checks,
    } = included;
    append_missing(&mut target.outputs, outputs);
    merge_globs(&mut target.protect, &mut target.included_protect, protect);
    merge_globs(&mut target.restore, &mut target.included_restore, restore);
    append_missing(&mut target.included_protect, included_protect);
    append_missing(&mut target.included_restore, included_restore);
    target.mandatory_scopes.extend(mandatory_scopes);
    append_missing(&mut target.inject, inject);
    append_missing(&mut target.cache, cache);
    target.services.extend(services);
    append_missing(&mut target.assertions, assertions);
    target.require_result |= require_result;
    merge_exclusive("output_schema", &mut target.output_schema, output_schema)?;
    merge_exclusive("moltnet", &mut target.moltnet, moltnet)?;
    Ok(checks)
}

fn append_missing<T: PartialEq>(target: &mut Vec<T>, mut included: Vec<T>) {
    included.retain(|item| !target.contains(item));
    target.append(&mut included);
}

/// A `!` pattern applies to its whole list, so `included` stays separate if either list has one.
fn merge_globs(target: &mut Vec<String>, separate: &mut Vec<Vec<String>>, included: Vec<String>) {
    if !included.is_empty() && target.iter().chain(&included).any(|glob| glob.starts_with('!')) {
        append_missing(separate, vec![included]);
    } else {
        append_missing(target, included);
    }
}

/// Sets `target` to `included`. It is an error if both are set and differ.
fn merge_exclusive<T: PartialEq>(
    field: &str,
    target: &mut Option<T>,
    included: Option<T>,
) -> Result<()> {
    match (&*target, included) {
        (None, included) => *target = included,
        (Some(existing), Some(included)) if *existing != included => {
            return Err(Error::invalid(format!("`{field}` is set both here and by the bundle")));
        }
        (Some(_), _) => {}
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn merge_json(target: Value, included: Value) -> Result<Value> {
        let [mut target, included] =
            [target, included].map(|json| serde_json::from_value(json).unwrap());
        merge_criteria(&mut target, included).map(|_| json!(target))
    }

    #[test]
    fn merge_appends_lists_and_ignores_task_fields() {
        let included = json!({
            "goal": "g", "criterion": "c", "attempts": 9, "max_refusals": 9,
            "outputs": ["b", "a"], "protect": ["tests"], "cache": ["target"], "inject": ["hidden"],
            "assertions": [{"path": "x", "op": "exists"}], "require_result": true, "output_schema": true,
        });
        let expected = json!({
            "outputs": ["a", "b"], "protect": ["tests"], "cache": ["target"],
            "inject": [{"from": "hidden", "to": "hidden"}],
            "assertions": [{"path": "x", "op": "exists"}], "require_result": true, "output_schema": true,
        });
        assert_eq!(merge_json(json!({"outputs": ["a"]}), included).unwrap(), expected);
    }

    #[test]
    fn merge_rejects_only_different_output_schemas() {
        let target = json!({"require_result": true, "output_schema": {"type": "object"}});
        for included in [json!({}), target.clone()] {
            assert_eq!(merge_json(target.clone(), included).unwrap(), target);
        }
        let error = merge_json(target, json!({"output_schema": true})).unwrap_err();
        assert!(error.to_string().contains("`output_schema` is set both"), "{error}");
    }
}
