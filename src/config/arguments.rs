//! etcd's own flags, as given after `--`. etcd ignores flags beside a config file, so they are
//! merged into it.

use super::report::{self, Report, Subject};
use super::table::{self, Opt};
use super::value::{self, Kind};

#[derive(Default)]
pub struct Arguments {
    pub config_file: Option<String>,
    pub options: Vec<Flag>,
}

pub struct Flag {
    pub opt: &'static Opt,
    /// The flag as the user spelled it.
    pub origin: String,
    pub text: String,
}

/// Takes `--flag=value`, `--flag value`, the same with one dash, and a bare boolean flag.
pub fn parse(words: &[String], report: &mut Report) -> Arguments {
    let mut arguments = Arguments::default();
    let mut words = words.iter().filter(|word| *word != "--").peekable();
    while let Some(word) = words.next() {
        if !word.starts_with('-') {
            report.error(Subject::new(format!("argument {word:?}")), "not a flag; write it as --flag=value");
            continue;
        }
        let spelled = word.trim_start_matches('-');
        let (flag, attached) = spelled.split_once('=').map_or((spelled, None), |(flag, text)| (flag, Some(text)));
        let opt = table::by_flag(flag);
        let text = match attached {
            Some(text) => Some(text),
            None if opt.is_some_and(|opt| opt.kind == Kind::Bool) => {
                Some(words.next_if(|next| value::boolean(next).is_ok()).map_or("true", |next| next))
            }
            None => words.next_if(|next| !next.starts_with("--")).map(String::as_str),
        };
        let origin = format!("--{flag}");
        match (opt, text.map(str::trim)) {
            (None, _) if flag != "config-file" => {
                let known = table::OPTIONS.iter().flat_map(Opt::flags).map(|flag| format!("--{flag}"));
                report.error(
                    Subject::new(&origin),
                    format!("etcd has no such flag, so remove it{}", report::suggestion(&origin, known)),
                );
            }
            (_, None) => report.error(Subject::new(&origin), format!("has no value; write {origin}=VALUE")),
            (_, Some("")) => {}
            (None, Some(path)) => arguments.config_file = Some(path.to_owned()),
            (Some(opt), Some(text)) => arguments.options.push(Flag { opt, origin, text: text.to_owned() }),
        }
    }
    arguments
}
