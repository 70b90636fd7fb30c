//! Properties of the guards and parsers that have no state, on inputs that a seed makes.

mod seeded_guards;
mod seeded_parsers;
