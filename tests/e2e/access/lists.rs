//! Pages and filters.

use crate::support::*;

#[test]
fn every_list_comes_in_pages_that_add_up_to_it_and_can_be_filtered() {
    let ask = |n: u32| json!({"question": format!("Number {n}?")});
    let model =
        Model::playing([Reply::call("ask_user", ask(1)).and("ask_user", ask(2)).and("ask_user", ask(3))]);
    let world = World::with(&model);
    let node = world.serve("");
    for name in ["a", "a-b", "b"] {
        world.pack(name, &["user"], "");
        world.run(&format!("run {name}")).exits(3);
        node.post("/standing", json!({"name": name, "pack": name})).json();
    }
    node.post("/standing/b/pause", json!({})).json();

    for (route, count) in
        [("/packs?", 3_usize), ("/runs?status=waiting&", 3), ("/standing?", 3), ("/pending?", 9)]
    {
        let (whole, pages) = (node.pages(route), node.pages(&format!("{route}limit=2")));
        assert_eq!((whole.len(), whole[0].len(), pages.len()), (1, count, count.div_ceil(2)), "{route}");
        assert_eq!(pages.concat(), whole[0]);
        node.get(&format!("{route}limit=1001")).problem(422);
        node.get(&format!("{route}colour=red")).problem(400);
    }
    for (route, count) in [
        ("/packs?name=a", 1),
        ("/runs?pack=a&limit=1", 1),
        ("/runs?pack=a&status=failed", 0),
        ("/runs?owner=nobody", 0),
        ("/standing?enabled=true", 2),
        ("/standing?pack=b", 1),
        ("/pending?kind=question", 9),
        ("/pending?kind=approval", 0),
    ] {
        assert_eq!(list(&node.get(route).json()).len(), count, "{route}");
    }
    let run = node.post("/runs", json!({"pack": "a"})).json();
    assert_eq!(world.json("runs --pack a --owner admin")[0]["id"], run["id"]);
    assert_eq!(node.pages("/runs?pack=a&limit=1").concat().len(), 2);
}

#[test]
fn settling_a_page_of_pending_items_hides_none_of_the_next() {
    let ask = json!({"question": "Well?"});
    let model = Model::playing([Reply::call("ask_user", ask.clone()).and("ask_user", ask)]);
    let world = World::with(&model);
    world.pack("ask", &["user"], "");
    let node = world.serve("");
    let run = world.json_exiting(3, "run ask");
    let first = node.get("/pending?limit=1");

    world.run(&format!("answer {} Fine.", first.json()[0]["id"])).ok();

    let next = first.headers["link"].to_str().unwrap().split(['<', '>']).nth(1).unwrap();
    assert_eq!(node.get(&format!("/pending{next}")).json(), json!([run["pending"][1]]));
}
