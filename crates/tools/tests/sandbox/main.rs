//! One suite of real processes, run under each back end.
#![cfg(target_os = "linux")]

mod confinement;
mod running;
mod site;

use std::process::Command;

use site::{Site, succeed};
use tenure_tools::SandboxChoice;

macro_rules! tests {
    ($kind:ident: $suite:ident: $($test:ident),* $(,)?) => {$(
        #[tokio::test]
        async fn $test() {
            crate::$suite::$test(crate::Site::new(crate::SandboxChoice::$kind).await).await;
        }
    )*};
}

macro_rules! running {
    ($kind:ident) => {
        tests!($kind: running:
            a_command_gives_its_code_and_log,
            a_missing_program_does_not_start,
            the_environment_is_clean_and_in_no_arguments,
            input_and_output_go_through_files,
            output_must_be_a_regular_file,
            a_long_log_keeps_whole_lines_from_both_ends,
            steady_output_still_times_out,
            descendants_die_when_the_command_exits,
            descendants_die_when_time_runs_out,
            descendants_die_when_the_future_is_dropped,
            descendants_die_with_the_node_or_its_group,
            cargo_python_and_git_work,
            a_resident_answers_until_it_is_dropped,
            a_resident_that_ends_has_last_words,
        );
    };
}

macro_rules! confinement {
    ($kind:ident) => {
        tests!($kind: confinement:
            writes_reach_only_the_workspace_caches_and_temp,
            a_read_only_workspace_cannot_change,
            hidden_paths_stay_hidden_inside_readable_ones,
            the_home_shows_only_toolchains,
            denied_paths_resist_links_and_renames,
            the_workspace_is_usable_beside_denied_paths,
            denied_paths_outlast_a_killed_node,
            commands_that_overlap_see_no_denied_path,
            other_processes_are_out_of_reach,
            sockets_need_the_network,
            a_resident_sees_no_denied_path,
        );
    };
}

mod bubblewrap {
    running!(Bubblewrap);
    confinement!(Bubblewrap);
}

mod landlock {
    running!(Landlock);
    confinement!(Landlock);
}

mod unconfined {
    running!(None);
}

#[tokio::test]
async fn without_bwrap_auto_falls_back_and_an_explicit_choice_names_the_fix() {
    let site = Site::new(SandboxChoice::None).await;
    assert_eq!(succeed(&mut site.node_of("auto", "echo hi")), "bubblewrap: hi\n");
    assert_eq!(succeed(site.node_of("auto", "echo hi").env("PATH", site.at("nowhere"))), "landlock: hi\n");

    let mut config = site.config(SandboxChoice::Bubblewrap);
    config.supervisor = site.at("nowhere");
    let error = tenure_tools::Sandbox::detect(config.clone()).await.err().unwrap().to_string();
    assert!(error.starts_with("the `bubblewrap` sandbox does not work here: bwrap: "), "{error}");
    assert!(error.ends_with("or set `kind = \"auto\"` under `[sandbox]`"), "{error}");
    config.kind = SandboxChoice::Auto;
    assert!(!tenure_tools::Sandbox::detect(config).await.unwrap().confines());
}

/// A user namespace changes the id and the capabilities, and keeps this user's toolchains in reach.
#[test]
fn all_holds_for_root_and_for_a_normal_user() {
    let other = if rustix::process::getuid().is_root() { "1000" } else { "0" };
    let mut suite = Command::new("unshare");
    suite.args(["--user", "--map-user", other, "--map-group", other]).arg(std::env::current_exe().unwrap());
    let report = succeed(suite.args(["bubblewrap::", "landlock::"]));
    assert!(report.contains("landlock::cargo_python_and_git_work ... ok"), "{report}");
}
