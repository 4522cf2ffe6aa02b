//! Each slip is a state to search from, with the settings that a person may correct at any later moment.

use super::world::{Address, Cluster, Data, Deployment, Entry, Name, Process, Settings, State, World};

const SIZE: u8 = 3;
const OURS: Address = 10;
const ELSEWHERE: Address = 20;
const STRANGERS: Address = 30;
/// Nothing listens from here on.
const NOWHERE: Address = 90;

#[derive(Clone, Copy, Debug)]
pub enum Slip {
    /// A copy of one volume runs beside its original, and lists the original's peers.
    OneCopied,
    /// A copy of one volume runs in a deployment of its own, whose other members are empty.
    OneCopiedBesideEmpty,
    AllCopied,
    /// The original starts again only once the copies wait.
    AllCopiedWhileDown,
    OneMoved,
    /// One of the three lacks the last write.
    AllMoved,
    /// Every member is to be restarted with a peer URL that leads nowhere.
    MistypedUrls,
    WipedWithMistypedUrl,
    /// A person added a learner, and gave it and its member the same wrong URL.
    AddedAtMistypedUrl,
    /// One list of a new deployment has a host of a running cluster. The tokens are the same.
    StrayHost,
    /// That cluster has one member, and another token.
    StrayLoneHost,
    /// A list of the running cluster has a host of the new deployment.
    StrayHostOfLeader,
    /// A wiped member comes back under the name of one that runs.
    DuplicateName,
    /// A lost member's name comes back empty, at a new address.
    Successor,
}

/// What a member of a deployment is meant to have. `first_name` is that of the member at `base`.
fn settings(base: Address, first_name: Name, size: u8, place: u8) -> Settings {
    let list = (0..size).map(|place| (first_name + place, base + place)).collect();
    Settings { name: first_name + place, listens_at: base + place, advertises: base + place, list, token: 0 }
}

impl World {
    /// Returns the place of its first process.
    fn deploy(&mut self, deployment: Deployment, base: Address, first_name: Name, size: u8) -> usize {
        let process =
            |place| Process { deployment, settings: settings(base, first_name, size, place), ..Process::default() };
        self.processes.extend((0..size).map(process));
        self.processes.len() - usize::from(size)
    }

    /// Makes a running cluster of the processes from `first` on.
    fn form(&mut self, first: usize) {
        let cluster = self.clusters.len();
        let Process { deployment, settings, .. } = &self.processes[first];
        let token = Some(settings.token);
        self.clusters.push(Cluster { deployment: *deployment, token, has_last_write: true, ..Cluster::default() });
        for at in first..self.processes.len() {
            let id = self.new_id(cluster);
            let process = &mut self.processes[at];
            self.clusters[cluster].entries.push(Entry { id, address: process.settings.advertises, ..Entry::default() });
            process.data = Some(Data { cluster, id, ..Data::default() });
            process.state = State::Running;
        }
        self.replicate();
    }

    fn form_ours(&mut self) {
        let first = self.deploy(Deployment::Ours, OURS, 0, SIZE);
        self.form(first);
    }

    fn copy_volumes(&mut self, count: usize) {
        let first = self.deploy(Deployment::Copies, ELSEWHERE, 0, SIZE);
        for place in 0..count {
            self.processes[first + place].data = self.processes[place].data.clone();
        }
    }

    /// Stops a process, and changes its settings for good.
    fn change(&mut self, at: usize, change: impl FnOnce(&mut Settings)) -> &mut Process {
        let process = &mut self.processes[at];
        process.state = State::Down;
        change(&mut process.settings);
        process
    }

    /// The same, until a person corrects them.
    fn mistype(&mut self, at: usize, slip: impl FnOnce(&mut Settings)) -> &mut Process {
        self.processes[at].correction = Some(self.processes[at].settings.clone());
        self.change(at, slip)
    }
}

fn move_to(address: Address) -> impl Fn(&mut Settings) {
    move |settings| {
        settings.listens_at = address;
        settings.advertises = address;
        settings.list[usize::from(settings.name)].1 = address;
    }
}

fn advertise_nowhere(settings: &mut Settings) {
    settings.advertises = NOWHERE + settings.name;
    settings.list[usize::from(settings.name)].1 = settings.advertises;
}

impl Slip {
    pub const ALL: [Self; 14] = [
        Self::OneCopied,
        Self::OneCopiedBesideEmpty,
        Self::AllCopied,
        Self::AllCopiedWhileDown,
        Self::OneMoved,
        Self::AllMoved,
        Self::MistypedUrls,
        Self::WipedWithMistypedUrl,
        Self::AddedAtMistypedUrl,
        Self::StrayHost,
        Self::StrayLoneHost,
        Self::StrayHostOfLeader,
        Self::DuplicateName,
        Self::Successor,
    ];

    pub fn world(self, recovery_is_on: bool) -> World {
        let mut world = World { recovery_is_on, stops_left: 1, advice_left: 1, ..World::default() };
        match self {
            Self::OneCopied | Self::OneCopiedBesideEmpty | Self::AllCopied | Self::AllCopiedWhileDown => {
                self.copy(&mut world);
            }
            Self::StrayHost | Self::StrayLoneHost | Self::StrayHostOfLeader => self.meet_strangers(&mut world),
            _ => self.change_ours(&mut world),
        }
        world
    }

    fn copy(self, world: &mut World) {
        world.form_ours();
        world.copy_volumes(if matches!(self, Self::OneCopied | Self::OneCopiedBesideEmpty) { 1 } else { 3 });
        match self {
            Self::OneCopied => {
                world.processes.truncate(4);
                world.processes[3].settings = world.processes[0].settings.clone();
                world.change(3, move_to(ELSEWHERE)).is_unwanted = true;
            }
            Self::AllCopiedWhileDown => {
                (0..3).for_each(|at| world.processes[at].state = State::Down);
                world.stops_left = 0;
            }
            _ => {}
        }
    }

    /// The strangers have other names, as a shared name would keep them apart by itself.
    fn meet_strangers(self, world: &mut World) {
        let is_lone = matches!(self, Self::StrayLoneHost);
        world.deploy(Deployment::Strangers, STRANGERS, 5, if is_lone { 1 } else { SIZE });
        world.processes[0].settings.token = u64::from(is_lone);
        world.form(0);
        let ours = world.deploy(Deployment::Ours, OURS, 0, SIZE);
        match self {
            Self::StrayHostOfLeader => world.mistype(0, |settings| settings.list.push((0, OURS))),
            _ => world.mistype(ours, |settings| settings.list[2].1 = STRANGERS),
        };
    }

    fn change_ours(self, world: &mut World) {
        world.form_ours();
        match self {
            Self::OneMoved => {
                world.change(2, move_to(ELSEWHERE));
                world.stops_left = 2;
            }
            Self::AllMoved => {
                for place in 0..SIZE {
                    world.change(place.into(), |own| *own = settings(ELSEWHERE, 0, SIZE, place));
                }
                world.processes[0].data.as_mut().unwrap().has_last_write = false;
            }
            Self::MistypedUrls => (0..3).for_each(|at| _ = world.mistype(at, advertise_nowhere)),
            Self::WipedWithMistypedUrl => {
                world.mistype(2, advertise_nowhere).data = None;
                // A person has removed it, so that its name does not keep it out.
                world.clusters[0].entries.pop();
            }
            Self::AddedAtMistypedUrl => {
                let address = world.mistype(2, advertise_nowhere).settings.advertises;
                world.processes[2].data = None;
                let id = world.new_id(0);
                world.clusters[0].entries[2] = Entry { id, address, name: None, is_learner: true };
                world.advice_left = 2;
            }
            Self::DuplicateName => world.mistype(2, |settings| settings.name = 1).data = None,
            Self::Successor => world.change(2, move_to(ELSEWHERE)).data = None,
            _ => unreachable!("`world` sends {self:?} elsewhere"),
        }
        world.replicate();
    }
}
