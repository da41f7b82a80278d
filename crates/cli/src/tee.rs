//! Keeps a command's output in a file while passing it on, for runners whose report is what they print.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::mpsc;
use std::time::Duration;

const PAUSE: Duration = Duration::from_millis(50);

/// Gives `run` a new file at `path` to write to, and copies what appears there to `onward`.
/// A pipe would do, but for a server that the tests leave running: it would hold the pipe open for ever.
pub fn through<T>(path: &Path, mut onward: impl Write + Send, run: impl FnOnce(&File) -> T) -> io::Result<T> {
    path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
    let (file, mut written) = (File::create(path)?, File::open(path)?);
    let mut pass_on = move || io::copy(&mut written, &mut onward).and_then(|_| onward.flush()).ok();
    let (running, ended) = mpsc::channel::<()>();
    Ok(std::thread::scope(|scope| {
        scope.spawn(move || {
            while ended.recv_timeout(PAUSE) == Err(mpsc::RecvTimeoutError::Timeout) {
                pass_on();
            }
            pass_on();
        });
        let _running = running;
        run(&file)
    }))
}
