//! What runs in the child process.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::fs::{File, TryLockError};
use std::path::Path;
use std::{env, fs, process};

use anyhow::{Context, Result, bail};
use libloading::Library;

/// Listens, then blocks on standard input until the parent closes it or dies.
const QUERY: &str = "SYSTEM START LISTEN HTTP; SELECT count() FROM file(stdin, LineAsString) FORMAT Null";

/// Runs the engine on a folder that [`super::Engine`] prepared.
pub fn serve(library: &Path, dir: &Path) -> Result<()> {
    env::set_current_dir(dir)?;
    // The child of a server that was just killed may still be writing.
    let lock = File::create("engine.lock")?;
    if let Err(TryLockError::WouldBlock) = lock.try_lock() {
        eprintln!("waiting for the process named in {} to end", dir.join("engine.pid").display());
        lock.lock()?;
    }
    fs::write("engine.pid", process::id().to_string())?;
    // With a relative path the engine cannot find the folders that it syncs.
    let (path, query) = (format!("--path={}", dir.join("data").display()), format!("--query={QUERY}"));
    let arguments = ["clickhouse", "--config-file=config.xml", "--log-level=warning", &path, &query];
    run(library, arguments.into_iter().map(CString::new).collect::<Result<_, _>>()?)?;
    // Leaves the lock to the kernel, which holds it until the engine's last thread is gone.
    process::exit(0)
}

#[expect(unsafe_code, reason = "chDB is a C library")]
fn run(library: &Path, arguments: Vec<CString>) -> Result<()> {
    type Query = unsafe extern "C" fn(c_int, *mut *mut c_char) -> *mut c_void;
    type ErrorOf = unsafe extern "C" fn(*mut c_void) -> *const c_char;

    let count = c_int::try_from(arguments.len())?;
    let mut argv: Vec<_> =
        arguments.into_iter().map(CString::into_raw).chain([std::ptr::null_mut()]).collect();
    // SAFETY: the signatures are those of chdb.h. The library and the arguments are never freed, so they outlive
    // every thread that the engine starts.
    unsafe {
        let loaded = Library::new(library).with_context(|| format!("cannot load {}", library.display()))?;
        let loaded = Box::leak(Box::new(loaded));
        let result = loaded.get::<Query>("chdb_query_cmdline")?(count, argv.as_mut_ptr());
        let error = loaded.get::<ErrorOf>("chdb_result_error")?(result);
        if !error.is_null() {
            bail!("{}", CStr::from_ptr(error).to_string_lossy());
        }
    }
    Ok(())
}
