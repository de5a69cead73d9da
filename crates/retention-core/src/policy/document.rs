//! Reads the JSON that people write for policies and floors, and lists every fault at once.

use serde::Deserialize;

use super::{Field, Periods, violation};
use crate::{Document, Error, Result, TenantId, Violation, error::refuse_any};

/// What a policy carries when it is read back, and saving ignores.
const READ_ONLY: [&str; 3] = ["version", "isdefault", "floors"];

/// A policy to save or preview.
///
/// A document with faults is still a `PolicyChange`: saving and previewing refuse it, with its faults and the
/// tenant's floors in one error.
#[derive(Clone, Debug, PartialEq)]
pub struct PolicyChange {
    periods: Periods,
    pub(crate) expected_version: u64,
    pub(crate) tenant: Option<TenantId>,
    faults: Vec<Violation>,
}

impl PolicyChange {
    /// New periods for the policy now at `expected_version`, which is 0 for the first save.
    pub fn new(periods: Periods, expected_version: u64) -> Self {
        Self { periods, expected_version, tenant: None, faults: Vec::new() }
    }

    /// Reads a document with the eight periods and `expectedVersion`.
    ///
    /// # Errors
    /// [`Error::Invalid`] if the text is not a JSON object of at most 64 KiB.
    pub fn from_json(text: &str) -> Result<Self> {
        let mut document = Document::parse(text)?;
        let periods = document.periods(true);
        let expected_version =
            document.number("expectedVersion", true, "0 for the first save, later the version that you read");
        let tenant = document.take("tenant").and_then(|tenant| {
            TenantId::deserialize(tenant).map_err(|error| document.fault("tenant", error.to_string())).ok()
        });
        document.ignore(&READ_ONLY);
        Ok(Self { periods, expected_version: expected_version.into(), tenant, faults: document.finish() })
    }

    /// Reads JSON Lines, each a policy with its `tenant`.
    ///
    /// # Errors
    /// [`Error::Invalid`], naming the first line that is not a JSON object.
    pub fn from_json_lines(text: &str) -> Result<Vec<(usize, Self)>> {
        let lines = text.lines().zip(1..).filter(|(line, _)| !line.trim_start_matches('\u{feff}').trim().is_empty());
        lines
            .map(|(line, number)| match Self::from_json(line) {
                Ok(change) => Ok((number, change)),
                Err(error) => {
                    Err(Error::invalid(format!("line {number}"), format!("{error} (write each policy on one line)")))
                }
            })
            .collect()
    }

    /// Names the tenant, as an import needs.
    pub fn for_tenant(self, tenant: TenantId) -> Self {
        Self { tenant: Some(tenant), ..self }
    }

    pub(crate) fn validate(&self, tenant: &TenantId, floors: Periods) -> Result<Periods> {
        let mut faults = self.faults.clone();
        faults.extend(self.periods.violations(floors));
        if self.tenant.as_ref().is_some_and(|named| named != tenant) {
            faults.push(Violation::new(
                "tenant",
                format!("is not {tenant:?}; remove the field to use this policy for another tenant"),
            ));
        }
        refuse_any(faults).map(|()| self.periods)
    }
}

/// Reads contractual floors: any of a policy's eight fields. One that is left out demands nothing.
///
/// # Errors
/// [`Error::Invalid`], listing every bad or unknown field.
pub fn floors_from_json(text: &str) -> Result<Periods> {
    let mut document = Document::parse(text)?;
    if document.is_empty() {
        return Err(Error::invalid("document", "names no floor; to remove the floors, set one of them to 0"));
    }
    let floors = document.periods(false);
    document.ignore(&["expectedversion"]);
    let mut faults = document.finish();
    faults.extend(Field::ALL.into_iter().filter_map(|field| violation(field, floors[field], 0)));
    refuse_any(faults).map(|()| floors)
}

impl Document {
    fn number(&mut self, name: &str, required: bool, meaning: &str) -> u32 {
        let fault = match self.take(name) {
            Some(value) => match value.as_f64().filter(|n| n.fract() == 0.0 && (0.0..=f64::from(u32::MAX)).contains(n))
            {
                Some(number) => return number as u32,
                None => format!("must be a whole number, not {:.40}: {meaning}", value.to_string()),
            },
            None if required => format!("is required: {meaning}"),
            None => return 0,
        };
        self.fault(name, fault);
        0
    }

    fn periods(&mut self, required: bool) -> Periods {
        Periods::new(Field::ALL.map(|field| self.number(field.json_name(), required, "days from 1 to 365,000, or 0")))
    }
}
