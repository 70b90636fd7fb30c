//! Measures single features through the built binary.
//!
//! `cargo bench --workspace --bench measures -- takeover 1 2000` runs one measure at those sizes. With no name,
//! all run at their usual sizes.

mod breadth;
mod crowd;
mod each;
mod gauge;
mod long;
#[path = "../cluster/rig/mod.rs"]
pub mod rig;
mod scale;
mod standing;
#[path = "../support/mod.rs"]
pub mod support;
mod takeover;
mod teams;

const MEASURES: [(&str, fn()); 13] = [
    ("takeover", takeover::main),
    ("teams", teams::main),
    ("long", long::main),
    ("each", each::main),
    ("slot", standing::slot),
    ("history", standing::history),
    ("cold", breadth::cold),
    ("breadth", breadth::main),
    ("waiting", scale::waiting),
    ("parked", scale::parked),
    ("overload", scale::overload),
    ("aged", scale::aged),
    ("soak", scale::soak),
];

fn main() {
    let wants_all = !MEASURES.iter().any(|(name, _)| has_word(name));
    for (name, measure) in MEASURES.into_iter().filter(|(name, _)| wants_all || has_word(name)) {
        println!("\n{name}");
        measure();
    }
}

fn has_word(wanted: &str) -> bool {
    std::env::args().any(|word| word == wanted)
}

fn sizes(usual: &[usize]) -> Vec<usize> {
    let given: Vec<_> =
        std::env::args().filter_map(|word| word.parse().ok()).filter(|size| *size > 0).collect();
    if given.is_empty() { usual.to_vec() } else { given }
}
