//! etcd's own flags, as given after `--`. etcd ignores flags beside a config file, so they are
//! merged into it.

use super::report::{self, Report};
use super::table::{self, Opt};
use super::value::{self, Kind};

#[derive(Default)]
pub struct Arguments {
    pub config_file: Option<String>,
    pub options: Vec<(&'static Opt, String, String)>,
}

/// Takes `--flag=value`, `--flag value`, the same with one dash, and a bare boolean flag.
pub fn parse(words: &[String], report: &mut Report) -> Arguments {
    let mut arguments = Arguments::default();
    let mut words = words.iter().filter(|word| *word != "--").peekable();
    while let Some(word) = words.next() {
        if !word.starts_with('-') {
            report.error(format!("argument {word:?}"), "not a flag; write it as --flag=value");
            continue;
        }
        let spelled = word.trim_start_matches('-');
        let (flag, attached) = spelled.split_once('=').map_or((spelled, None), |(flag, text)| (flag, Some(text)));
        let opt = table::by_flag(flag);
        let text = attached.or_else(|| match opt.map(|opt| opt.kind) {
            Some(Kind::Bool) => Some(words.next_if(|next| value::boolean(next).is_ok()).map_or("true", |next| next)),
            _ => words.next_if(|next| !next.starts_with("--")).map(String::as_str),
        });
        let origin = format!("--{flag}");
        match (opt, text.map(str::trim)) {
            (None, _) if flag != "config-file" => {
                let known = table::OPTIONS.iter().flat_map(Opt::flags).map(|flag| format!("--{flag}"));
                report.error(
                    &origin,
                    format!("etcd has no such flag, so remove it{}", report::suggestion(&origin, known)),
                );
            }
            (_, None) => report.error(&origin, format!("has no value; write {origin}=VALUE")),
            (_, Some("")) => {}
            (None, Some(path)) => arguments.config_file = Some(path.to_owned()),
            (Some(opt), Some(text)) => arguments.options.push((opt, origin, text.to_owned())),
        }
    }
    arguments
}
