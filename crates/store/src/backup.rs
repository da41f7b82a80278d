//! A copy of every table, as a folder of files in ClickHouse's own format.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use flakeline_schemas::MIGRATIONS;
use serde::{Deserialize, Serialize};

use crate::Store;
use crate::embedded::{create_private_dir, write_private};

/// Written last, so a folder without it is no backup.
const MANIFEST: &str = "manifest.json";
const CHUNK_BYTES: u64 = 1 << 20;

#[derive(Serialize, Deserialize)]
struct Manifest {
    /// The newest that had been applied.
    migration: u32,
    tables: Vec<String>,
}

impl Store {
    /// Watermarks go first and states next, the reverse of how they are written. A copy of a running system is
    /// then what a crash could have left.
    async fn tables(&self) -> Result<Vec<String>> {
        let query = "
            SELECT name FROM system.tables
            WHERE database = currentDatabase() AND engine LIKE '%MergeTree' AND name != 'migrations'
            ORDER BY name != 'watermarks', name != 'states', name";
        Ok(self.query(query).fetch_all().await?)
    }

    /// Holds everything that was scored before it began.
    pub async fn back_up(&self, folder: &Path) -> Result<()> {
        create_private_dir(folder).with_context(|| format!("cannot create {}", folder.display()))?;
        ensure!(folder.read_dir()?.next().is_none(), "{} is not empty; name a new folder", folder.display());
        let migration = self
            .query("SELECT max(version) FROM migrations")
            .fetch_one()
            .await
            .map_err(crate::Error::from)?;
        let manifest = Manifest { migration, tables: self.tables().await? };
        for table in &manifest.tables {
            let mut file =
                zstd::Encoder::new(File::create_new(folder.join(format!("{table}.native.zst")))?, 1)?;
            file.include_checksum(true)?;
            let mut rows = self.query(&format!("SELECT * FROM `{table}`")).fetch_bytes("Native")?;
            while let Some(chunk) = rows.next().await? {
                file.write_all(&chunk)?;
            }
            file.finish()?.sync_all()?;
        }
        Ok(write_private(&folder.join(MANIFEST), &(serde_json::to_string(&manifest)? + "\n"))?)
    }

    /// Into a database that has no rows. An older version's backup is migrated. `prepare` runs once both are
    /// found fit, and before anything is loaded.
    pub async fn restore(&self, folder: &Path, prepare: impl Future<Output = Result<()>>) -> Result<()> {
        let manifest = fs::read(folder.join(MANIFEST))
            .map_err(anyhow::Error::from)
            .and_then(|it| Ok(serde_json::from_slice(&it)?));
        let Manifest { migration, tables } =
            manifest.with_context(|| format!("{} holds no whole backup", folder.display()))?;
        ensure!(
            MIGRATIONS.iter().any(|it| it.version == migration),
            "a newer Flakeline made this backup; run that version"
        );
        let open =
            |table: &str| File::open(folder.join(format!("{table}.native.zst"))).and_then(zstd::Decoder::new);
        for table in &tables {
            ensure!(table.bytes().all(|it| it.is_ascii_lowercase() || it == b'_'), "{MANIFEST} is damaged");
            let whole = open(table).and_then(|mut file| io::copy(&mut file, &mut io::sink()));
            whole.with_context(|| format!("the backup of {table} is damaged"))?;
        }
        self.migrate_to(migration).await?;
        for table in self.tables().await? {
            let row = self.query(&format!("SELECT 1 FROM `{table}` LIMIT 1")).fetch_optional::<u8>().await?;
            ensure!(
                row.is_none(),
                "the database has rows already; restore into a new data_dir or clickhouse.database"
            );
        }
        prepare.await?;
        // Watermarks last, so that a restore which breaks off claims nothing that it lacks.
        for table in tables.iter().rev() {
            let (mut file, mut insert) = (
                open(table)?,
                self.client.insert_formatted_with(format!("INSERT INTO `{table}` FORMAT Native")),
            );
            loop {
                let mut chunk = Vec::new();
                if file.by_ref().take(CHUNK_BYTES).read_to_end(&mut chunk)? == 0 {
                    break;
                }
                insert.send(chunk.into()).await?;
            }
            insert.end().await.with_context(|| format!("cannot restore {table}"))?;
        }
        Ok(self.migrate().await.map(drop)?)
    }
}
