//! The command line, and the wiring of a node's roles.

mod args;
mod client;
mod commands;
mod config;
mod failure;
mod logging;
mod memory;
mod node;
mod pack_folder;
mod rehearsal;
#[cfg(test)]
mod seeded;
mod signals;
mod terminal;
mod user_file;

use std::process::ExitCode;

use clap::FromArgMatches;

use self::args::{Args, Command};
use self::failure::Failure;

fn main() -> ExitCode {
    tenure_tools::supervise_if_asked();
    let args = Args::grammar().try_get_matches().and_then(|matches| Args::from_arg_matches(&matches));
    let args = args.unwrap_or_else(|error| {
        if error.use_stderr()
            && std::env::args_os().take_while(|word| word != "--").any(|word| word == "--json")
        {
            terminal::print_failure(&Failure::from(&error));
        }
        error.exit()
    });
    // The stdout of `mcp` belongs to its protocol.
    let prints_json = args.common.json && !matches!(args.command, Command::Mcp(_));
    logging::start(&args.command);
    let logs_json = logging::is_json(&args.command);
    tenure_http::install_cryptography();
    tenure_core::template::wait_for_slow_ones_with(|wait| tokio::task::block_in_place(wait));

    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    let runtime =
        runtime.enable_all().on_thread_park(memory::collect_when_due).build().expect("the runtime starts");
    let exit = runtime.block_on(commands::run(args)).unwrap_or_else(|failure| {
        match logs_json {
            true => tracing::error!(fix = failure.fix, "{}", failure.cause),
            false => terminal::complain(&failure),
        }
        if prints_json {
            terminal::print_failure(&failure);
        }
        failure.exit
    });
    // A thread may still be reading the terminal.
    runtime.shutdown_background();
    ExitCode::from(exit as u8)
}
