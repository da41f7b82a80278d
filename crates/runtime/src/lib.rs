//! What every Flakeline service needs: clock, logs, probes, metrics and shutdown.
