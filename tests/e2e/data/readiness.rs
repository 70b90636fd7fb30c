//! A node is ready only once it has its history.

use tenure_bus::broker::Store;

use crate::cluster::rig::Brokers;
use crate::support::*;

#[test]
fn a_node_is_not_ready_while_its_history_is_being_built() {
    let (brokers, reports) = (Brokers::one(), Store::Reports);
    let world = brokers.world("");
    // With its one place taken, nobody can follow the reports.
    brokers.make_stream(
        &json!({"name": reports.stream(), "subjects": [reports.subject('>')], "max_consumers": 1}),
    );
    let manage =
        |verb, body: &str| brokers.request(&format!("$JS.API.CONSUMER.{verb}.{}.x", reports.stream()), body);
    manage("CREATE", &json!({"stream_name": reports.stream(), "config": {"durable_name": "x"}}).to_string());
    brokers.write(reports.subject("packed"), "a report");

    let node = Node::listening(world.tenure("serve --listen 127.0.0.1:0 --roles history"));

    let answer = eventually("the broker", || {
        Some(node.send("GET", "/readyz", &[], "")).filter(|answer| !answer.body.contains("not answer"))
    });
    assert_eq!((answer.status, &*answer.body), (503, "history is being built from the broker\n"));
    manage("DELETE", "");
    node.wait_until_ready();
}
