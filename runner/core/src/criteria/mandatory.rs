//! The part of expanded criteria that a bundle with mandatory checks contributed.

use serde::{Deserialize, Serialize};

use super::{Criteria, Injection, Service};

/// Everything that may affect the result of a bundle's mandatory checks. A scope only adds an
/// evaluation, so criteria gain nothing by forging one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MandatoryScope {
    pub check_ids: Vec<String>,
    pub inject: Vec<Injection>,
    pub restore: Vec<Vec<String>>,
    pub services: Vec<Service>,
}

impl MandatoryScope {
    /// The scope that contains all of `criteria`.
    pub fn from_criteria(criteria: &Criteria) -> Self {
        let restore_lists = criteria.list_restore_lists().filter(|list| !list.is_empty());
        Self {
            check_ids: criteria.checks.iter().map(|check| check.id.clone()).collect(),
            inject: criteria.inject.clone(),
            restore: restore_lists.map(<[String]>::to_vec).collect(),
            services: criteria.services.clone(),
        }
    }
}
