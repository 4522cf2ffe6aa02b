//! Who founds, and from what. Every member must come to the same choice from the same answers.

use super::*;

pub struct Choice<'a> {
    pub founder: &'a Room,
    pub mode: Mode,
    pub source: Option<&'a Source>,
    pub succeeds: Option<History>,
}

/// `rooms` is the whole roster, all empty, in the order of their names. The error is what to wait for.
pub fn choose<'a>(rooms: &[&'a Room]) -> Result<Choice<'a>, String> {
    let recovering = rooms.iter().any(|room| room.recovering);
    let is_checking = |room: &&&Room| {
        let own_data = recovering.then_some(&room.own_data);
        [&room.recovery, &room.startup].into_iter().chain(own_data).any(|offer| *offer == Offer::Pending)
    };
    if let Some(room) = rooms.iter().find(is_checking) {
        return Err(format!("{} is checking what it could found from", room.name));
    }
    let chosen = match by_the_operator(rooms)? {
        None if recovering => freshest_copy(rooms)?.map(|(founder, source)| (founder, Some(source))),
        chosen => chosen,
    };
    let Some((founder, source)) = chosen else { return first_cluster(rooms) };

    let mut past = source.map(|source| source.history.clone()).unwrap_or_default();
    rooms.iter().for_each(|room| past.cover(&room.past));
    let mode = if source.is_some() { Mode::DisasterRecovery } else { Mode::New };
    Ok(Choice { founder, mode, source, succeeds: (!past.ids.is_empty()).then_some(past) })
}

fn by_the_operator<'a>(rooms: &[&'a Room]) -> Result<Option<(&'a Room, Option<&'a Source>)>, String> {
    let mut choices = rooms.iter().filter_map(|room| Some((*room, room.reset.as_ref()?.chosen.as_ref()?)));
    let Some((room, offer)) = choices.next() else { return Ok(None) };
    if let Some((other, _)) = choices.find(|(_, other)| *other != offer) {
        return Err(format!(
            "the resets on {} and {} name different sources. Run `etcd-init reset --cancel` on one",
            room.name, other.name
        ));
    }
    match offer {
        Offer::Pending => Err(format!("{} is checking the source of its reset", room.name)),
        Offer::Invalid(why) | Offer::Unknown(why) => {
            Err(format!("on {}, {why}. Run `etcd-init reset` there again, with another source", room.name))
        }
        Offer::Nothing | Offer::Source(_) => Ok(Some((room, offer.source()))),
    }
}

fn freshest_copy<'a>(rooms: &[&'a Room]) -> Result<Option<(&'a Room, &'a Source)>, String> {
    let offers = rooms.iter().flat_map(|room| [(*room, &room.own_data), (*room, &room.recovery)]);
    let sources: Vec<_> = offers.filter_map(|(room, offer)| Some((room, offer.source()?))).collect();
    let best = freshest(sources.iter().map(|(_, source)| *source)).map(|best| sources[best]);
    let was_reset = rooms.iter().any(|room| room.reset.is_some());
    for room in rooms {
        let (why, way_out) = match (&room.own_data, &room.recovery) {
            (Offer::Unknown(why), _) => (why, "`etcd-init reset` with another source"),
            (_, Offer::Unknown(why)) if !was_reset && best.is_some() => (why, "`etcd-init reset`"),
            _ => continue,
        };
        let than = best.map(|(_, source)| format!(", and may hide a fresher copy than {}", source.label));
        return Err(format!("on {}, {why}{}. To go on without it, run {way_out}", room.name, than.unwrap_or_default()));
    }
    Ok(best)
}

fn first_cluster<'a>(rooms: &[&'a Room]) -> Result<Choice<'a>, String> {
    let sign = |room: &&'a Room| {
        Some((&room.name, room.own_data.problem().or(room.recovery.problem()).or(room.earlier_cluster.as_ref())?))
    };
    if let Some((name, sign)) = rooms.iter().find_map(sign) {
        let has_copy = rooms.iter().any(|room| room.own_data == Offer::Pending);
        return Err(format!(
            "no member has data in use, but a cluster may have existed before: on {name}, {sign}. {}. \
             To start afresh, run `etcd-init reset --empty`",
            match has_copy {
                true => "To recover from the freshest copy, run `etcd-init reset`",
                false =>
                    "To restore, provide a snapshot and set ETCD_DISASTER_RECOVERY=yes, or run `etcd-init reset --from SNAPSHOT`",
            }
        ));
    }
    let seeds: Vec<_> = rooms.iter().filter_map(|room| Some((*room, room.startup.source()?))).collect();
    let seed = freshest(seeds.iter().map(|(_, source)| *source)).map(|best| seeds[best]);
    match rooms.iter().find_map(|room| Some((&room.name, room.startup.problem()?))) {
        Some((name, why)) if seed.is_none() => {
            Err(format!("on {name}, {why}. Provide the file, or unset ETCD_START_FROM_SNAPSHOT"))
        }
        _ => {
            let (founder, source) = seed.map_or((rooms[0], None), |(room, source)| (room, Some(source)));
            Ok(Choice { founder, mode: Mode::New, source, succeeds: None })
        }
    }
}
