//! Small text files that people write.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;

/// Decodes by the byte order mark, if there is one, and drops it.
pub fn decoded(bytes: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)
}

pub fn read(path: &Path, max_megabytes: u64) -> anyhow::Result<String> {
    let (mut bytes, limit) = (Vec::new(), max_megabytes << 20);
    File::open(path)
        .and_then(|file| decoded(file).take(limit + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(bytes.len() as u64 <= limit, "{} is larger than {max_megabytes} MB", path.display());
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// Lines as any system ends them, trimmed, without the blank ones.
pub fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty())
}
