//! Tools over NATS request and reply.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use parking_lot::Mutex;

use super::*;

/// Listens on `shop.>`, until its broker ends. It keeps each request's subject, headers and body as one text.
struct Service(Arc<Mutex<Vec<String>>>);

impl Service {
    /// `answer` gives a reply's header lines and body, or None for silence.
    fn start(broker: &Broker, answer: fn(&str) -> Option<(&'static str, &'static str)>) -> Self {
        let mut connection = TcpStream::connect(("127.0.0.1", broker.port)).unwrap();
        let mut reader = BufReader::new(connection.try_clone().unwrap());
        write!(connection, "CONNECT {{\"headers\":true,\"verbose\":false}}\r\nSUB shop.> 1\r\nPING\r\n")
            .unwrap();
        assert!(reader.by_ref().lines().any(|line| line.unwrap() == "PONG"));
        let heard = Arc::<Mutex<Vec<String>>>::default();
        let service = Self(heard.clone());
        std::thread::spawn(move || {
            while let Some(Ok(line)) = reader.by_ref().lines().next() {
                let ["HMSG", subject, _, inbox, _, bytes] = line.split(' ').collect::<Vec<_>>()[..] else {
                    continue;
                };
                let mut request = format!("{subject}\n");
                reader.by_ref().take(bytes.parse().unwrap()).read_to_string(&mut request).unwrap();
                heard.lock().push(request);
                if let Some((headers, body)) = answer(subject) {
                    let head = format!("NATS/1.0\r\n{headers}\r\n");
                    write!(
                        connection,
                        "HPUB {inbox} {} {}\r\n{head}{body}\r\n",
                        head.len(),
                        head.len() + body.len()
                    )
                    .unwrap();
                }
            }
        });
        service
    }

    fn heard(&self) -> Vec<String> {
        self.0.lock().clone()
    }
}

/// Keys at the start of `more` are the tool's.
fn shop(model: &Model, broker: &Broker, more: &str) -> World {
    let world = world_of(model);
    world.configure(&broker.config());
    world.pack("pack", &["ask"], &format!("[tools.ask]\nnats.subject = 'shop.{{{{ args.to }}}}'\n{more}"));
    world
}

fn ask(to: &str) -> Reply {
    Reply::call("ask", json!({"to": to}))
}

#[test]
fn a_services_reply_or_error_is_the_result() {
    let broker = Broker::with("max_payload: 262144");
    let service = Service::start(&broker, |subject| match subject {
        "shop.stock" => Some(("", SECRET)),
        _ => Some(("Nats-Service-Error: no such order\r\nNats-Service-Error-Code: 404\r\n", "")),
    });
    let vast = json!({"to": "stock", "note": "a".repeat(262_100)});
    let model = Model::playing([ask("stock")
        .and("ask", json!({"to": "order"}))
        .and("ask", json!({"to": "a.b"}))
        .and("ask", vast)]);
    let world = shop(&model, &broker, "");
    world.write(
        "config.toml",
        world.read("config.toml").replace("api =", "context_tokens = 1_000_000\napi ="),
    );

    world.run(LAUNCH).ok();

    let results = [
        "[redacted]",
        "(status 404): no such order",
        "cannot be part of a subject",
        "over the broker's limit",
    ];
    assert_each_has(&model.last_chat().results(), &results);
    assert_each_has(&service.heard(), &["\r\n\r\n{\"to\":\"stock\"}", "Idempotency-Key: "]);
}

#[test]
fn silence_is_handled_by_the_effect_table() {
    let (broker, model) = (Broker::start(), Model::playing([ask("pay")]));
    let service = Service::start(&broker, |subject| (subject == "shop.seen").then_some(("", "paid")));
    let timeout = "timeout = '1s'";

    assert_has(pending(&shop(&model, &broker, timeout), "uncertain"), "no reply within 1s");
    assert_eq!(service.heard().len(), 1);

    let probe = "confirm = { nats.subject = 'shop.seen', happened = 'body == \"paid\"' }";
    shop(&model, &broker, &format!("{timeout}\n{probe}")).run("run pack").ok();
    assert_eq!(model.last_chat().results(), ["paid"]);
    assert_each_has(&service.heard(), &["shop.pay", "shop.pay", "shop.seen"]);
}

#[test]
fn a_call_that_nobody_hears_fails_without_a_person() {
    let (broker, model) = (Broker::start(), Model::playing([ask("pay")]));
    let world = shop(&model, &broker, "");
    world.run(LAUNCH).ok();
    assert_has(&model.last_chat().results()[0], "no service is listening on `shop.pay`");

    world.write("config.toml", model.config("default"));
    world.run("run pack --data private").ok();
    assert_has(&model.last_chat().results()[0], "give `url` under [nats]");
}

#[test]
fn a_project_asks_only_the_subjects_that_it_is_granted() {
    let (broker, model) = (Broker::start(), Model::playing([ask("stock")]));
    let service = Service::start(&broker, |_| Some(("", "plenty")));
    let world = shop(&model, &broker, "");
    world.configure("[projects.shop]\nsubjects = ['shop.*']");

    for (options, result) in [
        ("--project shop", "plenty"),
        ("--project lab", "add it to `subjects` under [projects.lab]"),
        ("--dry-run", "`default` may not ask `shop.stock`"),
    ] {
        world.run(&format!("run pack {options}")).ok();
        assert_each_has(&model.last_chat().results(), &[result]);
    }
    assert_eq!(service.heard().len(), 1);
}

#[test]
fn a_dry_run_refuses_what_a_real_one_would() {
    let (broker, model) = (Broker::start(), Model::playing([ask("stock").and("ask", json!({"to": "a.b"}))]));
    let world = shop(&model, &broker, "");
    world.run("run pack --dry-run").ok();
    assert_each_has(&model.last_chat().results(), &["This is a dry run", "cannot be part of a subject"]);

    world.write("config.toml", model.config("default"));
    world.run("run pack --dry-run --data private").ok();
    assert_has(&model.last_chat().results()[0], "give `url` under [nats]");
}
