//! What retention removes, when, and by which purges.
//!
//! A run is removed in one step, by tombstones. Its messages go later, together with those of other runs.

use std::collections::{BTreeMap, HashMap};

use schemars::JsonSchema;
use serde::Deserialize;

use crate::time::{Span, Time};

/// Up to this many subjects are purged one by one at once. More are a flood, which had better wait for a
/// purge that takes them together.
const FEW: usize = 256;

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    /// How long a run is kept after its end. None is for ever.
    pub runs: Option<Span>,
}

/// The times that follow from how long runs are kept.
#[derive(Clone, Copy)]
pub struct Terms {
    pub runs: Span,
    /// How long a tombstone keeps a run's key taken, and late letters out.
    pub tombstones: Span,
    /// How long a writer has to store its reference to a blob, and a purge waits for company.
    pub grace: Span,
    pub between_rounds: Span,
}

impl Terms {
    pub fn keeping_runs_for(runs: Span) -> Self {
        Self {
            runs,
            tombstones: runs.max(Span::seconds(60)),
            grace: runs.clamp(Span::seconds(30), Span::seconds(3600)),
            between_rounds: Span::from_millis(runs.millis() / 4).clamp(Span::seconds(1), Span::seconds(600)),
        }
    }
}

/// A run's traces go in this order, so that nothing of it is ever without its tombstones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Layer {
    Content,
    /// Keeps engines from a unit.
    ClaimTombstone,
    /// Keeps the key from being used again.
    LaunchTombstone,
}

/// What has become of the run that some messages belong to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Kept,
    Removed,
    /// It has no launch and no tombstone. A letter that came very late can leave such traces.
    Unknown,
}

impl Terms {
    /// Whether messages of this age may go. `lowest` is the lowest layer of which their run has any left.
    pub fn lets_go(&self, fate: Fate, layer: Layer, lowest: Layer, age: Span) -> bool {
        match (fate, layer) {
            (Fate::Kept, _) => false,
            (Fate::Removed, Layer::Content) => true,
            _ => layer == lowest && age >= self.tombstones,
        }
    }

    /// What is older has waited long enough for the messages ahead of it to go.
    pub fn overdue_before(&self, now: Time) -> Time {
        now - (self.tombstones + self.grace + self.between_rounds)
    }
}

/// The messages on one subject.
pub struct Heap<'a> {
    pub first: u64,
    pub last: u64,
    pub may_go: bool,
    pub is_overdue: bool,
    /// The filter for the same subject in every run, and that for just this run. None if it is no run's.
    pub filters: Option<(&'a str, &'a str)>,
}

/// Deletes the messages that match, up to and including a sequence.
#[derive(Debug, PartialEq)]
pub struct Purge<'a> {
    pub filter: Option<&'a str>,
    pub through: u64,
}

/// Few purges that take what may go from the start of a stream, and nothing else. `heaps` must have all of
/// that start. A purge across runs is made only for at least `worthwhile` subjects.
pub fn purges<'a>(heaps: &[Heap<'a>], worthwhile: usize) -> Vec<Purge<'a>> {
    let (mut left, kept): (Vec<_>, Vec<_>) = heaps.iter().partition(|heap| heap.may_go);
    let mut purges = gather(&mut left, &kept, 1, |_| Some(None));
    purges.extend(gather(&mut left, &kept, worthwhile, |heap| Some(Some(heap.filters?.0))));
    if left.len() > FEW {
        left.retain(|heap| heap.is_overdue);
    }
    purges.extend(gather(&mut left, &kept, 1, |heap| Some(Some(heap.filters?.1))));
    purges
}

/// A purge has no lower bound, so it reaches only as far as the first message under its filter that is kept.
fn gather<'a>(
    left: &mut Vec<&Heap<'a>>,
    kept: &[&Heap<'a>],
    fewest: usize,
    filter: impl Fn(&Heap<'a>) -> Option<Option<&'a str>>,
) -> Vec<Purge<'a>> {
    let mut bounds = HashMap::new();
    for (filter, heap) in kept.iter().filter_map(|heap| Some((filter(heap)?, heap))) {
        let bound = bounds.entry(filter).or_insert(u64::MAX);
        *bound = heap.first.min(*bound);
    }
    let reaching = |heap: &Heap<'a>| {
        filter(heap).filter(|filter| bounds.get(filter).is_none_or(|bound| heap.last < *bound))
    };
    let mut groups: BTreeMap<_, (usize, u64)> = BTreeMap::new();
    for (filter, heap) in left.iter().filter_map(|heap| Some((reaching(heap)?, heap))) {
        let (count, through) = groups.entry(filter).or_default();
        (*count, *through) = (*count + 1, heap.last.max(*through));
    }
    groups.retain(|_, (count, _)| *count >= fewest);
    left.retain(|heap| reaching(heap).is_none_or(|filter| !groups.contains_key(&filter)));
    groups.into_iter().map(|(filter, (_, through))| Purge { filter, through }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn heap<'a>(sequence: u64, may_go: bool, across: &'a str, own: &'a str) -> Heap<'a> {
        Heap { first: sequence, last: sequence, may_go, is_overdue: false, filters: Some((across, own)) }
    }

    fn flood(names: &[String]) -> impl Iterator<Item = Heap<'_>> {
        (2..).zip(names).map(|(sequence, name)| heap(sequence, true, "runs", name))
    }

    fn names() -> Vec<String> {
        (0..1000).map(|run| run.to_string()).collect()
    }

    #[test]
    fn a_flood_takes_one_purge_even_behind_a_standing_launch() {
        let names = names();
        assert_eq!(purges(&Vec::from_iter(flood(&names)), 16), [Purge { filter: None, through: 1001 }]);
        let standing = Heap { filters: None, ..heap(1, false, "", "") };
        let heaps: Vec<_> = flood(&names).chain([standing]).collect();
        assert_eq!(purges(&heaps, 16), [Purge { filter: Some("runs"), through: 1001 }]);
    }

    #[test]
    fn a_flood_behind_a_live_run_waits_for_it_until_it_is_overdue() {
        let names = names();
        let mut heaps: Vec<_> = flood(&names).chain([heap(1, false, "runs", "live")]).collect();
        assert_eq!(purges(&heaps, 16), []);
        heaps[0].is_overdue = true;
        assert_eq!(purges(&heaps, 16), [Purge { filter: Some("0"), through: 2 }]);
    }

    #[test]
    fn no_purge_reaches_what_is_kept_and_all_else_goes() {
        let (across, own) = (["a", "a", "b", "a", "b", "b"], ["a1", "a2", "b1", "a1", "b2", "b1"]);
        for (choice, worthwhile) in (0..64).flat_map(|choice| [(choice, 1), (choice, 2)]) {
            let heaps: Vec<_> =
                (0..6).map(|at| heap(at as u64 + 1, choice >> at & 1 == 1, across[at], own[at])).collect();
            let purges = purges(&heaps, worthwhile);
            for (at, heap) in heaps.iter().enumerate() {
                let matches = |filter: &str| filter == across[at] || filter == own[at];
                let is_purged = purges
                    .iter()
                    .any(|purge| purge.filter.is_none_or(matches) && heap.first <= purge.through);
                let is_shielded = (0..at).any(|ahead| own[ahead] == own[at] && !heaps[ahead].may_go);
                assert_eq!(is_purged, heap.may_go && !is_shielded, "{choice:b}, {at}");
            }
        }
    }

    #[test]
    fn a_tombstone_outlasts_all_that_it_covers() {
        use Layer::*;
        let terms = Terms::keeping_runs_for(Span::seconds(1));
        let goes = |fate, layer, lowest, age| terms.lets_go(fate, layer, lowest, Span::seconds(age));
        assert!(goes(Fate::Removed, Content, Content, 1));
        assert!(!goes(Fate::Kept, Content, Content, 9999));
        assert!(!goes(Fate::Unknown, Content, Content, 59));
        assert!(!goes(Fate::Removed, ClaimTombstone, Content, 9999));
        assert!(!goes(Fate::Removed, LaunchTombstone, ClaimTombstone, 9999));
        assert!(!goes(Fate::Removed, LaunchTombstone, LaunchTombstone, 59));
        assert!(goes(Fate::Removed, LaunchTombstone, LaunchTombstone, 60));
    }
}
