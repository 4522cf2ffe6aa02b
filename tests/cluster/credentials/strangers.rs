//! A name or an address that leads to another cluster.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::{Arc, Mutex};

use super::*;

/// Puts a stranger's client port at that address. Gives all that is ever sent there.
fn stranger_at(cluster: &Cluster, address: &str, stranger: &Member) -> Arc<Mutex<Vec<u8>>> {
    let (listener, sent) = (cluster.listen(address, CLIENT_PORT), Arc::<Mutex<Vec<u8>>>::default());
    let (etcd, record) = ((stranger.address.clone(), CLIENT_PORT), sent.clone());
    let relay = move |mut caller: TcpStream| -> std::io::Result<()> {
        let (mut etcd, mut bytes) = (TcpStream::connect(&etcd)?, [0; 4096]);
        let (mut answers, mut back) = (etcd.try_clone()?, caller.try_clone()?);
        std::thread::spawn(move || std::io::copy(&mut answers, &mut back));
        while let length @ 1.. = caller.read(&mut bytes)? {
            record.lock().unwrap().extend(&bytes[..length]);
            etcd.write_all(&bytes[..length])?;
        }
        Ok(())
    };
    std::thread::spawn(move || {
        for (caller, relay) in listener.incoming().flatten().zip(std::iter::repeat(relay)) {
            std::thread::spawn(move || relay(caller));
        }
    });
    sent
}

fn stranger(version: &str) -> Cluster {
    let mut stranger = Cluster::new(1, version, Security::Password);
    stranger.set("ETCD_ROOT_PASSWORD", "theirs").access.password = Some("theirs".to_owned());
    stranger.form_until_ready(1);
    stranger
}

crate::on_each_version!(a_stranger_at_a_members_client_url_gets_no_password);

fn a_stranger_at_a_members_client_url_gets_no_password(version: &str) {
    let (mut cluster, stranger) = (Cluster::new(4, version, Security::Password), stranger(version));
    cluster.form_until_ready(4);
    let address = cluster.stop(0..1, SIGKILL)[0].address.clone();
    let sent = stranger_at(&cluster, &address, &stranger[0]);

    let status = cluster[1].run(&["status", "--json"]).succeeds().json();
    assert_eq!(status["members"][0]["error"], "its client URL leads to another member");
    let mut job = cluster.host("job", 9);
    let list = cluster.members[..4].iter().map(|member| format!("{}={}", member.name, member.client_url()));
    job.set("ETCD_INITIAL_CLUSTER", list.collect::<Vec<_>>().join(",")).set("ETCD_ROOT_PASSWORD", PASSWORD);
    job.set("ETCD_LISTEN_CLIENT_URLS", format!("http://{}:{CLIENT_PORT}", job.address));
    job.run(&["preupgrade"]).succeeds();
    cluster.stop(3..4, SIGKILL).wipe(3..4).start(3..4)[3].logs(&["Waiting", "not-admitted"]);
    // Its own port is no proof either, while its etcd is down.
    cluster[0].run(&["status"]);

    let sent = sent.lock().unwrap();
    assert!(places(&sent, "/etcd-init/identify").count() > 2 && places(&sent, PASSWORD).count() == 0);
}

#[test]
fn a_cluster_that_does_not_fit_the_list_gets_no_password() {
    let (mut cluster, mut stranger) = (Cluster::new(3, at_least_3_5(), Security::Password), stranger(at_least_3_5()));
    stranger.list(0..3).start(1..3).settles(0..3);
    let list = format!("{},m-9={}", cluster[0].env["ETCD_INITIAL_CLUSTER"], stranger[0].peer_url());
    cluster[0].set("ETCD_INITIAL_CLUSTER", list).start().logs(&["Waiting", "cluster-does-not-fit-list"]);
    assert!(stranger.members.iter().all(|member| !member.log().contains("invalid authentication was requested")));
}
