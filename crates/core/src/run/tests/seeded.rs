//! A team whose models, people and crashes act in an order that a seed picks.

use tenure_dice::{Dice, for_each_seed};

use super::*;

fn agents(stage: &Stage) -> Vec<String> {
    stage.view().agents.iter().map(|agent| agent.address.to_string()).collect()
}

fn times_asked(stage: &Stage) -> usize {
    agents(stage).iter().map(|agent| stage.lines(agent, "model.asked").len()).sum()
}

fn let_a_model_reply(stage: &mut Stage, dice: &mut Dice) {
    let busy = stage.busy();
    if busy.is_empty() {
        return;
    }
    let (agent, item) = (dice.pick(&busy), dice.pick(&["a", "b", "c"]));
    let controls = ["interrupt_agent", "close_agent", "reopen_agent", "retry_agent"];
    match dice.below(8) {
        0..3 => stage.spawn(&agent, &[item]),
        3 => stage.reply(&agent, "", &[(dice.pick(&controls), about(item))]),
        4 => stage.reply(&agent, "", &[(dice.pick(&["message_agent", "message_peer"]), saying(item, "Hm."))]),
        5 if agent != "main" => stage.answer(&agent, "Done."),
        _ => stage.reply(&agent, "", &[("wait_agents", json!({}))]),
    }
}

#[test]
fn a_pause_holds_whatever_else_happens_and_every_run_ends() {
    for_each_seed(20, |dice| {
        let (mut stage, mut asked_at_pause) = (Stage::with_children(&["a", "b"]), None);
        for _ in 0..30 {
            let (agent, more) = (dice.pick(&agents(&stage)), Order::Message("More.".into()));
            let orders = [more.clone(), more, Order::Interrupt(None), Order::Pause, Order::Reopen];
            match dice.below(12) {
                0 => stage.crash(),
                1 if stage.order("", Order::Pause).is_ok() => asked_at_pause = Some(times_asked(&stage)),
                2 => {
                    _ = stage.order(dice.pick(&["", "", &agent]), dice.pick(&[RESUME, Order::Retry]));
                    asked_at_pause = None;
                }
                3..7 => stage.at_once(|stage| {
                    let_a_model_reply(stage, dice);
                    _ = stage.order(&agent, dice.pick(&orders));
                }),
                _ => let_a_model_reply(&mut stage, dice),
            }
            assert!(
                asked_at_pause.is_none_or(|asked| asked == times_asked(&stage)),
                "a paused run asked a model"
            );
        }

        while !stage.view().status.has_ended() {
            assert!(times_asked(&stage) < 500, "it goes round in circles");
            match (stage.busy().pop(), stage.view().pending.pop()) {
                (Some(agent), _) => stage.answer(&agent, "Done."),
                (None, Some(pending)) => stage.settle(&pending.agent, Settlement::Retry),
                (None, None) => panic!("it hangs in silence: {:#?}", stage.view()),
            }
        }
        assert_eq!((stage.busy(), stage.view().pending), (vec![], vec![]));
    });
}
