//! A configured secret reaches the tools that name it, and nothing else.

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};

use crate::support::*;

/// No four bytes of these occur anywhere else, so the broker's compression leaves them readable.
const SECRET: &str = "zQ7+vK2/xW9jR4=pL8";
const NO_SECRET: &str = "mB3uH6cY1fJ5gD0";

fn bank(model: &Model) -> World {
    let world = World::with(model);
    world.configure("[projects.default.secrets]\nbank = { file = \"bank.key\" }");
    world.write("bank.key", SECRET);
    world
}

#[test]
fn no_secret_reaches_a_model_the_broker_or_a_log() {
    let echo =
        WebServer::start(|request| Response::new(200, format!("{} {}", request.path, request.header("key"))));
    let model =
        Model::playing([Reply::shell(&format!("echo $KEY; printf %s $KEY | base64; echo {NO_SECRET}"))
            .and("echo", json!({}))
            .and("shell", json!({"command": "echo $KEY > kept; echo a > beside"}))
            .and("shell", json!({"command": "ls | wc -l"}))
            .and("ask_user", json!({"question": "What is the key?"}))]);
    let world = bank(&model);
    let pack = "env = { KEY = '{{ secrets.bank }}' }\n[params.note]\n[tools.echo]\n\
                http = { url = 'URL/{{ secrets.bank }}', headers = { key = '{{ secrets.bank }}' } }";
    world.pack("bank", &["shell", "echo", "user"], &pack.replace("URL", &echo.url()));
    let node = Node::start(world.tenure("serve --listen 127.0.0.1:0").env("TENURE_LOG", "debug"));
    let launch = format!("run bank --key {SECRET} -p note={SECRET}");

    let run = world.json_exiting(3, &launch);
    world.run(&format!("answer {} {SECRET}", run["pending"][0]["id"])).ok();
    let mut seen =
        vec![world.run(&launch).ok().all(), world.run(&format!("logs {} --json", run["id"])).ok().all()];

    assert_eq!(echo.requests()[0].header("key"), SECRET);
    assert_each_has(
        &model.last_chat().results(),
        &["[redacted]\n[redacted]\n", "/[redacted] [redacted]", "were undone", "0", "[redacted]"],
    );
    seen.push(node.stop().all());
    seen.extend(model.chats().iter().map(|chat| chat.request.text()));
    assert!(world.texts_in("data/broker").iter().any(|text| text.contains(NO_SECRET)));
    for text in seen.into_iter().chain(world.texts_in("data")) {
        for spelling in [SECRET, "zQ7%2BvK2%2FxW9", &BASE64_STANDARD_NO_PAD.encode(SECRET)] {
            assert_lacks(&text, spelling);
        }
    }
}

#[test]
fn a_pack_or_a_folder_that_holds_a_secret_is_not_stored() {
    let model = Model::playing([]);
    let world = bank(&model);
    world.pack("hello", &[], "");
    world.write("folder/.env", SECRET);

    world.run("run hello --workspace folder").exits(2).says("`.env` holds a configured secret");
    world.write("hello/notes.md", SECRET);
    world.run("run hello").exits(2).says("notes.md: this file holds a configured secret");
}

#[test]
fn a_project_cannot_use_anothers_secret() {
    let model = Model::playing([]);
    let world = bank(&model);
    world.pack("bank", &["shell"], "env = { KEY = '{{ secrets.bank }}' }");

    world.run("run bank --project other").exits(2).says("the secret `bank` has no value");
}
