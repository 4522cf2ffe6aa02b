//! Every disk is lost, again and again, between the other faults. `CHAOS_LOSSES` says how often, and `CHAOS_MAX_LOSS_MS`
//! how old a lost write may be. Only a soak sets that, as it holds for a release build that gets its share of a core.

use super::*;

crate::plain_and_secure!(in_a_directory, in_s3);

fn in_a_directory(security: Security) {
    in_own_network(|| run(security, Backups::LogInDirectory));
}

fn in_s3(security: Security) {
    in_own_network(|| run(security, Backups::LogInS3));
}

fn run(security: Security, backups: Backups) {
    let (seed, wanted) = (setting("CHAOS_SEED", 1), setting("CHAOS_LOSSES", 2));
    let allowed = Duration::from_millis(setting("CHAOS_MAX_LOSS_MS", u64::MAX));
    println!("CHAOS_SEED={seed} CHAOS_LOSSES={wanted}");
    let mut chaos = Chaos::start(security, backups, 2000);
    let variant = 2 * u64::from(backups == Backups::LogInS3) + u64::from(security == Security::Full);
    let mut schedule = Schedule::new(4 * seed + variant, false, chaos.cluster[0].disk.is_some());
    let mut history = History::record(&chaos.cluster);
    let mut losses = Vec::new();
    for _ in 0..wanted {
        chaos.goes_through(&schedule.next_round());
        history.check_round(&chaos.cluster, chaos.size, chaos.disaster.take().as_ref());

        chaos.goes_through(&schedule.total_loss());
        let loss = history.check_total_loss(&chaos.cluster, chaos.size, &chaos.total_loss.take().unwrap());
        assert!(loss <= allowed, "a write that was acknowledged {loss:.2?} before the loss is gone");
        losses.push(loss.as_millis());
    }
    let (acknowledged, lost) = history.finish(&chaos.cluster, chaos.size);
    losses.sort_unstable();
    chaos.print_measures();
    println!("measured: {acknowledged} acknowledged writes; {lost} lost with most or all disks");
    println!("measured: the oldest lost write of each total loss, in ms: {losses:?}");
}
