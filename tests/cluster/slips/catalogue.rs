//! Every slip: its kind, the members that it is made on, and the moment.

use std::fmt;

#[derive(Clone, Copy, Debug)]
pub struct Slip {
    pub kind: Kind,
    /// `None` is all three.
    pub member: Option<usize>,
    pub moment: Moment,
    pub recovery_is_on: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Moment {
    FirstBoot,
    /// All stop, and then all start.
    Restart,
    /// One at a time, and no further than the first that does not become ready.
    Roll,
    /// One member has lost its volume, and it starts again with whoever has the slip.
    AfterWipe,
}

/// "Peer" is the next member. "Own URL" changes both the advertised URL and the member's entry in its list.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    AdvertisedPort,
    ListenPort,
    OwnUrlPort,
    /// The member also listens there.
    MovedPort,
    PeersPort,
    OwnUrlHost,
    PeersHost,
    OwnUrlScheme,
    PeersScheme,
    UnknownName,
    PeersName,
    Token,
    MisspeltListVariable,
    MisspeltUrlVariable,
    MisspeltNameVariable,
    OwnEntryMissing,
    PeersEntryMissing,
    BothPeersMissing,
    EntryDoubled,
    UrlUnderSecondName,
    StrangerAdded,
    StrangerInPeersPlace,
    DnsLate,
    DnsLeadsToPeer,
    DnsLeadsToStranger,
    /// The volume is a copy of a peer's.
    VolumeCopied,
    VolumeSwapped,
    VolumeOld,
    /// A copy of the volume is started at another address, beside its original.
    VolumeCloned,
}

use Kind::*;

#[rustfmt::skip]
const KINDS: [Kind; 29] = [
    AdvertisedPort, ListenPort, OwnUrlPort, MovedPort, PeersPort, OwnUrlHost, PeersHost, OwnUrlScheme, PeersScheme,
    UnknownName, PeersName, Token, MisspeltListVariable, MisspeltUrlVariable, MisspeltNameVariable, OwnEntryMissing,
    PeersEntryMissing, BothPeersMissing, EntryDoubled, UrlUnderSecondName, StrangerAdded, StrangerInPeersPlace, DnsLate,
    DnsLeadsToPeer, DnsLeadsToStranger, VolumeCopied, VolumeSwapped, VolumeOld, VolumeCloned,
];

impl Kind {
    pub fn is_about_volumes(self) -> bool {
        matches!(self, VolumeCopied | VolumeSwapped | VolumeOld | VolumeCloned)
    }

    fn can_happen_at(self, moment: Moment) -> bool {
        match moment {
            Moment::FirstBoot => !self.is_about_volumes(),
            Moment::Restart => true,
            Moment::Roll | Moment::AfterWipe => self != VolumeSwapped,
        }
    }
}

pub fn shuffled(seed: u64) -> Vec<Slip> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut slips = Vec::new();
    for kind in KINDS {
        let moments = [Moment::FirstBoot, Moment::Restart, Moment::Roll, Moment::AfterWipe];
        for moment in moments.into_iter().filter(|moment| kind.can_happen_at(*moment)) {
            for member in [Some(0), Some(1), Some(2), None] {
                slips.push(Slip { kind, member, moment, recovery_is_on: random.bool() });
            }
        }
    }
    random.shuffle(&mut slips);
    slips
}

impl Slip {
    pub fn members(self) -> Vec<usize> {
        self.member.map_or(vec![0, 1, 2], |member| vec![member])
    }
}

impl fmt::Display for Slip {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let members = self.member.map_or("all".to_owned(), |member| format!("m-{member}"));
        let recovery = if self.recovery_is_on { "on" } else { "off" };
        write!(f, "{:?} on {members} at {:?}, recovery {recovery}", self.kind, self.moment)
    }
}
