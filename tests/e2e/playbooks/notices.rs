//! `notify`.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use super::*;

fn notifying(server: &WebServer, effect: &str, on: &[&str], more: &str) -> World {
    let notify = format!("notify = [{{ on = {on:?}, tool = \"post\", args.event = \"{{{{ event }}}}\" }}]");
    playbook(&format!("{}\n{notify}\n{more}", post_to(server, effect)))
}

fn events(server: &WebServer) -> Vec<Value> {
    bodies(server).iter().map(|body| body["event"].clone()).collect()
}

#[test]
fn people_hear_that_a_run_needs_them_and_how_it_ended() {
    let server = WebServer::start(|_| Response::new(200, ""));
    let pack = "tools.pay = { command = \"true\", risk = \"high\" }\ntasks.pay = { tool = \"pay\" }";
    let world = notifying(&server, "external", &["input.needed", "run.ended"], pack);

    let run = world.json_exiting(3, "run pack --key k");
    let [needed] = &events(&server)[..] else { panic!("{:?}", events(&server)) };
    assert_eq!((text(&needed["type"]), &needed["data"]["id"]), ("input.needed", &run["pending"][0]["id"]));
    let (id, pending) = (text(&run["id"]), text(&needed["data"]["id"]));
    assert_has(&needed["link"], &format!("/#/default/runs/{id}?agent=pay&pending={pending}"));

    world.run(&format!("deny {}", needed["data"]["id"])).ok();
    world.json_exiting(1, "run pack --key k");
    let [_, ended] = &events(&server)[..] else { panic!("{:?}", events(&server)) };
    assert_eq!((text(&ended["type"]), text(&ended["data"]["status"])), ("run.ended", "failed"));
}

#[test]
fn a_notification_outlasts_its_run_a_refusal_and_a_crash() {
    let (calls, replying) = (AtomicUsize::new(0), Gate::default());
    let held = replying.clone();
    let server = WebServer::start(move |_| match calls.fetch_add(1, SeqCst) {
        0 => Response::new(503, "later"),
        1 => {
            held.pass();
            Response::Dropped
        }
        _ => Response::new(200, ""),
    });
    let mut stage = notifying(&server, "idempotent", &["run.ended"], "tasks.main.command = \"true\"").stage();

    replying.wait_for(1);
    assert_eq!(stage.when_it_is("succeeded")["notifying"], true);
    stage.crash();
    replying.open();

    let run = stage.when(|run| run["notifying"] == false);
    assert_eq!(run["notify_failure"], Value::Null);
    let requests = server.requests();
    assert_eq!(requests.len(), 3);
    assert_eq!(requests[1].header("idempotency-key"), requests[2].header("idempotency-key"));
}

#[test]
fn a_notification_that_may_have_arrived_is_not_repeated_and_holds_nothing_up() {
    let server = WebServer::start(|_| Response::Dropped);
    let pack = "tasks.a.command = \"true\"\ntasks.b = { after = [\"a\"], command = \"true\" }";
    let world = notifying(&server, "external", &["run.started", "task.ended"], pack);

    let run = world.json("run pack");

    assert_eq!((&run["pending"], &run["notifying"]), (&json!([]), &json!(false)));
    let mut told: Vec<_> = events(&server)
        .iter()
        .map(|event| format!("{} {}", text(&event["type"]), event["data"]["task"]))
        .collect();
    told.sort();
    assert_eq!(told, ["run.started null", "task.ended \"a\"", "task.ended \"b\""]);
}

#[test]
fn a_notification_that_cannot_be_filled_in_says_so_and_is_not_tried_again() {
    let world = playbook(
        r#"
        tools.tell.command = "true"
        tasks.main.command = "true"
        notify = [{ on = ["run.ended"], tool = "tell", args.text = "{{ event.data.nothing.more }}" }]
        "#,
    );

    let run = world.run("run pack --json").ok().says("a notification has failed").json();

    assert_eq!(run["notifying"], false);
    let logs = world.run(&format!("logs {}", text(&run["id"]))).ok().stdout;
    assert_eq!(logs.matches("its `args` cannot be filled in").count(), 1, "{logs}");
    world.run(&format!("show {}", text(&run["id"]))).ok().prints("a call has failed: its `args` cannot be");
}

#[test]
fn a_notification_that_is_refused_shows_while_it_is_tried_again() {
    let server = WebServer::start(|_| Response::new(404, "no such hook"));
    let stage = notifying(&server, "external", &["run.ended"], "tasks.main.command = \"true\"").stage();

    let run = stage.when(|run| run["notify_failure"].as_str().is_some_and(|why| why.contains("tried again")));

    assert_eq!((&run["status"], &run["notifying"]), (&json!("succeeded"), &json!(true)));
}
