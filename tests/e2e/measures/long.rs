//! Measures what the turns of a long conversation cost, and how fast its agent wakes on another engine.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::routing::post;
use axum::{Json, Router};
use parking_lot::Mutex;

use crate::gauge::peak_mib;
use crate::rig::{Brokers, status};
use crate::sizes;
use crate::support::*;

const WAKES: usize = 5;

/// A model that calls a tool so many times, and from then on asks questions.
struct Talker {
    turns: usize,
    asked_at: Mutex<Vec<Instant>>,
}

pub fn main() {
    let turns = sizes(&[10_000])[0];
    let talker = Arc::new(Talker { turns, asked_at: Mutex::default() });
    let (brokers, url) = (Brokers::one(), serve(talker.clone()));
    let world = brokers.world(&format!(
        "[models.default]\napi = \"openai-chat\"\nbase_url = \"{url}\"\nmodel = \"talker\"\nstream = false"
    ));
    let tool = format!("description = \"Look.\"\neffect = \"read\"\nhttp = {{ url = \"{url}/look\" }}");
    let limits = format!("[limits]\nturns = {}\ntokens = 100_000_000_000", 2 * turns);
    world.pack("long", &["look", "user"], &format!("[tools.look]\n{tool}\n{limits}"));
    let (desk, mut engine) = (world.desk(), world.engine("first"));
    desk.publish("long");
    let run = desk.launch("long");

    let mut wakes = Vec::new();
    for wake in 0..WAKES {
        until("the next question", || talker.asked_at.lock().len() > turns + wake);
        let has_asked = |run: &Value| status("waiting")(run) && run["agents"][0]["turns"] == turns + wake + 1;
        let question = desk.run_when(&run, has_asked)["pending"][0]["id"].clone();
        if wake == 0 {
            println!("the engine has had at most {} MiB", peak_mib(&engine.process));
        }
        engine.drain();
        engine = world.engine(&format!("engine-{wake}"));
        let answered = Instant::now();
        desk.post(&format!("/pending/{}", text(&question)), json!({"kind": "answer", "text": "Go on."}))
            .json();
        let asked_at = eventually("the next turn", || talker.asked_at.lock().get(turns + wake + 1).copied());
        wakes.push(asked_at - answered);
    }

    let (asked_at, tenth) = (talker.asked_at.lock(), turns / 10);
    for first in (0..10).map(|part| part * tenth) {
        let each: Duration = (asked_at[first + tenth] - asked_at[first]) / tenth as u32;
        println!("turns {first:>6} to {:>6}: {each:.2?} each", first + tenth);
    }
    wakes.sort();
    println!("from an answer to the next model call, on a new engine: {wakes:.1?}");
}

fn serve(talker: Arc<Talker>) -> String {
    let routes = Router::new()
        .route("/chat/completions", post(reply))
        .route("/look", post(async || "Nothing has changed. ".repeat(10)))
        .layer(DefaultBodyLimit::disable());
    block_on(async {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(async { axum::serve(listener, routes.with_state(talker)).await });
        url
    })
}

/// It does not parse the request, since that would cost more than the turn.
async fn reply(State(talker): State<Arc<Talker>>, request: Bytes) -> Json<Value> {
    let mut message = json!({"role": "assistant", "content": "I will look once more. ".repeat(10)});
    if !String::from_utf8_lossy(&request[..request.len().min(1000)]).contains("You summarize") {
        let mut asked_at = talker.asked_at.lock();
        let function = match asked_at.len() < talker.turns {
            true => json!({"name": "look", "arguments": "{}"}),
            false => json!({"name": "ask_user", "arguments": r#"{"question": "More?"}"#}),
        };
        message["tool_calls"] = json!([{"id": format!("call_{}", asked_at.len()), "function": function}]);
        asked_at.push(Instant::now());
    }
    let usage = json!({"prompt_tokens": request.len() / 4, "completion_tokens": 60});
    Json(json!({"choices": [{"message": message, "finish_reason": "stop"}], "usage": usage}))
}
