//! Lists `clickhouse/NNNN_name.sql` for `src/migrations.rs`, so that no migration can be left out.

use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=clickhouse");
    let mut entries = Vec::new();
    for entry in fs::read_dir("clickhouse")? {
        let file = entry?.file_name().to_string_lossy().into_owned();
        let Some(name) = file.strip_suffix(".sql") else { continue };
        let version: u32 = name.get(..4).and_then(|digits| digits.parse().ok()).expect("NNNN_name.sql");
        let sql = format!(r#"include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/clickhouse/{file}"))"#);
        entries.push(format!("Migration {{ name: {name:?}, version: {version}, sql: {sql} }}"));
    }
    entries.sort();
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR"));
    fs::write(out.join("migrations.rs"), format!("&[{}]", entries.join(", ")))
}
