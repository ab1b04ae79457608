//! What has happened in a day, from which a failure picks the lines that matter.

use std::collections::HashMap;

use itertools::Itertools;
use jiff::Timestamp;
use tenon::model::Name;

use crate::mins;

const LINES_SHOWN: usize = 30;

#[derive(Default)]
pub struct Trace {
    lines: Vec<Line>,
    last_noted: HashMap<String, Timestamp>,
}

struct Line {
    at: Timestamp,
    text: String,
    /// Whether the line bears on the whole cluster, as a disturbance does.
    is_general: bool,
}

impl Trace {
    /// A line that repeats itself is noted every ten minutes.
    pub fn note(&mut self, at: Timestamp, text: String) {
        if self.last_noted.get(&text).is_none_or(|last| *last + mins(10) < at) {
            self.last_noted.insert(text.clone(), at);
            self.lines.push(Line { at, text, is_general: false });
        }
    }

    pub fn note_general(&mut self, at: Timestamp, text: String) {
        self.lines.push(Line { at, text, is_general: true });
    }

    /// The last lines that name one of the subjects, among the last two hours' general ones.
    pub fn about(&self, subjects: &[Name], now: Timestamp) -> String {
        let shows_all = std::env::var_os("TENON_TEST_WHOLE_TRACE").is_some();
        let matters = |line: &&Line| {
            shows_all
                || subjects.is_empty()
                || subjects.iter().any(|subject| line.text.contains(subject.as_str()))
                || line.is_general && now.duration_since(line.at) < mins(120)
        };
        let lines = self.lines.iter().filter(matters).tail(if shows_all { self.lines.len() } else { LINES_SHOWN });
        lines.map(|line| format!("  {} {}", line.at.strftime("%dT%T%.1f"), line.text)).join("\n")
    }
}
