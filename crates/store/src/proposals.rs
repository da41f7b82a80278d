//! Agents' proposals, and people's reviews of them.

use clickhouse::Row;
use clickhouse::query::Query;
use flakeline_core::Text;
use flakeline_core::id::EventId;
use flakeline_core::proposal::{self, Acceptance, Proposal, Status};
use flakeline_core::time::Time;
use serde::Serialize;

use crate::columns::{Details, Json};
use crate::{Result, Store};

#[derive(Row, Serialize)]
struct ProposalRow {
    id: EventId,
    repo: Text,
    kind: &'static str,
    author: Text,
    status: &'static str,
    submitted_at: Time,
    reviewed_at: Time,
    details: Json<Proposal>,
}

impl Store {
    /// An open proposal never replaces a reviewed one.
    pub async fn write_proposal(&self, proposal: &Proposal) -> Result<()> {
        let row = ProposalRow {
            id: proposal.id,
            repo: proposal.submission.repo.clone(),
            kind: proposal.submission.kind.name(),
            author: proposal.submission.author.clone(),
            status: proposal.status.name(),
            submitted_at: proposal.submitted_at,
            reviewed_at: proposal.reviewed_at.unwrap_or_default(),
            details: Json(proposal.clone()),
        };
        self.insert_rows("proposals", &[row]).await
    }

    pub async fn proposal(&self, id: EventId) -> Result<Option<Proposal>> {
        let query =
            self.query("SELECT details FROM proposals FINAL WHERE id = {id:UInt64}").param("id", id.0);
        Ok(query.fetch_optional::<Details<_>>().await?.map(|row| row.details.0))
    }

    /// Of these repositories or all, newest first.
    pub async fn proposals(
        &self,
        repos: Option<&[Text]>,
        status: Option<Status>,
        limit: u32,
        offset: u32,
    ) -> Result<Vec<Proposal>> {
        let rest = "AND {status:String} IN ('', status) ORDER BY submitted_at DESC, id LIMIT {limit:UInt32} OFFSET {offset:UInt32}";
        let query =
            self.of_proposals("details", repos, rest).param("status", status.map_or("", Status::name));
        let rows = query.param("limit", limit).param("offset", offset).fetch_all::<Details<_>>().await?;
        Ok(rows.into_iter().map(|row| row.details.0).collect())
    }

    pub async fn acceptance(&self, repos: Option<&[Text]>) -> Result<Vec<Acceptance>> {
        let columns = "toString(kind), toString(author), toString(status)";
        let rows: Vec<(String, String, String)> =
            self.of_proposals(columns, repos, "ORDER BY reviewed_at, id").fetch_all().await?;
        let parse = |(kind, author, status): (String, String, String)| {
            Some((kind.parse().ok()?, author.into(), status.parse().ok()?))
        };
        Ok(proposal::acceptance(rows.into_iter().filter_map(parse)))
    }

    fn of_proposals(&self, columns: &str, repos: Option<&[Text]>, rest: &str) -> Query {
        let query = format!(
            "SELECT {columns} FROM proposals FINAL WHERE ({{all:Bool}} OR repo IN {{repos:Array(String)}}) {rest}"
        );
        self.query(&query).param("all", repos.is_none()).param("repos", repos.unwrap_or_default())
    }
}
