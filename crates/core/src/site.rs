//! The machine file: a site's rates, in TOML. What it leaves out is assumed.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use toml::{Table, Value};

use crate::caches::Caches;
use crate::comm::Comm;
use crate::error::{Error, Result, Shown};
use crate::machine::{ExchangeMethod, Machine, Nodes, Rates};
use crate::settings::{count, duration, read_text, size};

pub const VERSION: &str = "1";
const VARIABLE: &str = "VASTFFT_MACHINE";
const KEYS: &str = "version, levels, memory, link, link_nodes, latency, file_total, file_per_node, file_per_rank, \
    file_latency and exchange";
/// A smaller number lacks its unit.
const SLOWEST_RATE: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Site {
    rates: Rates,
    exchange: ExchangeMethod,
    caches: Caches,
    is_from_file: bool,
}

impl Site {
    pub const ASSUMED: Self =
        Self { rates: Rates::ASSUMED, exchange: ExchangeMethod::Pairwise, caches: Caches::COMMON, is_from_file: false };

    /// The file that is named, or else the one that the environment names.
    pub fn path(named: Option<&Path>) -> Option<PathBuf> {
        named.map(Path::to_owned).or_else(|| std::env::var_os(VARIABLE).filter(|path| !path.is_empty()).map(Into::into))
    }

    /// Collective: only rank 0's file, environment and caches count.
    pub fn agreed(comm: &Comm, named: Option<&Path>) -> Result<Self> {
        comm.on_first(|| Self::read(named))
    }

    /// Local.
    pub fn read(named: Option<&Path>) -> Result<Self> {
        let Some(path) = Self::path(named) else { return Ok(Self { caches: Caches::here(), ..Self::ASSUMED }) };
        let what = if named.is_some() { "the machine file".to_owned() } else { format!("{VARIABLE}'s machine file") };
        Self::parse(&read_text(&path, &what)?).map_err(|error| error.about(format_args!("{what} {}", path.display())))
    }

    fn parse(text: &str) -> Result<Self> {
        let mut table: Table = text.parse().map_err(|error: toml::de::Error| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            Error::invalid(format!("line {}: {}", before.matches('\n').count() + 1, error.message()))
                .with_help("write a key on each line, and quote a value that has a unit: link = \"12.5GB/s\"")
        })?;
        // First, because a later version may have other keys.
        if let Some(version) = table.remove("version").filter(|version| as_text(version) != VERSION) {
            return Err(Error::invalid(format!("it has version {}", Shown(version)))
                .with_help("this vastfft reads version 1: write the file anew with `vastfft tune`"));
        }
        let mut site = Self { caches: Caches::here(), is_from_file: true, ..Self::ASSUMED };
        for (key, value) in table {
            site.set(&key.to_lowercase().replace('-', "_"), &as_text(&value)).map_err(|expected| {
                Error::invalid(format!("cannot use {} = {}", Shown(key), Shown(value))).with_help(expected)
            })?;
        }
        Ok(site)
    }

    fn set(&mut self, key: &str, text: &str) -> Result<(), String> {
        let rates = &mut self.rates;
        match key {
            "levels" => rates.levels = rate(text)?,
            "memory" => rates.memory = rate(text)?,
            "link" => rates.link = rate(text)?,
            "link_nodes" => rates.link_nodes = count(text)?,
            "latency" => rates.latency = delay(text)?,
            "file_total" => rates.file_total = rate(text)?,
            "file_per_node" => rates.file_per_node = rate(text)?,
            "file_per_rank" => rates.file_per_rank = rate(text)?,
            "file_latency" => rates.file_run_seconds = delay(text)?,
            "exchange" => self.exchange = text.parse().or(Err("expected \"pairwise\" or \"alltoallv\""))?,
            _ => return Err(format!("the keys are {KEYS}")),
        }
        Ok(())
    }

    /// With no `nodes`, the ranks fill those of a common size.
    pub fn machine(&self, ranks: usize, threads: usize, nodes: Option<Nodes>) -> Machine {
        let common = Machine::new(ranks, threads);
        Machine {
            nodes: nodes.unwrap_or(common.nodes),
            rates: self.rates,
            exchange: self.exchange,
            core_cache: self.caches.own,
            shared_cache: self.caches.shared,
            ..common
        }
    }

    /// Where the rates come from, as a report says it.
    pub fn origin(&self) -> &'static str {
        if self.is_from_file { "file" } else { "assumed" }
    }

    /// The rates behind a forecast for `machine`, in words.
    pub fn describe(&self, machine: &Machine) -> String {
        let whose = if self.is_from_file { "the machine file's" } else { "assumed" };
        format!("{whose} rates: {}", machine.assumptions())
    }
}

fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), |text| text.trim().to_owned())
}

/// In bytes per second. Networks are sold by the bit, so only a capital B is taken for bytes.
fn rate(text: &str) -> Result<f64, &'static str> {
    let amount = text.strip_suffix("/s").unwrap_or(text);
    match size(amount) {
        Ok(bytes) if bytes >= SLOWEST_RATE && !amount.ends_with('b') => Ok(bytes as f64),
        _ => Err("expected bytes per second, such as 12.5e9 or \"12.5GB/s\", which is 100 Gbit/s"),
    }
}

/// In seconds.
fn delay(text: &str) -> Result<f64, &'static str> {
    let seconds = duration(text).map(|delay| delay.as_secs_f64()).ok();
    seconds.filter(|&seconds| seconds < 1.0).ok_or("expected a time under a second, such as 2e-6 or \"2us\"")
}
