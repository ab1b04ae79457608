//! What the plan assumed or left out, for standard error.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use itertools::Itertools;

/// How many names a line gives before it counts the rest.
pub const NAMED: usize = 5;

/// By sentence.
#[derive(Default)]
pub struct Notes(BTreeMap<String, Note>);

#[derive(Default)]
struct Note {
    /// Its place in the order in which the sentences came up.
    place: usize,
    subjects: BTreeSet<String>,
    /// Whether the plan may cost too little because of it.
    is_omission: bool,
}

impl Notes {
    pub fn say(&mut self, sentence: &str) {
        self.note(sentence);
    }

    /// Everything that one sentence is said about shares a line.
    pub fn about(&mut self, subject: impl fmt::Display, sentence: &str) {
        self.note(sentence).subjects.insert(subject.to_string());
    }

    /// Notes something that the plan does not price, and that the report names too. `what` says what such things are.
    pub fn leave_out(&mut self, subject: impl fmt::Display, what: &str) {
        let note = self.note(what);
        note.is_omission = true;
        note.subjects.insert(subject.to_string());
    }

    /// Each sort of thing that was left out, with their names.
    pub fn omissions(&self) -> impl Iterator<Item = (&String, &BTreeSet<String>)> {
        self.in_order().filter(|(_, note)| note.is_omission).map(|(what, note)| (what, &note.subjects))
    }

    fn note(&mut self, sentence: &str) -> &mut Note {
        let place = self.0.len();
        self.0.entry(sentence.to_owned()).or_insert(Note { place, ..Note::default() })
    }

    fn in_order(&self) -> impl Iterator<Item = (&String, &Note)> {
        self.0.iter().sorted_by_key(|(_, note)| note.place)
    }
}

impl fmt::Display for Notes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.in_order().try_for_each(|(sentence, Note { subjects, is_omission, .. })| {
            let (opening, colon) =
                (if *is_omission { "left out " } else { "" }, if subjects.is_empty() { "" } else { ": " });
            writeln!(f, "note: {opening}{sentence}{colon}{}", abridged(subjects.iter(), NAMED))
        })
    }
}

/// Reads as `a, b and 7 more`.
pub fn abridged(items: impl ExactSizeIterator<Item = impl fmt::Display>, most: usize) -> String {
    let rest = items.len().saturating_sub(most);
    let named = items.take(most).join(", ");
    if rest == 0 { named } else { format!("{named} and {rest} more") }
}
