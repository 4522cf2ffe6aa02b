//! One slip under one entrypoint, from the working set-up until the settings are right again.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use super::catalogue::{Kind, Moment, Slip};
use super::site::{Bystander, Site};
use crate::support::*;

/// How long a person waits for members that do not come up. A leader's init has asked its roster by then.
const PATIENCE: Duration = Duration::from_secs(7);
const ALL: [usize; 3] = [0, 1, 2];

#[derive(Clone, Copy, PartialEq)]
pub enum Entrypoint {
    PlainEtcd,
    Init,
}

#[derive(Debug)]
pub struct Ending {
    /// The most members that serve in one cluster, with no help from a person.
    pub serving: usize,
    /// The most clusters that served at one time.
    pub clusters: usize,
    /// Acknowledged, and served by no member at the end.
    pub lost_writes: Vec<String>,
}

struct Trial {
    site: Site,
    slip: Slip,
    entrypoint: Entrypoint,
    acknowledged: Vec<String>,
    clusters: usize,
}

/// `judge` runs while the members are still there, so that a failure shows their logs.
pub fn run(slip: Slip, entrypoint: Entrypoint, bystander: &Bystander, judge: impl FnOnce(&Ending)) -> Ending {
    let mut trial = Trial { site: Site::new(slip, bystander), slip, entrypoint, acknowledged: Vec::new(), clusters: 0 };
    if slip.moment != Moment::FirstBoot {
        trial.set_up();
    }
    let slipped = trial.make_slip();
    trial.write_everywhere("slipped");
    trial.put_right(&slipped);
    let ending = trial.end();
    judge(&ending);
    ending
}

impl Trial {
    fn set_up(&mut self) {
        self.start(&ALL);
        self.becomes_whole();
        if self.slip.kind.is_about_volumes() {
            self.halt(&ALL);
            ALL.iter().for_each(|index| copy_tree(&self.site.cluster[*index].data_dir(), &self.site.image(*index)));
            self.start(&ALL);
            self.becomes_whole();
        }
        // Old images on every volume at once leave no disk with this write, whatever runs on them.
        let is_doomed =
            self.slip.kind == Kind::VolumeOld && self.slip.member.is_none() && self.slip.moment != Moment::Roll;
        self.site.cluster.put(0, "written/before", "");
        if !is_doomed {
            self.acknowledged.push("written/before".to_owned());
        }
    }

    fn becomes_whole(&mut self) {
        self.site.cluster.settles(ALL);
        until("all are ready", || ALL.iter().all(|index| self.is_ready(*index)));
    }

    /// Returns the members that got the slip.
    fn make_slip(&mut self) -> Vec<usize> {
        let slipped = self.slip.members();
        if self.slip.moment == Moment::Roll {
            for (place, index) in slipped.iter().enumerate() {
                self.restart(&[*index], |site, slip| site.make(slip, &[*index]));
                if !self.with_patience(|trial| trial.is_ready(*index)) {
                    return slipped[..=place].to_vec();
                }
            }
        } else {
            let restarted = if self.slip.moment == Moment::AfterWipe { &slipped[..] } else { &ALL };
            self.restart(restarted, |site, slip| {
                if slip.moment == Moment::AfterWipe {
                    site.cluster[slip.member.unwrap_or(2)].wipe();
                }
                site.make(slip, &slipped);
            });
        }
        // A clone does its harm beside members that are ready, so it gets the whole time.
        self.with_patience(|trial| {
            trial.slip.kind != Kind::VolumeCloned && ALL.iter().all(|index| trial.is_ready(*index))
        });
        if self.slip.kind == Kind::VolumeSwapped { Site::swapped_members(self.slip) } else { slipped }
    }

    /// A slip that was rolled out is rolled back. Whatever has exited is started again, as its supervisor would do.
    fn put_right(&mut self, slipped: &[usize]) {
        if self.slip.moment == Moment::Roll {
            for index in slipped.iter().rev() {
                self.restart(&[*index], |site, slip| site.put_right(slip, &[*index]));
                if self.entrypoint == Entrypoint::Init && self.slip.kind == Kind::MovedPort {
                    // Members that are all moved back before any has said so have moved as a whole.
                    until("it is ready", || self.is_ready(*index));
                }
                self.with_patience(|trial| trial.is_ready(*index));
            }
        } else {
            self.restart(slipped, |site, slip| site.put_right(slip, slipped));
        }
        let exited: Vec<_> = ALL.into_iter().filter(|index| self.site.cluster[*index].has_exited()).collect();
        self.restart(&exited, |_, _| {});
    }

    fn end(&mut self) -> Ending {
        let mut serving = 0;
        if self.entrypoint == Entrypoint::PlainEtcd {
            self.with_patience(|trial| {
                serving = trial.look().len();
                serving == 3
            });
        } else {
            // The init is held to more than plain etcd: all serve, or the log says what a person must do.
            let says = |trial: &Self, code| trial.site.cluster.members.iter().any(|member| member.log().contains(code));
            until(&format!("{}: all serve, or a member says why not", self.slip), || {
                serving = self.look().len();
                serving == 3 || (says(self, "list-spans-clusters") && self.all_serve()) || self.awaits_reset()
            });
            if serving == 0 {
                self.site.cluster[0].run(&["reset", "--yes"]).succeeds();
                self.becomes_whole();
            }
        }
        Ending { serving, clusters: self.clusters, lost_writes: self.lost_writes() }
    }

    fn all_serve(&self) -> bool {
        self.on_each(|access, url| access.members(url)).iter().all(Result::is_ok)
    }

    fn awaits_reset(&self) -> bool {
        !self.slip.recovery_is_on && self.site.cluster[0].log().contains("moved-cluster-awaits-reset")
    }

    fn lost_writes(&self) -> Vec<String> {
        let read = || self.on_each(|access, url| access.read(url, "written/"));
        let stored = match self.entrypoint {
            Entrypoint::PlainEtcd => read().into_iter().flatten().collect(),
            Entrypoint::Init => eventually("a read from each", || read().into_iter().collect::<Result<Vec<_>, _>>()),
        };
        self.acknowledged.iter().filter(|key| !stored.iter().any(|keys| keys.contains_key(*key))).cloned().collect()
    }

    fn write_everywhere(&mut self, label: &str) {
        self.look();
        let put = |access: &Access, url: &str| {
            let key = format!("written/{label}/{url}");
            access.put(url, &key, "").map(|_| key)
        };
        self.acknowledged.extend(self.on_each(put).into_iter().flatten());
    }

    /// Counts the clusters that serve, and returns the members that serve in the largest.
    fn look(&mut self) -> Vec<usize> {
        let ids = self.on_each(|access, url| Some(access.members(url).ok()?[0].cluster_id));
        let distinct: BTreeSet<_> = ids.iter().flatten().collect();
        self.clusters = self.clusters.max(distinct.len());
        let members_of = |id: &u64| ALL.into_iter().filter(|index| ids[*index] == Some(*id)).collect::<Vec<_>>();
        distinct.into_iter().map(members_of).max_by_key(Vec::len).unwrap_or_default()
    }

    /// Side by side, since a member with no quorum takes the whole time limit.
    fn on_each<T: Send>(&self, call: impl Fn(&Access, &str) -> T + Sync) -> [T; 3] {
        let cluster = &self.site.cluster;
        std::thread::scope(|scope| {
            let call = &call;
            let calls = ALL.map(|index| scope.spawn(move || call(&cluster.access, cluster[index].client_url())));
            calls.map(|thread| thread.join().unwrap())
        })
    }

    fn is_ready(&self, index: usize) -> bool {
        let member = &self.site.cluster[index];
        let answer = match self.entrypoint {
            Entrypoint::PlainEtcd => http(member.client_url(), "GET /health", ""),
            Entrypoint::Init => http(&format!("{}:{HTTP_PORT}", member.address), "GET /readyz", ""),
        };
        answer.is_ok_and(|(status, _)| status == 200)
    }

    /// Whether it came to hold in time.
    fn with_patience(&mut self, mut holds: impl FnMut(&mut Self) -> bool) -> bool {
        let started = Instant::now();
        eventually("patience ends", || match holds(self) {
            false if started.elapsed() < PATIENCE => Err("it does not hold"),
            held => Ok(held),
        })
    }

    fn restart(&mut self, indexes: &[usize], change: impl FnOnce(&mut Site, Slip)) {
        self.halt(indexes);
        change(&mut self.site, self.slip);
        self.start(indexes);
    }

    fn halt(&mut self, indexes: &[usize]) {
        indexes.iter().for_each(|index| self.site.cluster[*index].halt());
    }

    /// Also starts the clones that have just been made of them.
    fn start(&mut self, indexes: &[usize]) {
        let start = if self.entrypoint == Entrypoint::Init { Member::start } else { Member::start_bare };
        for &index in indexes {
            start(&mut self.site.cluster[index]);
        }
        if self.slip.kind != Kind::VolumeCloned {
            return;
        }
        for &index in indexes {
            let is_new = self.site.clones[index].has_data() && self.site.clones[index].whole_log().is_empty();
            if is_new {
                // A copy that starts while its original is down cannot be told from a move.
                let original = self.site.cluster[index].env["ETCD_LISTEN_PEER_URLS"].clone();
                let answers = || begins_to_answer(&original).is_ok();
                match self.entrypoint {
                    Entrypoint::Init => until("the original answers", answers),
                    // Plain etcd exits on a wiped volume.
                    Entrypoint::PlainEtcd => _ = self.with_patience(|_| answers()),
                }
                start(&mut self.site.clones[index]);
            }
        }
    }
}

/// Reads one byte, and not to the end: etcd's peer port often holds a connection for 5 s after it has answered.
fn begins_to_answer(peer_url: &str) -> std::io::Result<()> {
    let mut stream = TcpStream::connect(peer_url.trim_start_matches("http://"))?;
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.write_all(b"GET /version HTTP/1.0\r\n\r\n")?;
    stream.read_exact(&mut [0])
}
