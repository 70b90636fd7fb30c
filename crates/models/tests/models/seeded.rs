//! Replies that a seed makes, cuts and damages, on all three APIs.

use serde_json::{Value, json};
use tenure_core::conversation::{ModelFailure, Reply, ToolResult};
use tenure_dice::{Dice, for_each_seed};

use crate::dialect::{Dialect, Said};
use crate::server::{Answer, Server, briefed, call, greeted, one_turn, raw};

fn anything_said(dice: &mut Dice) -> Said {
    let said =
        Said { seal: dice.chance(0.5).then(|| "c2ln".into()), ..Said::text(&format!("So{}", dice.text())) };
    (0..dice.below(4))
        .fold(said, |said, n| said.calling(&format!("c{n}"), "a", json!({dice.text(): dice.text()})))
}

/// A reply that is accepted goes back in the next request, which must still be JSON.
fn hear(dialect: Dialect, answer: Answer) -> Result<Reply, ModelFailure> {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let mut server = Server::speaking(dialect, [answer, Answer::refusal("Enough.")]).await;
        let reply = greeted(&server.model()).ask(None).await?;
        briefed(&server.model(), &one_turn(reply.clone(), &ToolResult::ok(""))).ask(None).await.unwrap_err();
        for _ in 0..2 {
            assert!(server.request().await.json().is_object());
        }
        Ok(reply)
    })
}

#[test]
fn a_stream_adds_up_to_what_was_said_however_it_is_cut() {
    for_each_seed(150, |dice| {
        let (dialect, said) = (dice.pick(&Dialect::ALL), anything_said(dice));
        let body = dialect.body(&said, true).replace('\n', dice.pick(&["\n", "\r\n"]));
        let reply = hear(dialect, Answer::new(200, body).in_chunks_of(1 + dice.below(200))).unwrap();
        let calls = said.calls.iter().map(|(id, name, arguments)| call(id, name, &arguments.to_string()));
        assert_eq!((&reply.text, &reply.calls), (&said.text, &calls.collect()));
        assert_eq!(raw(&reply), dialect.parts(&said));
    });
}

#[test]
fn a_damaged_reply_is_refused_or_can_be_sent_back() {
    for_each_seed(600, |dice| {
        let (dialect, said) = (dice.pick(&Dialect::ALL), anything_said(dice));
        let answer = match dice.below(4) {
            0 => {
                let body = dialect.body(&said, dice.chance(0.5));
                Answer::new(dice.pick(&[200, 200, 400, 429]), dice.damage_text(&body))
            }
            1 => {
                let mut document: Value = serde_json::from_str(&dialect.body(&said, false)).unwrap();
                dice.damage_value(&mut document);
                Answer::new(200, document)
            }
            _ => {
                let mut events = Value::from(dialect.events(&said));
                (0..=dice.below(3)).for_each(|_| dice.damage_value(&mut events));
                Answer::events(events.as_array().into_iter().flatten())
            }
        };
        match hear(dialect, answer) {
            Ok(reply) => assert!(reply.calls.iter().all(|call| !call.id.is_empty()), "{reply:?}"),
            Err(failure) => assert!(!failure.detail.is_empty()),
        }
    });
}
