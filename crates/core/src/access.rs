//! Who may do what, and in which repositories.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Text;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// Uploads and asks the gate.
    Upload,
    Read,
    /// Reads, and decides on quarantines.
    Operate,
    Admin,
}

crate::named!(Role { Upload = "upload", Read = "read", Operate = "operate", Admin = "admin" });

impl Role {
    pub fn includes(self, other: Role) -> bool {
        self == other || matches!((self, other), (Role::Admin, _) | (Role::Operate, Role::Read))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Grant {
    /// What the audit trail calls its holder.
    pub name: Text,
    pub role: Role,
    /// None for every repository.
    pub repos: Option<Vec<Text>>,
}

impl Grant {
    pub fn reaches(&self, repo: &str) -> bool {
        self.repos.as_ref().is_none_or(|repos| repos.iter().any(|own| own == repo))
    }

    /// The name for the audit trail. What a caller says of itself is unproven, so it never stands alone.
    pub fn acting_for(&self, person: Option<&str>) -> Text {
        match person.map(str::trim).filter(|person| !person.is_empty() && *person != self.name) {
            Some(person) => smol_str::format_smolstr!("{person} (with {})", self.name),
            None => self.name.clone(),
        }
    }
}
