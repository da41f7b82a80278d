//! Runs the tests' own command, with its output untouched and signals passed on.

use std::ffi::OsString;
use std::io;
use std::process::{Command, ExitStatus};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

pub struct Ended {
    /// As a shell gives it: 128 plus the signal, where one killed the command.
    pub exit_code: i32,
    /// Why the run may not be whole, whatever the command made of it.
    pub interrupted: Option<String>,
}

#[cfg(unix)]
pub fn run(program: &OsString, arguments: &[OsString], prepare: impl Fn(&mut Command)) -> io::Result<Ended> {
    use std::sync::LazyLock;

    use nix::sys::signal::{Signal, kill};
    use nix::unistd::Pid;
    use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    use signal_hook::iterator::SignalsInfo;
    use signal_hook::iterator::exfiltrator::WithRawSiginfo;

    const STOPPING: [i32; 4] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM];
    // Once a signal has had a handler its default is gone, so between commands it is imitated.
    static NO_COMMAND_RUNS: LazyLock<Arc<AtomicBool>> = LazyLock::new(|| {
        let flag = Arc::new(AtomicBool::new(false));
        for signal in STOPPING {
            signal_hook::flag::register_conditional_default(signal, Arc::clone(&flag)).ok();
        }
        flag
    });
    NO_COMMAND_RUNS.store(false, Ordering::SeqCst);
    let watched = STOPPING.into_iter().chain([SIGUSR1, SIGUSR2, SIGCHLD]);
    let mut signals = SignalsInfo::<WithRawSiginfo>::new(watched)?;
    let mut command = Command::new(program);
    prepare(command.args(arguments));
    let mut child = command.spawn()?;
    let (pid, mut interrupted) = (Pid::from_raw(child.id().cast_signed()), None);
    // One thread both forwards and reaps, so no signal goes to a process id that was given out again.
    let status = loop {
        if let Some(status) = child.try_wait()? {
            break status;
        }
        for info in signals.wait().filter(|info| info.si_signo != SIGCHLD) {
            let signal = Signal::try_from(info.si_signo)?;
            if STOPPING.contains(&info.si_signo) {
                interrupted = Some(format!("the run was interrupted by {signal}"));
            }
            if !is_keystroke(info.si_signo, info.si_code) {
                // A command that has changed its user cannot be signalled, and is still waited for.
                kill(pid, signal).ok();
            }
        }
    };
    NO_COMMAND_RUNS.store(true, Ordering::SeqCst);
    Ok(ended(status, interrupted))
}

/// A terminal sends Ctrl-C to the command too, and runners take a second one as an order to skip clean-up.
#[cfg(unix)]
fn is_keystroke(signal: i32, code: i32) -> bool {
    use std::io::IsTerminal;

    use signal_hook::consts::{SIGINT, SIGQUIT};

    const SI_KERNEL: i32 = 0x80;
    let from_terminal = if cfg!(target_os = "linux") { code == SI_KERNEL } else { io::stdin().is_terminal() };
    from_terminal && [SIGINT, SIGQUIT].contains(&signal)
}

#[cfg(unix)]
fn ended(status: ExitStatus, interrupted: Option<String>) -> Ended {
    use std::os::unix::process::ExitStatusExt;

    match status.signal() {
        Some(number) => Ended {
            exit_code: 128 + number,
            interrupted: Some(format!("the command was killed by signal {number}")),
        },
        None => Ended { exit_code: status.code().unwrap_or(1), interrupted },
    }
}

/// Windows sends Ctrl-C to every process of the console, so this one only has to outlive the command.
#[cfg(not(unix))]
pub fn run(program: &OsString, arguments: &[OsString], prepare: impl Fn(&mut Command)) -> io::Result<Ended> {
    let interrupted = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register(signal_hook::consts::SIGINT, Arc::clone(&interrupted))?;
    // `npx`, `mvn` and `gradlew` are batch files, which Windows finds only by their full name.
    let mut status: io::Result<ExitStatus> = Err(io::ErrorKind::NotFound.into());
    for extension in ["", ".cmd", ".bat"] {
        if status.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::NotFound) {
            let mut name = program.clone();
            name.push(extension);
            let mut command = Command::new(name);
            prepare(command.args(arguments));
            status = command.status();
        }
    }
    let exit_code = status?.code().unwrap_or(1);
    let interrupted = interrupted.load(Ordering::Relaxed).then(|| "the run was interrupted".to_owned());
    Ok(Ended { exit_code, interrupted })
}
