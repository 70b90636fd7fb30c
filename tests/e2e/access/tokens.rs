//! A token's life, and the name that it leaves on what it does.

use super::{send_with, token};
use crate::support::*;

#[test]
fn a_token_works_on_every_controller_until_it_is_revoked_or_expires() {
    let (broker, world) = (Broker::start(), World::new());
    world.configure(&broker.config());
    let (east, west) = (world.serve("--data east"), world.serve("--data west --roles controller"));
    let me = |node, token: &str| send_with(node, token, "GET", "/v1/me");

    let (lasting, brief) = (
        token(&world, &east, "ci --role launcher"),
        token(&world, &east, "guest --role viewer --expires 2s"),
    );

    let shown = me(&west, &lasting).json();
    assert_eq!(
        json!([shown["name"], shown["role"], shown["projects"]]),
        json!(["ci", "launcher", ["default"]])
    );
    world.against(&west, "token create ci --role viewer").run().exits(1).says("is in use");
    world.against(&east, "token revoke ci").run().ok();
    assert_has(&me(&east, &lasting).problem(401)["detail"], "was revoked");
    until("the other controller to refuse it", || me(&west, &lasting).status == 401);
    until("the token to expire", || me(&west, &brief).body.contains("expired at"));
    let listed = world.against(&west, "token list").run().ok().prints("was revoked").prints("expired at");

    let successor = token(&world, &west, "ci --role viewer");
    assert_eq!(me(&east, &successor).json()["role"], "viewer");
    me(&east, &lasting).problem(401);
    for text in [world.texts_in("."), world.texts_in(broker.store().to_str().unwrap())].concat() {
        assert_lacks(text, &lasting[7..]);
    }
    assert_lacks(listed.all() + &east.stop().all(), &lasting);
}

#[test]
fn a_known_token_is_checked_without_the_broker_but_not_for_long() {
    let (mut broker, world) = (Broker::start(), World::new());
    world.configure(&broker.config());
    let node = world.serve("--roles controller,history");
    let viewer = token(&world, &node, "guest --role viewer");

    broker.process.signal(Signal::STOP);

    assert_eq!(send_with(&node, &viewer, "GET", "/v1/me").json()["name"], "guest");
    until("the token to be in doubt", || send_with(&node, &viewer, "GET", "/v1/me").status == 503);
    broker.process.signal(Signal::CONT);
    until("the token to work again", || send_with(&node, &viewer, "GET", "/v1/me").status == 200);
}

#[test]
fn a_projects_admin_gives_no_more_than_it_has() {
    let world = World::new();
    let node = world.serve("");
    let lead = token(&world, &node, "lead --role admin --projects acme --expires 1d");
    token(&world, &node, "rival --role viewer --projects acme,other");
    let as_lead = |line: &str| {
        world.against(&node, &format!("--project acme token {line}")).env("TENURE_TOKEN", &lead).run()
    };

    as_lead("create wide --role viewer --all-projects").exits(1).says("would open a project");
    as_lead("create wide --role viewer --projects other").exits(1).says("would open a project");
    as_lead("create long --role viewer --expires 2d").exits(1).says("would outlast");
    as_lead("create admin --role viewer").exits(2).says("reserved");
    as_lead("revoke rival").exits(1).says("there is no token");
    as_lead("create helper --role operator").ok();

    let listed = as_lead("list --json").ok().json();
    assert_eq!(Vec::from_iter(list(&listed).iter().map(|token| text(&token["name"]))), ["helper", "lead"]);
    assert_eq!(
        json!([listed[0]["created_by"], listed[0]["expires_at"]]),
        json!(["lead", listed[1]["expires_at"]])
    );
    as_lead("whoami").ok().prints("acme");
}

#[test]
fn each_launch_control_and_decision_names_who_made_it() {
    let model = Model::playing([Reply::call("ask_user", json!({"question": "Well?"}))]);
    let world = World::with(&model);
    world.pack("ask", &["user"], "");
    let node = world.serve("");
    world.run("publish ask").ok();
    let [ci, rival, ana, ops] =
        ["ci --role launcher", "rival --role launcher", "ana --role approver", "ops --role operator"]
            .map(|terms| token(&world, &node, terms));
    let by = |token: &str, line: &str| {
        world.against(&node, line).within(world.path("home")).env("TENURE_TOKEN", token).run()
    };

    let run = by(&ci, "run ask --json").exits(3).json();
    let (id, question) = (&run["id"], &run["pending"][0]["id"]);
    by(&ci, &format!("answer {question} Yes.")).exits(1).says("approver");
    by(&rival, &format!("stop {id}")).exits(1).says("did not launch this run");
    by(&ci, &format!("message {id} Hurry.")).ok();
    by(&ops, &format!("pause {id}")).ok();
    by(&ana, &format!("answer {question} Yes.")).ok();
    by(&ci, &format!("stop {id}")).ok();

    let makers =
        |kind| Value::from_iter(world.events(&run, kind).iter().map(|line| line["data"]["by"].clone()));
    assert_eq!(run["owner"], "ci");
    assert_eq!(makers("control.accepted"), json!(["ci", "ops", "ci"]));
    assert_eq!(makers("pending.settled"), json!(["ana"]));
    assert_eq!(by(&rival, &format!("rerun {id} --detach --json")).ok().json()["owner"], "rival");
}

#[test]
fn a_launcher_cannot_choose_the_host_that_a_secret_goes_to() {
    let world = World::new();
    world.configure("[projects.default.secrets]\nkey = { file = 'key' }");
    world.write("key", "the-secret-key");
    let node = world.serve("--roles controller,history");
    let tool = "http.url = '{{ params.site }}/a'\nhttp.headers.key = '{{ secrets.key }}'";
    let site = "params.site.default = 'http://127.0.0.1:1'";
    world.write("call/pack.toml", format!("name = 'call'\n{site}\ntasks.a.tool = 't'\n[tools.t]\n{tool}"));
    world.against(&node, "publish call").run().ok();
    let launcher = token(&world, &node, "ci --role launcher");
    let launch = |more| world.against(&node, &format!("run call --detach {more}")).within(world.path("home"));

    let elsewhere = "-p site=http://127.0.0.1:2";
    launch(elsewhere).env("TENURE_TOKEN", &launcher).run().exits(1).says("only an operator may set it");
    launch("").env("TENURE_TOKEN", &launcher).run().ok();
    launch(elsewhere).run().ok();
}
