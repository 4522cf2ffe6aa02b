//! Runs etcd until it is asked to stop, or etcd ends for a cause that the init cannot mend.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use nix::sys::signal::Signal;

use tracing::{error, info, warn};

use crate::cluster::Asker;
use crate::decide::{Answer, Member, Plan};
use crate::duties::{self, Before, Run};
use crate::node::Node;
use crate::process::{Child, News, Status, Stop, memory};
use crate::start::{self, Ending, Launch, Watch};

/// A join fails when the member list changes under it. One that keeps failing on the same list
/// has another cause, such as a port that is taken.
const JOIN_ATTEMPTS: u32 = 5;
const JOIN_PAUSE: Duration = Duration::from_millis(200);

/// What is left of Docker's 10 s after the default stop timeout.
const REMOVAL_CHECK: Duration = Duration::from_secs(1);

enum Event {
    StopRequested(i32),
    RestartWanted,
    StoppedFor(Plan),
    Ended(Status),
}

/// Returns the status to exit with.
pub async fn supervise(node: Rc<Node>, mut stop: Stop) -> Result<i32> {
    let had_voted = Rc::new(Cell::new(false));
    let (mut claim, mut ending) = (None, None::<Ending>);
    let mut failed_joins: (Option<Vec<Member>>, u32) = (None, 0);
    loop {
        let last_status = ending.as_ref().map_or(1, |ending| ending.exit.status);
        let next = async {
            if failed_joins.1 > 0 {
                tokio::time::sleep(JOIN_PAUSE * failed_joins.1).await;
            }
            start::next_launch(&node, &mut claim, ending.take()).await
        };
        let launch = tokio::select! {
            biased;
            () = stop.requested() => {
                info!("Stopping, as asked");
                return Ok(0);
            }
            launch = next => launch?,
        };
        let Some(launch) = launch else { return Ok(last_status) };
        if launch.joining.is_some() {
            had_voted.set(false);
        }

        let before = Before::launch(&node.volume);
        let (event, last_words) = run_etcd(&node, &launch, &before, &had_voted, &mut stop).await?;
        let status = match event {
            Event::StopRequested(code) => return Ok(code),
            Event::RestartWanted => {
                failed_joins = (None, 0);
                continue;
            }
            Event::StoppedFor(plan) => {
                start::follow(&node, &plan).await;
                failed_joins = (None, 0);
                continue;
            }
            Event::Ended(status) => status,
        };
        warn!("etcd {status}");
        match status {
            Status::Exited(status) if node.volume.has_data()? || start::ran_out_of_room(&last_words) => {
                failed_joins = (None, 0);
                ending = tokio::select! {
                    ending = start::diagnose(&node, status, had_voted.get(), &last_words, &before) => Some(ending),
                    () = stop.requested() => return Ok(0),
                };
            }
            Status::Exited(_) if launch.joining.is_some() => {
                let attempts = if failed_joins.0 == launch.joining { failed_joins.1 + 1 } else { 1 };
                if attempts == JOIN_ATTEMPTS {
                    error!("etcd failed to join {attempts} times in a row. Its own last lines say why");
                    return Ok(status.code());
                }
                failed_joins = (launch.joining, attempts);
            }
            _ => return Ok(status.code()),
        }
    }
}

/// With the event come etcd's last words.
async fn run_etcd(
    node: &Rc<Node>,
    launch: &Launch,
    before: &Before,
    had_voted: &Rc<Cell<bool>>,
    stop: &mut Stop,
) -> Result<(Event, String)> {
    let mut launched = launch.spawn(node).await?;
    memory::shed();
    let etcd = &mut launched.etcd;
    let socket_dir = launched.sockets.as_ref().map(|sockets| sockets.path().to_owned());
    let running = node.vitals.launched(etcd.pid(), launched.relay.news.clone(), &node.dialer, socket_dir);
    let run = Run {
        node: node.clone(),
        etcd: running.clone(),
        founding: launch.founding.clone(),
        is_forming: launch.is_forming,
        before: before.clone(),
        had_voted: had_voted.clone(),
    };
    let watch = Watch { node: node.clone(), etcd: running };
    let mut watch = tokio::task::spawn_local(watch.until_plan());
    // In a task of its own, so that a duty that panics takes nothing else down.
    let mut duties = tokio::task::spawn_local(duties::until_restart(run));
    let event = tokio::select! {
        biased;
        () = stop.requested() => {
            duties.abort();
            watch.abort();
            info!("Stopping etcd, as asked");
            Event::StopRequested(stop_etcd(node, etcd).await)
        }
        status = etcd.wait() => {
            node.vitals.stopping("etcd has ended");
            Event::Ended(status)
        }
        Ok(why) = &mut duties => {
            info!("Restarting etcd: {why}");
            stop_in_haste(node, etcd, &launched.relay.news).await;
            Event::RestartWanted
        }
        Ok(plan) = &mut watch => {
            duties.abort();
            info!("Stopping etcd: {}", plan.reason);
            stop_in_haste(node, etcd, &launched.relay.news).await;
            Event::StoppedFor(plan)
        }
    };
    duties.abort();
    watch.abort();
    if let Some(probes) = launched.probes {
        probes.close().await;
    }
    Ok((event, launched.relay.last_words().await))
}

/// etcd ends a clean stop by dying of the signal. A kill at the deadline loses no acknowledged
/// write either, so neither is a failure.
async fn stop_etcd(node: &Node, etcd: &mut Child) -> i32 {
    node.vitals.stopping("etcd is stopping");
    let deadline = node.settings.own.stop_timeout;
    match etcd.stop(deadline).await {
        Some(Status::Killed(signal)) if signal == Signal::SIGTERM as i32 => 0,
        Some(Status::Exited(1..)) if was_removed(node).await => 0,
        Some(status) => status.code(),
        None => {
            warn!("etcd did not stop within {deadline:?} (ETCD_INIT_STOP_TIMEOUT), and was killed");
            0
        }
    }
}

/// With its data closed, etcd can spend another second on its peers' connections.
async fn stop_in_haste(node: &Node, etcd: &mut Child, news: &News) {
    tokio::select! {
        biased;
        () = news.data_closed() => etcd.signal(Signal::SIGKILL),
        _ = stop_etcd(node, etcd) => {}
    }
    etcd.wait().await;
}

/// A stop often follows a hook that removed the member, whose etcd may then end with any status.
async fn was_removed(node: &Node) -> bool {
    let asker = Asker { identity: node.volume.identity(), ..Asker::default() };
    let peers = tokio::time::timeout(REMOVAL_CHECK, node.dialer.survey(node.known_members(), &asker)).await;
    peers.unwrap_or_default().iter().any(|peer| matches!(&peer.answer, Answer::Running(view) if view.removed_asker))
}
