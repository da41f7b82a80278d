//! How the domain's values are spelled in columns, and the two ways in which rows travel.

use clickhouse::query::Query;
use clickhouse::{RowOwned, RowRead, RowWrite};
use flakeline_core::Text;
use flakeline_core::id::{JobRunId, TestId};
use flakeline_core::origin::{Origin, Place};
use flakeline_core::time::Time;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use crate::{Result, Store};

/// A parameter may take 128 KiB, which holds this many ids.
pub(crate) const IDS_PER_QUERY: usize = 5000;
/// And this many repository names, of the longest kind.
pub(crate) const REPOS_PER_QUERY: usize = 100;

/// A value kept as JSON in a `String` column, so that it can gain fields without a migration.
#[derive(Clone, Debug)]
pub(crate) struct Json<T>(pub T);

impl<T: Serialize> Serialize for Json<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&serde_json::to_string(&self.0).map_err(ser::Error::custom)?)
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Json<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        serde_json::from_str(<&str>::deserialize(deserializer)?).map(Json).map_err(de::Error::custom)
    }
}

/// A row with one column, `details`.
#[derive(Deserialize)]
#[serde(bound = "T: DeserializeOwned")]
#[derive(clickhouse::Row)]
pub(crate) struct Details<T> {
    pub details: Json<T>,
}

/// The `origin` column: place, branch, pull request, commit, run, attempt and job.
pub(crate) type OriginColumn = (Text, Text, Text, Text, Text, u32, Text);

pub(crate) fn origin_column(origin: &Origin) -> OriginColumn {
    let Origin { place, branch, pr, commit, run, attempt, job, .. } = origin.clone();
    (Text::new_static(place.name()), branch, pr.unwrap_or_default(), commit, run, attempt, job)
}

pub(crate) fn origin_from(job_run: JobRunId, at: Time, column: OriginColumn) -> Origin {
    let (place, branch, pr, commit, run, attempt, job) = column;
    let place = place.parse().unwrap_or(Place::Change);
    Origin { job_run, at, place, branch, pr: given(pr), commit, run, attempt, job }
}

/// Columns spell an absent text as an empty one.
pub(crate) fn given(text: Text) -> Option<Text> {
    (!text.is_empty()).then_some(text)
}

/// A parameter takes an id as its number.
pub(crate) fn numbers(tests: &[TestId]) -> Vec<u64> {
    tests.iter().map(|test| test.0).collect()
}

pub(crate) fn distinct<T: Ord>(values: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_unstable();
    values.dedup();
    values
}

impl Store {
    /// A query whose `{name:Type}` parameters travel apart from its text.
    pub(crate) fn query(&self, sql: &str) -> Query {
        self.client.query_raw(sql)
    }

    /// For rows with an `origin`. The client cannot check a named tuple, so columns go by order alone.
    pub(crate) fn unchecked(&self) -> Store {
        Store { client: self.client.clone().with_validation(false), ..self.clone() }
    }

    /// Inserts rows, if there are any.
    pub(crate) async fn insert_rows<R: RowOwned + RowWrite>(&self, table: &str, rows: &[R]) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let mut insert = self.client.insert::<R>(table).await?;
        for row in rows {
            insert.write(row).await?;
        }
        Ok(insert.end().await?)
    }

    /// Runs a query once for each chunk of `ids`, which it calls `{ids:Array(UInt64)}`.
    pub(crate) async fn fetch_by_ids<R: RowOwned + RowRead>(
        &self,
        query: Query,
        ids: &[u64],
    ) -> Result<Vec<R>> {
        let mut rows = Vec::new();
        for chunk in ids.chunks(IDS_PER_QUERY) {
            rows.extend(query.clone().param("ids", chunk).fetch_all::<R>().await?);
        }
        Ok(rows)
    }
}
