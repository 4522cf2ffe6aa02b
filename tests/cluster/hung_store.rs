//! Stores that hang, crawl, or hold more than the volume can take.

use crate::support::*;

#[test]
fn a_save_goes_on_when_its_directory_answers_again() {
    let mut cluster = Cluster::plain(1);
    let store = cluster.path("snapshots");
    let switch = cluster[0].hang_under(&store);
    cluster.form_until_ready(1);
    switch.hang();
    std::thread::scope(|scope| {
        let save = scope.spawn(|| cluster.save(0));
        until("the save is blocked", || !switch.blocked_calls().is_empty());
        assert!(!store.exists());
        switch.unhang();
        assert!(std::path::Path::new(&save.join().unwrap()).is_file());
    });
}
