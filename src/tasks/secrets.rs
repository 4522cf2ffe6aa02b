//! Reads the files that hold secrets again each second, for as long as the process runs.

use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use tracing::{error, info, warn};

use crate::config::s3::Credentials;
use crate::config::users::Declaration;
use crate::config::{InitSettings, Live};
use crate::context::Context;
use crate::util::blocking::on_disk;
use crate::util::clock;
use crate::util::task::Task;

const INTERVAL: Duration = Duration::from_secs(1);

type Reload = Box<dyn Fn() -> Result<Vec<String>, String> + Send + Sync>;

pub fn follow_secrets(context: &Rc<Context>) -> Task<Infallible> {
    let context = context.clone();
    Task::new("secrets", async move |_| {
        tokio::join!(follow_variables(&context), follow_users_file(&context));
        None
    })
}

fn reloads(init: &InitSettings) -> Vec<Reload> {
    fn of<T: Clone + Send + Sync + 'static>(live: &Live<T>) -> Option<Reload> {
        let live = Some(live.clone()).filter(Live::has_file)?;
        Some(Box::new(move || live.reload()))
    }
    let s3_key = match init.s3.as_ref().map(|s3| &s3.credentials) {
        Ok(Credentials::Keys(key)) => of(key),
        _ => None,
    };
    [init.root_password.as_ref().and_then(of), of(&init.snapshots.keys), s3_key].into_iter().flatten().collect()
}

async fn follow_variables(context: &Context) {
    let (mut reloads, mut last_problems, mut told) = (reloads(&context.settings.init), Vec::new(), Vec::new());
    while !reloads.is_empty() {
        tokio::time::sleep(INTERVAL).await;
        let results: Vec<_>;
        (results, reloads) = on_disk(move || (reloads.iter().map(|reload| reload()).collect(), reloads)).await;
        for variable in results.iter().flatten().flatten() {
            info!("The file in {variable} has changed, and was read again");
        }
        // A file that is being written is empty for a moment.
        let problems: Vec<_> = results.into_iter().filter_map(Result::err).collect();
        told.retain(|problem| problems.contains(problem));
        for problem in problems.iter().filter(|problem| last_problems.contains(*problem)) {
            if !told.contains(problem) {
                warn!("Keeping the value that was read before. {problem}");
                told.push(problem.clone());
            }
        }
        last_problems = problems;
    }
}

/// A new content counts once it has been read twice, since a file that is half written may declare fewer users.
async fn follow_users_file(context: &Context) {
    let Some(path) = &context.settings.init.users_file else { return };
    let (status, mut last) = (&context.status.credentials, None);
    loop {
        let path = path.clone();
        let read = on_disk(move || Declaration::read(&path).map_err(|error| error.to_string())).await;
        if last.replace(read.clone()).as_ref() == Some(&read) {
            let told = status.users_file_problem.replace(read.clone().err());
            match read {
                Ok(declared) if status.users.borrow().as_ref().is_some_and(|(known, _)| *known == declared) => {}
                Ok(declared) => drop(status.users.send_replace(Some((declared, clock::now_ms())))),
                Err(problem) if told.as_ref() != Some(&problem) => error!("No user is changed. {problem}"),
                Err(_) => {}
            }
        }
        tokio::time::sleep(INTERVAL).await;
    }
}
