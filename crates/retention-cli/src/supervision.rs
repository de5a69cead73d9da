//! Accompanies a run or prune: stops it cleanly on a signal, and shows its progress on a terminal.

use std::{pin::pin, process, time::Duration};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressState, ProgressStyle};
use retention_core::{RunControl, RunReport};

use crate::{
    Result,
    output::say,
    problem::{Exit, Problem},
    text::count,
};

const REDRAW: Duration = Duration::from_millis(100);

/// Ctrl-C and SIGTERM. From its making on, they no longer end the process.
pub(crate) struct StopSignals {
    #[cfg(unix)]
    kinds: [tokio::signal::unix::Signal; 2],
    #[cfg(windows)]
    kinds: [tokio::signal::windows::CtrlC; 1],
}

impl StopSignals {
    pub(crate) fn catch() -> Result<Self> {
        let failed = |error| Problem::failed("signals_unavailable", format!("cannot catch Ctrl-C: {error}"));
        #[cfg(unix)]
        let kinds = {
            use tokio::signal::unix::{SignalKind, signal};
            [signal(SignalKind::interrupt()).map_err(failed)?, signal(SignalKind::terminate()).map_err(failed)?]
        };
        #[cfg(windows)]
        let kinds = [tokio::signal::windows::ctrl_c().map_err(failed)?];
        Ok(Self { kinds })
    }

    pub(crate) async fn next(&mut self) {
        futures::future::select_all(self.kinds.iter_mut().map(|kind| Box::pin(kind.recv()))).await;
    }
}

/// Drives `work` to its end. A run has no `total`: counting first would read every expired row twice.
pub(crate) async fn supervise(
    total: Option<u64>,
    work: impl AsyncFnOnce(&RunControl) -> retention_core::Result<RunReport>,
) -> Result<RunReport> {
    let bar = progress_bar(total);
    let (control, mut signals) = (RunControl::default(), StopSignals::catch()?);
    let (mut work, mut redraws) = (pin!(work(&control)), tokio::time::interval(REDRAW));
    loop {
        tokio::select! {
            report = &mut work => {
                bar.finish_and_clear();
                return Ok(report?);
            }
            _ = redraws.tick(), if !bar.is_hidden() => bar.set_position(control.deleted()),
            () = signals.next() => {
                if control.is_cancelled() {
                    say("Stopped at once. The next run records this one as interrupted.");
                    process::exit(Exit::Failed as i32);
                }
                control.cancel();
                bar.suspend(|| say("Stopping after the batches in flight. A second signal stops at once."));
            }
        }
    }
}

/// It is hidden unless standard error is a terminal.
fn progress_bar(total: Option<u64>) -> ProgressBar {
    let template = match total {
        Some(_) => "{wide_bar} {human_pos}/{human_len} rows, {rate} a second, {eta} left",
        None => "{spinner} {human_pos} rows deleted in {elapsed}, {rate} a second",
    };
    let rate =
        |state: &ProgressState, line: &mut dyn std::fmt::Write| _ = line.write_str(&count(state.per_sec() as u64));
    let style = ProgressStyle::with_template(template).expect("the templates are valid").with_key("rate", rate);
    ProgressBar::with_draw_target(total, ProgressDrawTarget::stderr()).with_style(style)
}
