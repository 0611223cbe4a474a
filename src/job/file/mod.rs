//! Job files: TOML that states a [`Job`]. Every error has its line.
//!
//! A value is written as TOML would have it (`[64, 64]`), or as its flag would, between quotes (`"64x64"`).

#[cfg(test)]
mod tests;

use std::any::TypeId;
use std::path::{Path, PathBuf};

use clap::{Arg, Command, FromArgMatches, ValueHint};
use serde::{Deserialize, Serialize};
use toml::de::{DeTable, DeValue};

use super::description::{Job, Step};
use super::keys::{KeyValue, Keys, as_key, choice, refusal};
use crate::error::{Error, Result, Shown};
use crate::formula::Formula;
use crate::length::Distances;
use crate::settings::read_text;
use crate::store::ArrayName;

const VERSION: &str = "1";
const CHECKED: &str = "every key and value has been checked";

/// A job file as it was when it was read. In this form a job is queued, and travels between ranks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobFile {
    /// Its folder is where relative paths start.
    pub path: PathBuf,
    pub text: String,
    /// The file that `{path}` and `{stem}` stand for, if this is one of a job for each.
    pub matched: Option<PathBuf>,
}

/// A key with its value.
struct Setting<'a> {
    /// Where the key begins in the text.
    offset: usize,
    key: String,
    value: &'a DeValue<'a>,
    /// The value as it stands in the text.
    written: &'a str,
}

impl JobFile {
    pub fn read(path: &Path) -> Result<Self> {
        if path.to_str().is_none() {
            return Err(Error::invalid(format!("cannot read the job file {}: its path is not UTF-8", path.display())));
        }
        Ok(Self { path: path.to_owned(), text: read_text(path, "the job file")?, matched: None })
    }

    fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    /// What its key `each` names, if it has that and is TOML.
    pub fn pattern(&self) -> Result<Option<PathBuf>> {
        let Ok(document) = DeTable::parse(&self.text) else { return Ok(None) };
        let Some(each) = take(&mut self.settings(document.get_ref()), "each") else { return Ok(None) };
        let pattern = each.value.as_str().filter(|pattern| !pattern.is_empty());
        let refused = || self.at(each.offset, refusal("each", each.written, "expected a pattern between quotes"));
        Ok(Some(self.folder().join(pattern.ok_or_else(refused)?)))
    }

    /// A name with the match in place of `{path}` and `{stem}`.
    fn filled_in(&self, name: &str) -> String {
        let Some(matched) = &self.matched else { return name.to_owned() };
        let stem = matched.file_stem().unwrap_or_default().to_string_lossy();
        // A path that begins with the match does not start at the job file's folder.
        let whole = if self.folder() == Path::new("") { None } else { std::path::absolute(matched).ok() };
        let mut pieces = name.split("{path}").map(|piece| piece.replace("{stem}", &stem));
        let first = pieces.next().unwrap_or_default();
        pieces.fold(first, |filled, piece| {
            let begins_path = filled.is_empty() || filled.ends_with(':');
            let path = if begins_path { whole.as_ref().unwrap_or(matched) } else { matched };
            format!("{filled}{}{piece}", path.display())
        })
    }

    pub fn job(&self) -> Result<Job> {
        let document = DeTable::parse(&self.text).map_err(|error| self.syntax_error(&error))?;
        let mut settings = self.settings(document.get_ref());
        // First, because a later version may have other keys.
        if let Some(version) = take(&mut settings, "version")
            && version.text() != VERSION
        {
            let advice = "expected 1, the only version of job files that this vastfft reads";
            return Err(self.at(version.offset, refusal("version", version.written, advice)));
        }
        if let (Some(each), None) = (take(&mut settings, "each"), &self.matched) {
            let error = Error::invalid("`each` makes many jobs of one, which only `vastfft run` does");
            return Err(self.at(each.offset, error.with_help("submit a job file for each match")));
        }
        let steps = take(&mut settings, "step");
        let command = Job::with_options(Command::new("job").no_binary_name(true), &[]);
        let keys = self.keys(&command, &settings, |keys, key| match key {
            "op" => "`op` is a step's: put a line [[step]] above it".to_owned(),
            _ => keys.nearest(key, &["step", "version", "each"], "keys of a job"),
        })?;
        if let Some(key) = keys.missing() {
            return Err(Error::invalid(format!("{}: the job has no `{key}`", self.path.display()))
                .with_help(format!("put a line {key} = \"file.h5\" above the first [[step]]")));
        }
        let steps = steps.map_or(Ok(Vec::new()), |steps| self.steps(&steps, &Keys::of(&command)))?;
        let job = Job::from_arg_matches(&command.clone().try_get_matches_from(keys.flags).expect(CHECKED));
        Ok(Job { steps, file: Some(self.path.clone()), ..job.expect(CHECKED) })
    }

    fn steps(&self, list: &Setting<'_>, of_job: &Keys<'_>) -> Result<Vec<Step>> {
        let not_tables = || {
            let error = Error::invalid("`step` is not a list of tables");
            self.at(list.offset, error.with_help("begin each with a line [[step]], in double brackets"))
        };
        let operations = Command::new("step").no_binary_name(true).subcommands(Step::operations());
        let names: Vec<_> = operations.get_subcommands().map(Command::get_name).collect();
        let mut parser = operations.clone();
        let mut steps = Vec::new();
        for table in list.value.as_array().ok_or_else(not_tables)?.iter() {
            let lacks = |key: &str| {
                let error = Error::invalid(format!("this step has no `{key}`"));
                self.at(table.span().start, error.with_help(format!("add a line {key} = ...")))
            };
            let mut settings = self.settings(table.get_ref().as_table().ok_or_else(not_tables)?);
            let Some(op) = take(&mut settings, "op") else {
                let is_near = |key: &str| key.starts_with("op") || strsim::damerau_levenshtein(key, "op") <= 1;
                let misspelt = settings.iter().find(|setting| is_near(&setting.key));
                return Err(misspelt.map_or_else(|| lacks("op"), |op| self.unknown(op, "did you mean `op`?".into())));
            };
            let name = choice("op", &op.text(), &names).map_err(|error| self.at(op.offset, error))?;
            let keys =
                self.keys(operations.find_subcommand(name).expect(CHECKED), &settings, |keys, key| match key {
                    "kernel" if keys.option("with").is_some() => "did you mean `with`?".to_owned(),
                    _ if of_job.option(key).is_some() || key == "version" => {
                        format!("`{key}` is the whole job's: move it above the first [[step]]")
                    }
                    _ => keys.nearest(key, &["op"], "keys of this step"),
                })?;
            if let Some(key) = keys.missing() {
                return Err(lacks(&key));
            }
            let words = [name.to_owned()].into_iter().chain(keys.flags);
            let step = Step::matched(&parser.try_get_matches_from_mut(words).expect(CHECKED));
            if let Some(Step::Multiply(options)) = &step {
                options.factor().map_err(|error| self.at(table.span().start, error))?;
            }
            steps.extend(step);
        }
        Ok(steps)
    }

    /// A table's settings, in the order of the text.
    fn settings<'a>(&'a self, table: &'a DeTable<'a>) -> Vec<Setting<'a>> {
        let mut settings = Vec::new();
        for (key, value) in table {
            let written = self.text.get(value.span()).and_then(|text| text.lines().next()).unwrap_or_default();
            settings.push(Setting {
                offset: key.span().start,
                key: as_key(key.get_ref()),
                value: value.get_ref(),
                written,
            });
        }
        settings.sort_by_key(|setting| setting.offset);
        settings
    }

    /// Reads settings as the options of `command`. `advice` says what to do about a key that it does not have.
    fn keys<'c>(
        &self,
        command: &'c Command,
        settings: &[Setting<'_>],
        advice: impl Fn(&Keys<'_>, &str) -> String,
    ) -> Result<Keys<'c>> {
        let mut keys = Keys::of(command);
        for setting in settings {
            let option = keys.option(&setting.key).ok_or_else(|| self.unknown(setting, advice(&keys, &setting.key)))?;
            let value = setting.value_of(option, self);
            value
                .and_then(|value| keys.set(&setting.key, value, setting.written))
                .map_err(|error| self.at(setting.offset, error))?;
        }
        Ok(keys)
    }

    /// The number, from 0, of the line that holds a byte.
    fn line_at(&self, offset: usize) -> usize {
        self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
    }

    fn at(&self, offset: usize, error: Error) -> Error {
        error.about(format_args!("{}, line {}", self.path.display(), self.line_at(offset) + 1))
    }

    fn unknown(&self, setting: &Setting<'_>, advice: String) -> Error {
        self.at(setting.offset, Error::invalid(format!("unknown key `{}`", Shown(&setting.key))).with_help(advice))
    }

    fn syntax_error(&self, error: &toml::de::Error) -> Error {
        let offset = error.span().map_or(0, |span| span.start);
        let line = self.text.lines().nth(self.line_at(offset)).unwrap_or_default().trim_ascii();
        let help = if line.contains(['“', '”', '‘', '’']) {
            "use straight quotes: \"like this\""
        } else if line.contains(['\u{a0}', '\u{200b}', '\u{202f}', '\u{3000}', '\u{feff}']) {
            "the line holds a no-break or invisible space, as web pages have: type it again"
        } else if line.contains('\\') {
            "write paths with /, or between single quotes"
        } else {
            "a job file is TOML: each line is key = value, with text between quotes, as in memory = \"4GiB\", and true \
             or false in small letters; a key is given once, and each step begins with a line [[step]]"
        };
        self.at(offset, Error::invalid(format!("{}, in `{}`", error.message().trim_end(), Shown(line))).with_help(help))
    }
}

/// Takes out a key that is no option.
fn take<'a>(settings: &mut Vec<Setting<'a>>, key: &str) -> Option<Setting<'a>> {
    settings.iter().position(|setting| setting.key == key).map(|place| settings.remove(place))
}

impl Setting<'_> {
    fn value_of(&self, option: &Arg, file: &JobFile) -> Result<KeyValue> {
        if option.get_value_parser().type_id() == TypeId::of::<Formula>() {
            let in_folder = |path: &Path| file.folder().join(file.filled_in(&path.to_string_lossy()));
            let text = scalar(self.value).unwrap_or_else(|| self.written.to_owned());
            return Ok(KeyValue::Text(text.parse::<Formula>()?.with_files(in_folder)));
        }
        if option.get_value_parser().type_id() == TypeId::of::<Distances>() && self.value.as_array().is_some() {
            return Ok(KeyValue::Text(self.text() + ","));
        }
        if !matches!(option.get_value_hint(), ValueHint::FilePath | ValueHint::DirPath) {
            return Ok(self.value.as_bool().map_or_else(|| KeyValue::Text(self.text()), KeyValue::Switch));
        }
        let (name, refusal) =
            (self.value.as_str().unwrap_or_default(), |advice| refusal(&self.key, self.written, advice));
        let may_have_lines = name.get(..8).is_some_and(|start| start.eq_ignore_ascii_case("formula:"));
        if name.is_empty() {
            Err(refusal("expected a name between quotes"))
        } else if name.contains(char::REPLACEMENT_CHARACTER) {
            Err(Error::invalid(format!("`{}` is not UTF-8", self.key)).with_help("save the job file as UTF-8"))
        } else if name.contains(char::is_control) && !may_have_lines {
            // Between double quotes, TOML turns the \t of "data\test.h5" into a tab.
            Err(refusal("expected a name with no control character; write paths with /"))
        } else if option.get_value_parser().type_id() == TypeId::of::<PathBuf>() {
            Ok(KeyValue::Text(file.folder().join(file.filled_in(name)).display().to_string()))
        } else {
            Ok(KeyValue::Text(file.filled_in(name).parse::<ArrayName>()?.relative_to(file.folder()).to_string()))
        }
    }

    /// The value as a flag would have it. One that no flag could have is left as it is written, to be refused.
    fn text(&self) -> String {
        let text = match self.value.as_array() {
            Some(items) => {
                items.iter().map(|item| scalar(item.get_ref())).collect::<Option<Vec<_>>>().map(|items| items.join(","))
            }
            None => scalar(self.value),
        };
        text.unwrap_or_else(|| self.written.to_owned())
    }
}

fn scalar(value: &DeValue<'_>) -> Option<String> {
    match value {
        DeValue::String(text) => Some(text.trim().to_owned()),
        DeValue::Integer(number) => Some(i64::from_str_radix(number.as_str(), number.radix()).ok()?.to_string()),
        DeValue::Float(number) => Some(number.as_str().to_owned()),
        // A list of ranges, as [[0, 1], [2, 3]].
        DeValue::Array(ends) if ends.len() == 2 => {
            Some(format!("{}:{}", scalar(ends[0].get_ref())?, scalar(ends[1].get_ref())?))
        }
        _ => None,
    }
}
