//! What people, models and other systems send is understood or refused, and never brings a node down.

use std::fmt::{Debug, Display};
use std::str::FromStr;

use serde_json::{Value, json};
use tenure_dice::{Dice, for_each_seed};

use crate::agent::read_calls;
use crate::codec;
use crate::digest::Digest;
use crate::ids::{Address, AgentPath, Name, TurnId, UnitId};
use crate::image::Image;
use crate::mistake::Document;
use crate::redact::Redactor;
use crate::standing::{Definition, Message};
use crate::template::{Escape, Expression, Scope, Template};
use crate::time::{Span, Time};
use crate::unit::world::run_unit;

const NOW: Time = Time::from_millis(1_800_000_000_000);

fn reads_back<T: FromStr<Err: Debug> + Display + PartialEq + Debug>(
    dice: &mut Dice,
    sample: &str,
) -> Option<T> {
    sample.parse::<T>().unwrap();
    let value: T = dice.damage_text(sample).parse().ok()?;
    assert_eq!(value.to_string().parse::<T>().unwrap(), value);
    Some(value)
}

#[test]
fn ids_and_times_read_back_as_they_are_written_and_ids_are_safe_in_subjects() {
    let unit = run_unit().agent("main/parser".parse().unwrap());
    for_each_seed(2000, |dice| {
        reads_back::<Name>(dice, "night-shift");
        reads_back::<AgentPath>(dice, "lint/12/parser");
        reads_back::<Address>(dice, &unit.address().to_string());
        reads_back::<Digest>(dice, &Digest::of(b"").to_string());
        reads_back::<Time>(dice, "2027-01-31T09:30:00.250+01:00");
        reads_back::<Span>(dice, "2h 30m");
        if let Some(unit) = reads_back::<UnitId>(dice, &unit.to_string()) {
            let is_a_token = |token: &str| token.parse::<Name>().is_ok();
            assert!(unit.to_string().split('.').all(is_a_token), "{unit}");
        }
    });
}

#[test]
fn a_standing_launch_that_is_accepted_can_be_stored_and_its_clock_moves_on() {
    let sample = json!({
        "name": "nightly", "pack": "repair", "key": "{{ event.data.service }}", "disable_after": 5,
        "budget": {"usd": 2.5, "tokens": 9000, "per": "day"},
        "triggers": [
            {"cron": "*/5 30 2-4 1,L * MON#2", "timezone": "Europe/Berlin"},
            {"cron": "30 2 * * *"},
            {"every": "15m"},
            {"nats": {"stream": "CI", "subject": "ci.*.>"}, "if": "event.data.branch == 'main'"},
        ],
    });
    for_each_seed(1000, |dice| {
        let mut value = sample.clone();
        let whole_or_triggers = if dice.chance(0.5) { &mut value } else { &mut value["triggers"] };
        dice.damage_value(whole_or_triggers);
        let text = toml::to_string(&value).unwrap_or_default();
        match Document::new("s.toml", text.as_bytes()).and_then(|file| file.parse_toml::<Definition>()) {
            Err(mistake) => assert!(mistake.file.is_some() && !mistake.fix.is_empty(), "{mistake:?}"),
            Ok(definition) => {
                let stored = codec::encode(&definition);
                assert_eq!(codec::decode::<Definition>(&stored).unwrap(), definition);
                let schedule = definition.schedule();
                let slots = [NOW].into_iter().chain(schedule.slots_after(NOW).take(3));
                assert!(slots.is_sorted_by(|earlier, later| earlier < later), "{text}");
                drop(codec::decode::<Definition>(&dice.damage(&stored)));
            }
        }
    });
}

#[test]
fn a_damaged_template_is_filled_in_or_refused() {
    const SAMPLES: [&str; 3] = [
        r#"{"a": "{{ event.text | upper }}", "b": {{ event.list[1:] }}}"#,
        "{% for n in event.list if n > 1 %}{{ loop.index ** n }}{% else %}{{ params.x | default(1) }}{% endfor %}",
        "event.list | length > 2 and event.text[0] in ['a', 'b'] or range(3) | sum // 2",
    ];
    let scope = Scope::new(json!({"params": {}, "event": {"text": "a \"é\"", "list": [1, 2, 3]}}));
    for_each_seed(3000, |dice| {
        let (sample, escape) = (dice.pick(&SAMPLES), dice.pick(&[Escape::Url, Escape::Json, Escape::Marked]));
        let source = dice.damage_text(sample);
        drop(Template::new(&source, escape).map(|template| (template.variables(), template.render(&scope))));
        drop(
            Expression::condition(&source).map(|condition| (condition.variables(), condition.holds(&scope))),
        );
    });
}

#[test]
fn calls_at_the_end_of_a_reply_come_back_as_they_were_written() {
    for_each_seed(2000, |dice| {
        let arguments = Vec::from_iter((0..dice.below(3)).map(|_| json!({"text": dice.text()}).to_string()));
        let words = format!("Look{}.", dice.text());
        let reply =
            arguments.iter().fold(words.clone(), |reply, json| reply + "\n```call note\n" + json + "\n```");
        let (text, calls) = read_calls(&reply, TurnId(1));
        assert_eq!((text, Vec::from_iter(calls.into_iter().map(|call| call.arguments))), (words, arguments));
        read_calls(&dice.damage_text(&reply), TurnId(1));
    });
}

#[test]
fn no_damage_gives_a_webhook_a_signature_or_its_event_a_secret() {
    let signature = format!("sha256={}", "0".repeat(64));
    let headers = [
        ("x-hub-signature-256", &*signature),
        ("webhook-id", "msg_1"),
        ("webhook-timestamp", "1800000000"),
        ("webhook-signature", "v1,c2lnbmVk v2,"),
    ];
    let redactor = Redactor::new(["hunter2"]);
    for_each_seed(2000, |dice| {
        let values = headers.map(|(_, value)| dice.damage_text(value));
        let headers = headers.iter().zip(&values).map(|((name, _), value)| (*name, value.as_str())).collect();
        let body = dice.damage(br#"{"hunter2": ["is hunter2", {"escaped": "hunter\u0032"}]}"#);
        let message = Message { subject: None, headers, body: &body };
        assert_eq!(message.signed_with("hunter2", NOW), None);
        let event: Value = message.to_event(&redactor, 1 << 20).unwrap();
        assert!(!event.to_string().contains("hunter2"), "{event}");
    });
}

#[test]
fn a_damaged_image_is_measured_or_refused() {
    let samples: [&[u8]; 4] = [
        b"GIF89a\x01\0\x01\0\0\0\0\0\0\0",
        b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\0\x01\x08\x02\0\0\0",
        b"\xff\xd8\xff\xe0\0\x04JF\xff\xc0\0\x0b\x08\0\x01\0\x01\x01\x01\x11\0",
        b"RIFF\x16\0\0\0WEBPVP8X\x0a\0\0\0\0\0\0\0\0\0\0\0\0\0",
    ];
    for_each_seed(2000, |dice| {
        let sample = dice.pick(&samples);
        drop(Image::of(&dice.damage(sample)).map(|image| image.tokens()));
    });
}
