//! The program's own log, on stderr.

use tracing_subscriber::EnvFilter;

use crate::args::{Command, LogFormat, Serve};

pub fn start(command: &Command) {
    let usual = match command {
        Command::Serve(_) => "error,tenure=info",
        _ => "off,tenure=warn,tenure_bus::embedded=info",
    };
    let filter = EnvFilter::try_from_env("TENURE_LOG").unwrap_or_else(|_| EnvFilter::new(usual));
    // The MCP SDK logs what servers say, which no redactor has seen.
    let filter = filter.add_directive("rmcp=off".parse().expect("it is a directive"));
    // A failure to write would be reported on that same stderr, with a panic if its reader has left.
    let log = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .log_internal_errors(false);
    if is_json(command) {
        log.json().flatten_event(true).with_current_span(false).with_span_list(false).init();
    } else {
        log.with_ansi(anstream::AutoStream::choice(&std::io::stderr()) != anstream::ColorChoice::Never)
            .init();
    }
}

pub fn is_json(command: &Command) -> bool {
    matches!(command, Command::Serve(Serve { log_format: LogFormat::Json, .. }))
}
