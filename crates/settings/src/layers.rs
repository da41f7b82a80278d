//! Lays the environment over the file. In either, `<key>_file` gives `<key>` the contents of a file.

use std::ffi::OsString;
use std::io;
use std::path::Path;

use config::{Config, ConfigError, Environment, File, FileFormat, Map, Source, Value, ValueKind};

use crate::Error;

type Read = fn(&Path) -> io::Result<String>;

pub fn merge(
    toml: &str,
    variables: impl IntoIterator<Item = (OsString, OsString)>,
    read: Read,
) -> Result<Value, Error> {
    let file = layer(File::from_str(toml, FileFormat::Toml), read)?;
    let environment = layer(environment(variables)?, read)?;
    let merged = Config::builder().add_source(file).add_source(environment).build();
    Ok(merged.map_err(without_source)?.cache)
}

fn environment(variables: impl IntoIterator<Item = (OsString, OsString)>) -> Result<Environment, Error> {
    let mut ours = Map::new();
    for (name, value) in variables {
        let name = name.to_string_lossy().into_owned();
        // Kubernetes sets FLAKELINE_PORT for a Service of that name, and the client reads FLAKELINE_URL.
        if name == "FLAKELINE_DATA_DIR" || (name.starts_with("FLAKELINE_") && name.contains("__")) {
            let value = value.into_string().map_err(|_| Error::at(&name, "it is not UTF-8 text"))?;
            ours.insert(name, without_line_end(&value));
        }
    }
    let environment = Environment::with_prefix("FLAKELINE").prefix_separator("_").separator("__");
    Ok(environment.ignore_empty(true).source(Some(ours)))
}

/// `echo` and editors end a secret with a line break that is no part of it.
fn without_line_end(text: &str) -> String {
    text.trim_end_matches(['\r', '\n']).to_owned()
}

fn layer(source: impl Source + Send + Sync + 'static, read: Read) -> Result<Config, Error> {
    let mut layer = Config::builder().add_source(source).build().map_err(without_source)?;
    read_files(&mut layer.cache, "", read)?;
    Ok(layer)
}

fn read_files(value: &mut Value, prefix: &str, read: Read) -> Result<(), Error> {
    match &mut value.kind {
        ValueKind::Array(items) => items.iter_mut().try_for_each(|item| read_files(item, prefix, read)),
        ValueKind::Table(table) => {
            for (name, mut value) in std::mem::take(table) {
                let key = format!("{prefix}{name}");
                let name = match (name.strip_suffix("_file"), &value.kind) {
                    (Some(plain), ValueKind::String(path)) => {
                        let text = read(Path::new(path))
                            .map_err(|error| Error::at(&key, format!("cannot read {path}: {error}")))?;
                        value = Value::new(None, without_line_end(&text));
                        plain
                    }
                    _ => &name,
                };
                read_files(&mut value, &format!("{key}."), read)?;
                if table.insert(name.to_owned(), value).is_some() {
                    return Err(Error(format!("set {prefix}{name} or {prefix}{name}_file, not both")));
                }
            }
            Ok(())
        }
        _ => Ok(()),
    }
}

/// A syntax error quotes its line, behind a gutter, and that line may hold a secret.
fn without_source(error: ConfigError) -> Error {
    let text = error.to_string();
    let quoted =
        |line: &&str| line.trim_start_matches(|c: char| c.is_ascii_digit() || c == ' ').starts_with('|');
    Error(text.lines().filter(|line| !line.is_empty() && !quoted(line)).collect::<Vec<_>>().join(": "))
}
