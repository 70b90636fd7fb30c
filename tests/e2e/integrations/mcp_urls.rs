//! MCP servers over streamable HTTP.

use std::collections::VecDeque;

use parking_lot::Mutex;

use super::*;

/// Its one tool is `pay`. Each of `mishaps` takes the place of the answer to one call.
fn server(mishaps: impl IntoIterator<Item = Response>) -> WebServer {
    let mishaps = Mutex::new(VecDeque::from_iter(mishaps));
    WebServer::start(move |request| answer(request, || mishaps.lock().pop_front()))
}

fn answer(request: &Request, mishap: impl FnOnce() -> Option<Response>) -> Response {
    match (&*request.method, request.headers.contains_key("last-event-id")) {
        ("POST", _) => {}
        (_, true) => return Response::new(404, ""),
        (_, false) => return Response::new(405, ""),
    }
    let message = request.json();
    let result = match text(&message["method"]) {
        _ if message["id"].is_null() => return Response::new(202, ""),
        "initialize" => json!({
            "protocolVersion": "2025-11-25",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "shop", "version": "1"},
        }),
        "tools/list" => {
            json!({"tools": [{"name": "pay", "inputSchema": {}, "annotations": {"idempotentHint": true}}]})
        }
        "tools/call" => match mishap() {
            Some(mishap) => return mishap,
            None => {
                json!({"content": [{"type": "text", "text": format!("paid {}", request.header("key"))}]})
            }
        },
        _ => return Response::new(400, "start a session first"),
    };
    Response::json(200, &json!({"jsonrpc": "2.0", "id": message["id"], "result": result}))
        .header("mcp-session-id", "s")
}

/// An answer that stops after these events.
fn cut_stream(events: &str) -> Response {
    Response::new(200, events).header("content-type", "text/event-stream")
}

fn shop(model: &Model, url: &str, more: &str) -> World {
    let world = world_of(model);
    let mcp = format!("mcp = {{ url = '{url}/mcp', headers.key = '{{{{ secrets.key }}}}' }}");
    world.pack("pack", &["shop"], &format!("[tools.shop]\n{mcp}\n{more}"));
    world
}

/// The key of each call that came.
fn keys(server: &WebServer) -> Vec<String> {
    let messages = server
        .requests()
        .into_iter()
        .filter(|request| request.method == "POST")
        .map(|request| request.json());
    let calls = messages.filter(|message| message["method"] == "tools/call");
    calls.map(|call| text(&call["params"]["_meta"]["tenure/idempotency-key"]).to_owned()).collect()
}

#[test]
fn an_external_call_that_may_have_arrived_is_never_sent_again() {
    let lost_session = cut_stream("id: 1\nretry: 1\ndata:\n\n");
    let timed_out = Response::new(408, "");
    for mishap in
        [Response::Dropped, Response::new(502, ""), timed_out, cut_stream(": wait\n\n"), lost_session]
    {
        let (model, server) = (Model::playing([call("shop_pay")]), server([mishap]));
        let world = shop(&model, &server.url(), "");

        pending(&world, "uncertain");

        assert_eq!(keys(&server).len(), 1);
    }
}

#[test]
fn a_gateways_time_out_in_the_form_of_an_mcp_error_leaves_the_call_in_doubt() {
    let server = WebServer::start(|request| {
        match request.method == "POST" && request.json()["method"] == "tools/call" {
            true => {
                let error = json!({"code": -32603, "message": "upstream timed out"});
                Response::json(504, &json!({"jsonrpc": "2.0", "id": request.json()["id"], "error": error}))
            }
            false => answer(request, || None),
        }
    });
    let model = Model::playing([call("shop_pay")]);

    pending(&shop(&model, &server.url(), ""), "uncertain");

    assert_eq!(keys(&server).len(), 1);
}

#[test]
fn a_call_that_was_turned_away_or_is_idempotent_is_sent_again_with_its_key() {
    let refusals = vec![Response::new(404, ""), Response::new(401, "")];
    for (mishaps, more) in
        [(refusals, ""), (vec![Response::Dropped; 2], "overrides.pay.effect = 'idempotent'")]
    {
        let (model, server) = (Model::playing([call("shop_pay")]), server(mishaps));
        let world = shop(&model, &server.url(), more);

        world.run(LAUNCH).ok();

        assert_eq!(model.last_chat().results(), ["paid [redacted]"]);
        assert_eq!(keys(&server), vec![keys(&server)[0].clone(); 3]);
        assert!(!world.path("data/workspaces/worktrees").exists(), "it needs no folder");
    }
}

#[test]
fn a_probe_settles_a_call_that_broke() {
    let (model, server) = (Model::playing([call("shop_pay")]), server([Response::Dropped]));
    let ledger = WebServer::start(|_| Response::new(200, "on the books"));
    let probe = format!("{{ http.url = '{}/{{{{ call.key }}}}', happened = 'status == 200' }}", ledger.url());
    let world = shop(&model, &server.url(), &format!("overrides.pay.confirm = {probe}"));

    world.run(LAUNCH).ok();

    assert_eq!(model.last_chat().results(), ["on the books"]);
    assert_eq!(keys(&server), [&ledger.requests()[0].path[1..]]);
}

#[test]
fn a_server_that_refuses_the_agent_fails_it_and_shows_no_secret() {
    let (model, server) =
        (Model::playing([]), WebServer::start(|request| Response::new(403, request.header("key"))));
    let world = shop(&model, &server.url(), "");

    let output = world.tenure(LAUNCH).env("TENURE_LOG", "debug").run().exits(1);

    assert_has(output.all(), "the MCP server `shop` cannot be used: the server answered HTTP 403");
    assert_lacks(output.all(), SECRET);
}

#[test]
fn an_older_server_that_ignores_discovery_is_not_waited_for() {
    let server = WebServer::start(|request| match request.text().contains("server/discover") {
        true => Response::new(202, ""),
        false => answer(request, || None),
    });
    let model = Model::playing([call("shop_pay")]);
    let world = shop(&model, &server.url(), "");
    world.write(
        "pack/pack.toml",
        world.read("pack/pack.toml").replace("{ url", "{ start_timeout = '8s', url"),
    );

    world.run(LAUNCH).ok();

    assert_each_has(&model.last_chat().results(), &["paid"]);
}
