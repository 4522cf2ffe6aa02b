//! Brings faults about, lifts them, and waits for the cluster to mend itself.

use std::collections::BTreeMap;
use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal::{SIGCONT, SIGSTOP};
use nix::sys::signal::kill;

use super::disks::{Disaster, TotalLoss};
use super::hosts;
use super::log_pipe::LogPipe;
use super::schedule::{Fault, Harm, Wave};
use crate::support::*;

pub struct Chaos {
    throttles: BTreeMap<usize, Throttle>,
    frozen_disks: BTreeMap<usize, Frozen>,
    store: S3,
    log_pipes: Vec<LogPipe>,
    pub cluster: Cluster,
    pub size: usize,
    /// The most that any init has had resident, in MiB.
    peak: f64,
    /// The faults so far, by kind.
    tally: BTreeMap<String, usize>,
    slowest_repair: Duration,
    /// Set by a disaster, until its round is checked.
    pub disaster: Option<Disaster>,
    /// The same for the loss of every disk.
    pub total_loss: Option<TotalLoss>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Backups {
    SnapshotsInS3,
    LogInS3,
    LogInDirectory,
}

impl Chaos {
    pub fn start(security: Security, backups: Backups, keys: usize) -> Self {
        let mut cluster = Cluster::on_subnet(hosts::SUBNET.to_owned(), 3, main_etcd(), security);
        hosts::build(&mut cluster);
        // With recovery on, one that starts without need shows as a second history.
        cluster.with_http().set("ETCD_DISASTER_RECOVERY", "yes");
        // So that joiners, and members that lag, get raft snapshots.
        cluster.set("ETCD_SNAPSHOT_COUNT", "300").set("ETCD_SNAPSHOT_CATCHUP_ENTRIES", "100");
        let mut store = S3::new(&cluster, false);
        hosts::add_to_switch(&store.server);
        if backups != Backups::LogInDirectory {
            store.start().serve(&mut cluster, "chaos");
        }
        if backups == Backups::SnapshotsInS3 {
            cluster.set("ETCD_INIT_SNAPSHOT_INTERVAL", "10s");
        } else {
            // So short that merges, new bases and prunes meet the faults too.
            crate::backups::ship(&mut cluster, main_etcd(), security).set("ETCD_INIT_BACKUP_WINDOW", "40s");
        }
        let log_pipes = cluster.members.iter_mut().map(LogPipe::attach).collect();
        cluster.start(0..3);
        let mut chaos = Self {
            throttles: BTreeMap::new(),
            frozen_disks: BTreeMap::new(),
            store,
            log_pipes,
            cluster,
            size: 3,
            peak: 0.0,
            tally: BTreeMap::new(),
            slowest_repair: Duration::ZERO,
            disaster: None,
            total_loss: None,
        };
        chaos.converges();
        chaos.cluster.fill_with_small_keys(0, keys, 100);
        chaos
    }

    #[track_caller]
    pub fn goes_through(&mut self, round: &[Wave]) {
        for wave in round {
            println!("{wave:?}");
            self.suffer(wave);
            wave.faults.iter().for_each(|(fault, _)| *self.tally.entry(fault.kind()).or_insert(0) += 1);
        }
        let healed = Instant::now();
        self.converges();
        self.slowest_repair = self.slowest_repair.max(healed.elapsed());
        println!("converged in {:.1?}", healed.elapsed());
    }

    /// Its sleeps are how long faults last. They wait for nothing.
    fn suffer(&mut self, wave: &Wave) {
        for (fault, lasting) in &wave.faults {
            self.inflict(fault);
            sleep(*lasting);
        }
        self.lift_slowness();
        signal_all_of(&mut self.store.server, SIGCONT);
        for member in &mut self.cluster.members[..self.size] {
            hosts::reconnect(member);
            hosts::free_disk(member);
            if member.is_started() {
                signal_all_of(member, SIGCONT);
            } else {
                member.start();
            }
        }
        sleep(wave.respite);
    }

    fn lift_slowness(&mut self) {
        self.throttles.clear();
        self.frozen_disks.clear();
        self.log_pipes.iter().for_each(LogPipe::drain);
    }

    fn inflict(&mut self, fault: &Fault) {
        match *fault {
            Fault::Kill(at) => self.stop(at, SIGKILL),
            Fault::Stop(at) => self.stop(at, SIGTERM),
            Fault::PowerCut => (0..self.size).for_each(|at| self.stop(at, SIGKILL)),
            Fault::Pause(at) => {
                self.throttles.remove(&at);
                signal_all_of(&mut self.cluster[at], SIGSTOP);
            }
            Fault::Partition(ref side) => {
                for (from, to) in (0..self.size).flat_map(|from| (0..self.size).map(move |to| (from, to))) {
                    if side.contains(&from) != side.contains(&to) {
                        hosts::drop_packets(&self.cluster[from], &self.cluster[to]);
                    }
                }
            }
            Fault::OneWay(from, to) => hosts::drop_calls(&self.cluster[from], &self.cluster[to]),
            Fault::FullDisk(at) => {
                self.frozen_disks.remove(&at);
                hosts::fill_disk(&self.cluster[at]);
            }
            Fault::HungDisk(at) => {
                self.start_if_stopped(at);
                self.frozen_disks.entry(at).or_insert_with(|| self.cluster[at].disk.as_ref().unwrap().freeze());
            }
            Fault::HungStore => {
                // So that a rejoin or a recovery meets it too.
                signal_all_of(&mut self.store.server, SIGSTOP);
                (0..self.size).for_each(|at| self.start_if_stopped(at));
            }
            Fault::FullLog(at) => {
                self.start_if_stopped(at);
                // A stop waits for this line.
                signal_all_of(&mut self.cluster[at], SIGCONT);
                self.cluster[at].logs(&["Validating settings"]);
                self.log_pipes[at].fill();
            }
            Fault::Throttle(at, percent) => {
                self.start_if_stopped(at);
                self.throttles.insert(at, Throttle::new(&self.cluster[at], percent));
            }
            Fault::Wipe(at) => {
                self.stop(at, SIGKILL);
                hosts::wipe_disk(&self.cluster[at]);
            }
            Fault::Damage(at, harm) => {
                self.stop(at, SIGKILL);
                damage(&self.cluster[at], harm);
            }
            Fault::Remove(at) => {
                self.cluster.remove_by_hand((at + 1) % self.size, self.cluster.entries(at)[at].id);
                self.stop(at, SIGKILL);
            }
            Fault::Prestop(at) => {
                self.cluster[at].run(&["prestop"]).succeeds();
                self.stop(at, SIGTERM);
            }
            Fault::Scale(size) => {
                self.cluster.list(0..size)[0].run(&["preupgrade"]).succeeds();
                (size..self.size).for_each(|at| self.stop(at, SIGTERM));
                self.cluster.start(self.size.min(size)..size);
                self.size = size;
            }
            Fault::Disaster(ref lost) => {
                self.inflict(&Fault::PowerCut);
                lost.iter().for_each(|at| hosts::wipe_disk(&self.cluster[*at]));
                let survivors = (0..self.size).filter(|at| !lost.contains(at)).map(|at| &self.cluster[at]);
                self.disaster = Some(Disaster::survived_by(survivors));
            }
            Fault::TotalLoss => self.lose_every_disk(),
        }
    }

    fn lose_every_disk(&mut self) {
        (0..self.size).for_each(|at| self.note_peak(at));
        self.throttles.clear();
        let members = &mut self.cluster.members[..self.size];
        let inits: Vec<_> = members.iter().filter(|member| member.is_started()).map(Member::pid).collect();
        let at = Instant::now();
        inits.into_iter().for_each(|init| kill(init, SIGKILL).unwrap());
        members.iter_mut().filter(|member| member.is_started()).for_each(|member| _ = member.exit_code());
        self.total_loss = Some(TotalLoss::of(members, at));
        for member in members {
            hosts::free_disk(member);
            hosts::wipe_disk(member);
        }
    }

    /// A member that starts has the most to do with its disk, its CPU and its log.
    fn start_if_stopped(&mut self, at: usize) {
        if !self.cluster[at].is_started() {
            self.log_pipes[at].drain();
            self.cluster[at].start().logs(&["Validating settings"]);
        }
    }

    /// An earlier fault of the wave may have stopped, paused or slowed it. A full log stays so.
    fn stop(&mut self, at: usize, signal: Signal) {
        self.note_peak(at);
        self.throttles.remove(&at);
        self.frozen_disks.remove(&at);
        let member = &mut self.cluster[at];
        if member.is_started() {
            if signal == SIGTERM {
                signal_all_of(member, SIGCONT);
                // Until it is the init, PID 1 drops the signal.
                member.logs(&["Validating settings"]);
            }
            member.stop(signal);
        }
    }

    fn note_peak(&mut self, at: usize) {
        let member = &self.cluster[at];
        let peak = member.is_started().then(|| memory_mib(member.pid(), "VmHWM:")).flatten();
        self.peak = self.peak.max(peak.unwrap_or(0.0));
    }

    pub fn fault_count(&self) -> usize {
        self.tally.values().sum()
    }

    pub fn print_measures(&self) {
        let snapshots = self.count_in_logs("Saved the scheduled snapshot") + self.count_in_logs("Saved the base");
        println!("measured: {} faults, {:?}", self.fault_count(), self.tally);
        println!(
            "measured: {snapshots} saved snapshots, and {} raft snapshots",
            self.count_in_logs("applied snapshot")
        );
        println!("measured: the slowest convergence took {:.1?}", self.slowest_repair);
        println!("measured: no init had more than {:.1} MiB resident", self.peak);
    }

    fn count_in_logs(&self, words: &str) -> usize {
        self.cluster.members.iter().map(|member| member.whole_log().matches(words).count()).sum()
    }

    /// With no step of ours, and no init's exit.
    #[track_caller]
    fn converges(&mut self) {
        self.cluster.settles(0..self.size);
        for member in &self.cluster.members[..self.size] {
            eventually("it is ready", || {
                Some(member.fetch("/readyz")).filter(|(code, _)| *code != 200).map_or(Ok(()), |(_, why)| Err(why))
            });
            // Before that, the init takes more damage for a failing disk.
            let journal = || fs::read_to_string(member.data_dir().join("etcd-init/journal.json")).unwrap_or_default();
            until("its rejoin is over", || !journal().contains(r#""rejoining":true"#));
        }
        (0..self.size).for_each(|at| self.note_peak(at));
    }
}

impl Drop for Chaos {
    fn drop(&mut self) {
        self.lift_slowness();
        if std::thread::panicking() {
            self.cluster.members.iter().for_each(hosts::keep_disk);
        }
    }
}

/// The init and its children, as when a machine is paused.
fn signal_all_of(member: &mut Member, signal: Signal) {
    if member.is_started() {
        member.assert_running();
        member.signal(signal);
        children_of(member.pid()).into_iter().for_each(|child| _ = kill(child, signal));
    }
}

fn damage(member: &Member, harm: Harm) {
    match harm {
        // The last record could pass for one that a power cut tore.
        Harm::WalRecord => patch(&member.wal(), |wal| places(wal, "written/").next().unwrap(), b"garbage"),
        Harm::WalGone => fs::remove_dir_all(member.data_dir().join("member/wal")).unwrap(),
        Harm::DbHead => patch(&member.db(), |_| 0, &[0xa5; 8192]),
        Harm::DbGone => fs::remove_file(member.db()).unwrap(),
    }
}
