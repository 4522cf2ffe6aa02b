//! Which faults come, and when. The seed alone decides, so a run can be replayed.

use std::time::Duration;

use fastrand::Rng;

#[derive(Clone, Debug)]
pub enum Fault {
    Kill(usize),
    Stop(usize),
    PowerCut,
    Pause(usize),
    /// These members lose touch with all the others.
    Partition(Vec<usize>),
    /// The first cannot open a connection to the second, which can to the first.
    OneWay(usize, usize),
    FullDisk(usize),
    /// Its file system is frozen.
    HungDisk(usize),
    /// The S3 server takes connections, and answers none.
    HungStore,
    /// Nobody reads the pipe that it logs to.
    FullLog(usize),
    /// Its etcd gets this percentage of a core.
    Throttle(usize, u32),
    Wipe(usize),
    Damage(usize, Harm),
    /// By hand, while it runs.
    Remove(usize),
    Prestop(usize),
    Scale(usize),
    /// A power cut, in which these members, a majority, lose their disks.
    Disaster(Vec<usize>),
    /// Every member is killed at once, and loses its disk.
    TotalLoss,
}

#[derive(Clone, Copy, Debug)]
pub enum Harm {
    WalRecord,
    WalGone,
    DbHead,
    DbGone,
}

impl Fault {
    pub fn kind(&self) -> String {
        format!("{self:?}").chars().take_while(char::is_ascii_alphabetic).collect()
    }

    fn is_slowness(&self) -> bool {
        matches!(self, Self::HungDisk(_) | Self::HungStore | Self::FullLog(_) | Self::Throttle(..))
    }
}

/// Faults that overlap, each with the time until the next. All are then lifted.
#[derive(Debug)]
pub struct Wave {
    pub faults: Vec<(Fault, Duration)>,
    /// Until the next wave, which so meets the repair of this one.
    pub respite: Duration,
}

pub struct Schedule {
    random: Rng,
    size: usize,
    /// No member below this is ever stopped.
    first_target: usize,
    /// A tmpfs cannot be frozen.
    has_real_disks: bool,
}

impl Schedule {
    pub fn new(seed: u64, spares_first: bool, has_real_disks: bool) -> Self {
        Self { random: Rng::with_seed(seed), size: 3, first_target: spares_first.into(), has_real_disks }
    }

    /// It starts from a whole cluster. Short of a disaster, it leaves a majority of the disks.
    pub fn next_round(&mut self) -> Vec<Wave> {
        let (size_before, mut targets) = (self.size, self.shuffled(self.first_target));
        let opening = match self.random.u8(..12) {
            0 | 1 => Some(Fault::Scale(8 - self.size)),
            2 => targets.pop().map(Fault::Remove),
            3 => targets.pop().map(Fault::Prestop),
            4 if self.first_target == 0 => Some(Fault::Disaster(targets.split_off(self.size / 2))),
            _ => None,
        };
        if let Some(Fault::Scale(size)) = opening {
            self.size = size;
            targets.retain(|target| *target < size);
        }
        let disks_to_spare = match opening {
            Some(Fault::Disaster(_)) => 0,
            Some(Fault::Remove(_) | Fault::Prestop(_)) => self.size / 2 - 1,
            _ => self.size.min(size_before) / 2,
        };

        let mut faults = Vec::from_iter(opening);
        for _ in 0..self.random.usize(..=disks_to_spare) {
            let harm = self.random.choice([Harm::WalRecord, Harm::WalGone, Harm::DbHead, Harm::DbGone]).unwrap();
            let wipes = self.random.bool();
            faults.extend(targets.pop().map(|at| if wipes { Fault::Wipe(at) } else { Fault::Damage(at, harm) }));
        }
        let mut waves = vec![self.wave(faults)];
        while waves.len() < 3 && self.random.bool() {
            waves.push(self.wave(Vec::new()));
        }
        waves
    }

    /// Every disk is lost, most often while one member has another fault. The store stays well, and so does a majority,
    /// since no write can be shipped without them.
    pub fn total_loss(&mut self) -> Vec<Wave> {
        let members = self.shuffled(0);
        let other = match self.random.u8(..10) {
            0 | 1 => Some(Fault::Kill(members[0])),
            2 => Some(Fault::Pause(members[0])),
            3 | 4 => Some(Fault::Partition(vec![members[0]])),
            5 => Some(Fault::OneWay(members[0], members[1])),
            6 => Some(Fault::FullDisk(members[0])),
            7 => Some(Fault::Throttle(members[0], self.random.u32(2..=20))),
            _ => None,
        };
        let mut faults = Vec::from_iter(other.map(|fault| (fault, Duration::from_millis(self.random.u64(..4000)))));
        faults.push((Fault::TotalLoss, Duration::ZERO));
        vec![Wave { faults, respite: Duration::ZERO }]
    }

    /// Adds faults that cost no disk.
    fn wave(&mut self, mut faults: Vec<Fault>) -> Wave {
        for _ in 0..self.random.usize(usize::from(faults.is_empty())..=2) {
            let (mut members, target) = (self.shuffled(0), self.random.usize(self.first_target..self.size));
            faults.push(match self.random.u8(..13) {
                0 if self.first_target == 0 => Fault::PowerCut,
                0..=2 => Fault::Kill(target),
                3 => Fault::Stop(target),
                4 => Fault::Pause(members[0]),
                5 | 6 => Fault::Partition(members.split_off(self.random.usize(1..self.size))),
                7 => Fault::OneWay(members[0], members[1]),
                8 => Fault::FullDisk(members[0]),
                9 if self.has_real_disks => Fault::HungDisk(members[0]),
                9 | 10 => Fault::HungStore,
                11 => Fault::FullLog(members[0]),
                _ => Fault::Throttle(members[0], self.random.u32(2..=20)),
            });
        }
        let faults = faults.into_iter().map(|fault| (fault.clone(), self.duration_of(&fault))).collect();
        Wave { faults, respite: Duration::from_millis(self.random.u64(..1500)) }
    }

    /// Most fall on both sides of an election's one to two seconds. Some hangs outlast the init's deadlines.
    fn duration_of(&mut self, fault: &Fault) -> Duration {
        let is_long = fault.is_slowness() && self.random.u8(..3) == 0;
        Duration::from_millis(if is_long { self.random.u64(16_000..36_000) } else { self.random.u64(..3000) })
    }

    fn shuffled(&mut self, first: usize) -> Vec<usize> {
        let mut members: Vec<_> = (first..self.size).collect();
        self.random.shuffle(&mut members);
        members
    }
}
