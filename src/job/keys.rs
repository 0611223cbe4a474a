//! Options by name, as a job file and Python give them, turned into the flags of a command.
//!
//! A key is a flag with `_` for `-`, in any letter case. A switch is true or false, and false picks the flag's `no-`
//! form where there is one.

use std::any::TypeId;
use std::error::Error as _;

use clap::{Arg, Command};

use crate::error::{Error, Result, Shown};

/// The value of a key.
pub enum KeyValue {
    /// True or false.
    Switch(bool),
    /// Anything else, as its flag takes it.
    Text(String),
}

/// The flags that a command's keys have come to so far.
pub struct Keys<'c> {
    command: &'c Command,
    given: Vec<String>,
    pub flags: Vec<String>,
}

/// The one spelling of a key, or of a flag as a key.
pub fn as_key(name: &str) -> String {
    name.to_lowercase().replace('-', "_")
}

pub fn is_switch(option: &Arg) -> bool {
    option.get_value_parser().type_id() == TypeId::of::<bool>()
}

impl<'c> Keys<'c> {
    pub fn of(command: &'c Command) -> Self {
        Self { command, given: Vec::new(), flags: Vec::new() }
    }

    fn options(&self) -> impl Iterator<Item = (String, &'c Arg)> + use<'c> {
        self.command.get_arguments().filter_map(|option| Some((as_key(option.get_long()?), option)))
    }

    fn flag(&self, key: &str) -> Option<&'c Arg> {
        self.options().find_map(|(name, option)| (name == key).then_some(option))
    }

    pub fn option(&self, key: &str) -> Option<&'c Arg> {
        self.flag(key).or_else(|| self.flag(&format!("no_{key}")))
    }

    /// The first key that is required, and not given.
    pub fn missing(&self) -> Option<String> {
        self.options().find(|(key, option)| option.is_required_set() && !self.given.contains(key)).map(|(key, _)| key)
    }

    /// Advice for a key that is unknown. The caller has `others` that are no flags, and calls them all `plural`.
    pub fn nearest(&self, key: &str, others: &[&str], plural: &str) -> String {
        let options: Vec<_> = self.options().map(|(key, _)| key).collect();
        let positives = options.iter().filter_map(|key| key.strip_prefix("no_")).filter(|key| self.flag(key).is_none());
        let all: Vec<_> = others.iter().copied().chain(options.iter().map(String::as_str)).chain(positives).collect();
        suggestion(key, &all, plural)
    }

    /// Takes a key that names an [`option`](Self::option). `written` is the value as the user wrote it.
    pub fn set(&mut self, key: &str, value: KeyValue, written: &str) -> Result<()> {
        let option = self.option(key).expect("the key is known");
        if self.given.iter().any(|given| given == key) {
            return Err(Error::invalid(format!("`{key}` is given twice")).with_help("give a key once"));
        }
        self.given.push(key.to_owned());
        let text = match value {
            KeyValue::Switch(is_on) if is_switch(option) => return self.switch(key, is_on),
            _ if is_switch(option) => return Err(refusal(key, written, "expected true or false, without quotes")),
            KeyValue::Switch(is_on) => is_on.to_string(),
            KeyValue::Text(text) => text,
        };
        let choices = option.get_possible_values();
        if choices.is_empty() {
            // Alone, so that the error is surely this key's.
            let alone = Arg::new("value").long("value").value_parser(option.get_value_parser().clone());
            if let Err(error) = Command::new("key").arg(alone).try_get_matches_from(["key", &format!("--value={text}")])
            {
                return Err(refusal(key, written, &error.source().map_or("give a value".into(), ToString::to_string)));
            }
        } else {
            choice(key, &text, &choices.iter().map(|choice| choice.get_name()).collect::<Vec<_>>())?;
        }
        let text = if choices.is_empty() { text } else { text.to_lowercase() };
        self.flags.push(format!("--{}={text}", key.replace('_', "-")));
        Ok(())
    }

    fn switch(&mut self, key: &str, is_on: bool) -> Result<()> {
        let wanted = if is_on { key.to_owned() } else { format!("no_{key}") };
        let Some(name) = self.flag(&wanted).and_then(Arg::get_long) else { return Ok(()) };
        let opposite = name.strip_prefix("no-").map_or(format!("no-{name}"), str::to_owned);
        if self.flags.contains(&format!("--{opposite}")) {
            let contradiction = format!("`{key}` contradicts `{}`", as_key(&opposite));
            return Err(Error::invalid(contradiction).with_help("keep one of them"));
        }
        if !self.flags.contains(&format!("--{name}")) {
            self.flags.push(format!("--{name}"));
        }
        Ok(())
    }
}

pub fn refusal(key: &str, written: &str, advice: &str) -> Error {
    Error::invalid(format!("`{key}` cannot be {}", Shown(written))).with_help(advice)
}

/// The one of the `valid` words that is meant, in any letter case.
pub fn choice<'w>(key: &str, word: &str, valid: &[&'w str]) -> Result<&'w str> {
    valid.iter().copied().find(|valid| valid.eq_ignore_ascii_case(word)).ok_or_else(|| {
        Error::invalid(format!("unknown {key} `{}`", Shown(word))).with_help(suggestion(word, valid, "choices"))
    })
}

/// Names the nearest of the valid words, and all of them.
fn suggestion(word: &str, valid: &[&str], plural: &str) -> String {
    let word = Shown(word.to_lowercase()).to_string();
    let likeness =
        |other: &str| strsim::normalized_damerau_levenshtein(&word, other) + strsim::jaro_winkler(&word, other);
    let nearest = valid.iter().rev().max_by(|a, b| likeness(a).total_cmp(&likeness(b))).unwrap_or(&"");
    format!("did you mean `{nearest}`? The {plural} are {}", valid.join(", "))
}
