//! Passes etcd's standard error on, and remembers why it died. An exit status never says.

use std::io::{self, BufRead, BufReader, PipeReader, Read, Write};
use std::process::Command;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::sync::oneshot;

use super::news::{self, Crier, News};

/// A longer line is passed on in pieces.
const MAX_LINE_BYTES: u64 = 64 << 10;
const MAX_WORDS_BYTES: usize = 2048;
/// A wrapper's orphan can hold the pipe open after etcd has ended.
const DRAIN_PATIENCE: Duration = Duration::from_millis(500);
const STACK_BYTES: usize = 128 << 10;

pub struct Relay {
    pub news: News,
    words: Arc<Mutex<String>>,
    ended: oneshot::Receiver<()>,
}

impl Relay {
    /// `command` must be dropped once it is spawned, as it holds the pipe's other end.
    pub fn attach(command: &mut Command) -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        command.stderr(writer);
        let (words, (end, ended)) = (Arc::<Mutex<String>>::default(), oneshot::channel());
        let (noted, (crier, news)) = (words.clone(), news::channel());
        // On a thread, so that a log that blocks holds up etcd alone, as it would with no init.
        std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
            pass_on(reader, &noted, &crier);
            let _nobody_waits = end.send(());
        })?;
        Ok(Self { news, words, ended })
    }

    /// Waits for the last lines to be passed on. Empty if none was fatal.
    pub async fn last_words(self) -> String {
        let _ = tokio::time::timeout(DRAIN_PATIENCE, self.ended).await;
        self.words.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

fn pass_on(reader: PipeReader, words: &Mutex<String>, crier: &Crier) {
    let (mut reader, mut line) = (BufReader::new(reader), Vec::new());
    // Past the init's own lock on standard error, which a blocked write would hold.
    let mut log = std::os::fd::AsFd::as_fd(&io::stderr()).try_clone_to_owned().map(std::fs::File::from);
    while reader.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line).is_ok_and(|length| length > 0) {
        let _etcd_outlives_its_log = log.as_mut().map(|log| log.write_all(&line));
        crier.hear(&line);
        let text = String::from_utf8_lossy(&line[..line.len().min(MAX_WORDS_BYTES)]);
        if is_fatal(&text) {
            let mut words = words.lock().unwrap_or_else(PoisonError::into_inner);
            if words.is_empty() {
                *words = gist(&text);
            }
        }
        line.clear();
    }
}

/// In zap's two formats, etcd 3.4's own, the Go runtime's and etcdutl's. Only the start of a line
/// counts: the rest may quote a user's key.
fn is_fatal(line: &str) -> bool {
    let level = line.split(['\t', ' ']).find(|word| !word.starts_with(|first: char| first.is_ascii_digit()));
    [r#"{"level":"fatal""#, r#"{"level":"panic""#, "panic: ", "fatal error: ", "Error: "]
        .iter()
        .any(|start| line.starts_with(start))
        || matches!(level, Some("fatal" | "panic" | "C"))
}

fn gist(line: &str) -> String {
    let field = |name: &str| Some(line.split_once(&format!(r#""{name}":""#))?.1.split_once(r#"",""#)?.0);
    match (field("msg"), field("error")) {
        (Some(message), Some(error)) => format!("{message}: {error}"),
        (Some(message), None) => message.to_owned(),
        _ => line.trim().to_owned(),
    }
}

/// The same, from the whole output of a helper.
pub fn last_words(output: &str) -> String {
    output.lines().find(|line| is_fatal(line)).or(output.lines().last()).map(gist).unwrap_or_default()
}
