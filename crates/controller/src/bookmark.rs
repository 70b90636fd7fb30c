//! Which of a run's lines a listener has had, in few enough bytes to go with each of them.
//!
//! Journals grow side by side, so no one position says that. A bookmark has the number of lines, and the XOR of a
//! long hash of each. Those lines are the log's first so many, but for some near the cut that were stored out of
//! their order. Which ones is a system of linear equations, one for each bit of the hash.

use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use tenure_core::story::LogLine;

const WORDS: usize = 16;
/// The bits that are left over make a wrong solution as unlikely as a guessed 64-bit number.
const MOST_SUSPECTS: usize = (WORDS - 1) * 128;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Bookmark {
    lines: usize,
    sum: Bits,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Bits([u128; WORDS]);

/// The XOR of some suspects' hashes, and which suspects those are.
#[derive(Clone, Copy)]
struct Blend {
    sum: Bits,
    suspects: Bits,
}

impl Bookmark {
    pub fn pass(&mut self, line: &LogLine) {
        self.lines += 1;
        self.sum.add(&hash(line));
    }

    /// Parts all of a run's lines into those that were had, and the rest. If that cannot be told, none was had.
    pub fn part(&self, lines: Vec<LogLine>) -> (Vec<LogLine>, Vec<LogLine>) {
        let mut were_had = self.solve(&lines).unwrap_or_default().into_iter();
        lines.into_iter().partition(|_| were_had.next().unwrap_or(false))
    }

    fn solve(&self, lines: &[LogLine]) -> Option<Vec<bool>> {
        let mut unexplained = Blend { sum: self.sum, suspects: Bits::default() };
        lines.get(..self.lines)?.iter().for_each(|line| unexplained.sum.add(&hash(line)));
        let mut suspects = Vec::from_iter(0..lines.len());
        suspects.sort_by_key(|place| place.abs_diff(self.lines));
        suspects.truncate(MOST_SUSPECTS);

        // Gaussian elimination, one suspect at a time, so that the usual case costs next to nothing.
        let mut basis: Vec<(usize, Blend)> = Vec::new();
        for (number, place) in suspects.iter().enumerate() {
            if unexplained.sum == Bits::default() {
                break;
            }
            let mut blend = Blend { sum: hash(&lines[*place]), suspects: Bits::only(number) };
            basis.iter().for_each(|(bit, earlier)| blend.clear(*bit, earlier));
            let bit = blend.sum.first()?;
            unexplained.clear(bit, &blend);
            basis.push((bit, blend));
        }
        let mut were_had = Vec::from_iter((0..lines.len()).map(|place| place < self.lines));
        for (number, place) in suspects.into_iter().enumerate() {
            were_had[place] ^= unexplained.suspects.has(number);
        }
        (unexplained.sum == Bits::default()).then_some(were_had)
    }
}

impl Blend {
    /// `other` has that bit.
    fn clear(&mut self, bit: usize, other: &Self) {
        if self.sum.has(bit) {
            self.sum.add(&other.sum);
            self.suspects.add(&other.suspects);
        }
    }
}

impl Bits {
    fn only(bit: usize) -> Self {
        Self(std::array::from_fn(|word| u128::from(word == bit / 128) << (bit % 128)))
    }

    fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (words, []) = bytes.as_chunks() else { return None };
        Some(Self(<[[u8; 16]; WORDS]>::try_from(words).ok()?.map(u128::from_le_bytes)))
    }

    fn add(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0).for_each(|(word, other)| *word ^= other);
    }

    fn has(&self, bit: usize) -> bool {
        self.0[bit / 128] >> (bit % 128) & 1 == 1
    }

    fn first(&self) -> Option<usize> {
        (0..WORDS * 128).find(|bit| self.has(*bit))
    }
}

fn hash(LogLine { address, number, .. }: &LogLine) -> Bits {
    let mut bytes = [0; WORDS * 16];
    blake3::Hasher::new().update(format!("{address} {number}").as_bytes()).finalize_xof().fill(&mut bytes);
    Bits::from_bytes(&bytes).expect("it has the length")
}

impl fmt::Display for Bookmark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}.{}",
            self.lines,
            URL_SAFE_NO_PAD.encode(self.sum.0.map(u128::to_le_bytes).as_flattened())
        )
    }
}

impl FromStr for Bookmark {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (lines, sum) = text.split_once('.').ok_or(())?;
        let sum = Bits::from_bytes(&URL_SAFE_NO_PAD.decode(sum).map_err(drop)?).ok_or(())?;
        Ok(Self { lines: lines.parse().map_err(drop)?, sum })
    }
}

#[cfg(test)]
mod tests {
    use tenure_core::ids::RunId;
    use tenure_core::story::Telling;
    use tenure_core::time::Time;

    use super::*;

    /// The agents take turns.
    fn story(agents: u64, lines: u64) -> Vec<LogLine> {
        let line = |n: u64| LogLine {
            at: Time::default(),
            address: format!("{}/a{}", RunId::from_u128(1), n % agents).parse().unwrap(),
            number: n / agents + 1,
            telling: Telling::new("", n.to_string(), ().into()),
        };
        (0..lines).map(line).collect()
    }

    /// The places of the lines that are sent to a listener who has had some.
    fn resume(lines: &[LogLine], was_had: impl Fn(usize) -> bool) -> Vec<usize> {
        let mut bookmark = Bookmark::default();
        (0..lines.len()).filter(|place| was_had(*place)).for_each(|place| bookmark.pass(&lines[place]));
        assert!(bookmark.to_string().len() < 400);
        let (_, rest) = bookmark.to_string().parse::<Bookmark>().unwrap().part(lines.into());
        rest.iter().map(|line| line.telling.text.parse().unwrap()).collect()
    }

    #[test]
    fn a_bookmark_gives_just_the_lines_that_came_after_it() {
        let lines = story(40, 120);
        for had in 0..=lines.len() {
            assert_eq!(resume(&lines, |place| place < had), Vec::from_iter(had..lines.len()));
        }
    }

    #[test]
    fn lines_that_were_stored_late_come_once_and_alone() {
        // One engine of three was 600 lines behind the others.
        let was_had = |place| place < if place % 3 == 0 { 3_400 } else { 4_000 };
        let missed = Vec::from_iter((0..5_000).filter(|place| !was_had(*place)));
        assert_eq!(resume(&story(300, 5_000), was_had), missed);
    }

    #[test]
    fn a_line_that_is_too_late_to_be_found_is_not_missed() {
        assert_eq!(resume(&story(300, 2_500), |place| place != 7).len(), 2_500);
    }

    #[test]
    fn seeded_listeners_miss_no_line_even_with_a_damaged_bookmark() {
        let lines = story(5, 40);
        tenure_dice::for_each_seed(100, |dice| {
            let (mut bookmark, had) =
                (Bookmark::default(), lines.iter().filter(|_| dice.chance(0.7)).collect::<Vec<_>>());
            had.iter().for_each(|line| bookmark.pass(line));
            assert_eq!(bookmark.part(lines.clone()).0.len(), had.len());
            if let Ok(damaged) = dice.damage_text(&bookmark.to_string()).parse::<Bookmark>() {
                let (left_out, _) = damaged.part(lines.clone());
                assert!(
                    left_out.iter().all(|line| had.iter().any(|had| had.telling.text == line.telling.text))
                );
            }
        });
    }
}
