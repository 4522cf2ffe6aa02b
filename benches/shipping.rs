//! What continuous backup costs. The baseline is the same build with shipping off.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{sleep, spawn};
use std::time::{Duration, Instant};

use nix::sys::signal::Signal::SIGSTOP;
use nix::unistd::Pid;

use crate::running::{cpu_time, percent_of_a_core};
use crate::side::{Both, Side, command_as};
use crate::support::*;
use crate::table::{print_line, summary};
use crate::throughput::{interval, load_leader};

const PAIRS: usize = 40;
/// A write is shipped within a second. So after this, the load pays for its own shipping, and not for the other side's.
const WARM_UP: Duration = Duration::from_secs(1);
const BURST: Duration = Duration::from_secs(2);
const OUTAGE: Duration = Duration::from_secs(40);
/// Two periods of the heartbeat, and of merging.
const COUNTED: Duration = Duration::from_secs(120);
const ENTRIES: usize = 1_000_000;
const SERIAL_PUTS: usize = 10_000;

fn form(side: Side, cluster: &mut Cluster, size: usize) {
    let ships = matches!(side, Side::UnderTest);
    cluster.set("ETCD_INIT_BACKUP_WINDOW", if ships { "7d" } else { "" }).set("ETCD_DISASTER_RECOVERY", "yes");
    cluster.form_until_ready(size);
    until("a base is saved", || !ships || cluster.members.iter().any(|one| one.log().contains("Saved the base")));
}

fn on_s3(cluster: &mut Cluster) -> S3 {
    let mut s3 = S3::new(cluster, false);
    s3.start().serve(cluster, "prod");
    s3
}

pub fn throughput() {
    let (mut rates, mut inits_cpu) = (Both::new(|_| Vec::new()), Both::new(|_| Vec::new()));
    for pair in 0..PAIRS {
        for side in if pair % 2 == 0 { [Side::UnderTest, Side::Baseline] } else { [Side::Baseline, Side::UnderTest] } {
            let mut cluster = Cluster::plain(3);
            form(side, &mut cluster, 3);
            let cpu = || cluster.members[..3].iter().map(Member::pid).map(cpu_time).sum::<Duration>();
            let leader = cluster.leader(3);
            block_on(load_leader(&cluster, leader, WARM_UP));
            let cpu_before = cpu();
            rates.of(side).push(block_on(load_leader(&cluster, leader, BURST)) as f64 / 1e3 / BURST.as_secs_f64());
            inits_cpu.of(side).push(percent_of_a_core(cpu() - cpu_before, BURST));
        }
    }
    let ratios: Vec<_> = rates.under_test.iter().zip(&rates.baseline).map(|(on, off)| on / off).collect();
    for (what, values, unit) in
        [("shipping: thousands of writes", rates, "/s"), ("the three inits' CPU", inits_cpu, "%")]
    {
        print_line(what, &summary(values.under_test, unit), &summary(values.baseline, unit), "");
    }
    print_line(&format!("mean difference in {PAIRS} pairs (95% interval)"), &interval(&ratios), "", "within 3%");
}

pub fn memory_with_store_down() {
    for (how, signal) in [("refuses", SIGKILL), ("hangs", SIGSTOP)] {
        let peaks = Both::new(|side| {
            let mut cluster = Cluster::plain(3);
            let s3 = on_s3(&mut cluster);
            form(side, &mut cluster, 3);
            s3.server.signal(signal);
            let (inits, mut peak): (Vec<_>, f64) = (cluster.members[..3].iter().map(Member::pid).collect(), 0.0);
            let writes = std::thread::scope(|scope| {
                let load = scope.spawn(|| block_on(load_leader(&cluster, cluster.leader(3), OUTAGE)));
                while !load.is_finished() {
                    peak = inits.iter().map(|init| memory_mib(*init, "RssAnon:").unwrap()).fold(peak, f64::max);
                    sleep(Duration::from_millis(20));
                }
                load.join().unwrap()
            });
            format!("{peak:.1} MiB, {writes} writes")
        });
        print_line(&format!("own pages while S3 {how}"), &peaks.under_test, &peaks.baseline, "under 16 MiB");
    }
}

/// The four clusters run at once, since they mostly wait.
pub fn requests() {
    let count = |side, is_busy: bool| {
        let mut cluster = Cluster::plain(3);
        let s3 = on_s3(&mut cluster);
        let counts = count_requests(&mut cluster, &s3);
        form(side, &mut cluster, 3);
        let _writer = is_busy.then(|| cluster.writer());
        // The upkeep looks at the store for two periods after a change, and the founding is one.
        sleep(COUNTED + Duration::from_secs(10));
        counts.iter().for_each(|count| count.store(0, Ordering::Relaxed));
        sleep(COUNTED);
        let [puts, lists, gets, deletes] =
            counts.each_ref().map(|count| count.load(Ordering::Relaxed) as u64 * 3600 / COUNTED.as_secs());
        format!("{puts}, {lists}, {gets}, {deletes}")
    };
    let runs = [false, true].map(|is_busy| Both::new(|side| spawn(move || count(side, is_busy))));
    for (what, Both { under_test, baseline }) in ["idle", "busy"].into_iter().zip(runs) {
        let what = format!("S3 puts, lists, gets, deletes an hour, {what}");
        print_line(&what, &under_test.join().unwrap(), &baseline.join().unwrap(), "");
    }
}

/// Puts a relay before S3, which counts puts, lists, gets and deletes.
fn count_requests(cluster: &mut Cluster, s3: &S3) -> Arc<[AtomicUsize; 4]> {
    let (address, server) = (cluster.address(201), (s3.server.address.clone(), S3::PORT));
    let (listener, counts) = (cluster.listen(&address, S3::PORT), Arc::<[AtomicUsize; 4]>::default());
    cluster.set("AWS_ENDPOINT_URL", format!("http://{address}:{}", S3::PORT));
    let tally = counts.clone();
    let relay = move |mut caller: TcpStream| -> std::io::Result<()> {
        let mut s3 = TcpStream::connect(&server)?;
        let (mut answers, mut back) = (s3.try_clone()?, caller.try_clone()?);
        spawn(move || (std::io::copy(&mut answers, &mut back), back.shutdown(std::net::Shutdown::Both)));
        let mut bytes = vec![0; 1 << 16];
        // A client waits for each answer, so a request starts where a read does.
        while let length @ 1.. = caller.read(&mut bytes)? {
            let head = String::from_utf8_lossy(&bytes[..length.min(300)]);
            let kind = match head.split_once(" /") {
                Some(("PUT", _)) => Some(0),
                Some(("GET", rest)) if rest.contains("list-type=") => Some(1),
                Some(("GET" | "HEAD", _)) => Some(2),
                Some(("DELETE" | "POST", _)) => Some(3),
                _ => None,
            };
            kind.iter().for_each(|kind| _ = tally[*kind].fetch_add(1, Ordering::Relaxed));
            s3.write_all(&bytes[..length])?;
        }
        Ok(())
    };
    spawn(move || {
        for (caller, relay) in listener.incoming().flatten().zip(std::iter::repeat(relay)) {
            spawn(move || relay(caller));
        }
    });
    counts
}

pub fn replay() {
    let mut source = Cluster::plain(1);
    source.set("ETCD_UNSAFE_NO_FSYNC", "true");
    form(Side::UnderTest, &mut source, 1);
    let store = source.path("snapshots");
    let snapshots =
        || Vec::from_iter(store.read_dir().unwrap().map(|file| file.unwrap().path()).filter(|it| it.is_file()));
    let first_base = snapshots();
    block_on(put(&source, ENTRIES, 64));
    source[0].stop(SIGTERM);
    // A cluster saves a base after so many entries, and that would spare the replay.
    snapshots().iter().filter(|path| !first_base.contains(path)).for_each(|path| std::fs::remove_file(path).unwrap());

    let target = source.path("restored");
    let arguments = ["snapshot", "restore", "--skip-check", "--json", "--to", target.to_str().unwrap()];
    let started = Instant::now();
    let mut process = command_as(&source[0], &init_under_test(), &arguments).stdout(Stdio::piped()).spawn().unwrap();
    let (init, mut peaks) = (Pid::from_raw(process.id() as i32), [0.0_f64; 2]);
    while process.try_wait().unwrap().is_none() {
        let own_pages = |pid| memory_mib(pid, "RssAnon:").unwrap_or(0.0);
        peaks = [peaks[0].max(own_pages(init)), children_of(init).into_iter().map(own_pages).fold(peaks[1], f64::max)];
        sleep(Duration::from_millis(20));
    }
    let replayed = ENTRIES as f64 / started.elapsed().as_secs_f64();
    let restored: serde_json::Value = serde_json::from_reader(process.stdout.unwrap()).unwrap();
    assert!(restored["revision"].as_u64().unwrap() > ENTRIES as u64, "{restored}");

    let mut serial = Cluster::plain(1);
    serial.form_until_ready(1);
    let started = Instant::now();
    block_on(put(&serial, SERIAL_PUTS, 1));
    let put_one_by_one = SERIAL_PUTS as f64 / started.elapsed().as_secs_f64();
    let ratio = format!("{replayed:.0}/s, {:.1} times", replayed / put_one_by_one);
    print_line("a million puts, replayed or put one by one", &ratio, &format!("{put_one_by_one:.0}/s"), "10 times");
    print_line("own pages meanwhile: the init, its etcd", &format!("{:.0} MiB, {:.0} MiB", peaks[0], peaks[1]), "", "");
}

/// Values of 256 bytes, on 100,000 keys.
async fn put(cluster: &Cluster, count: usize, callers: usize) {
    let etcd = cluster.access.connect(cluster[0].client_url()).await.unwrap();
    let caller = async |first: usize| {
        let mut client = etcd.kv_client();
        for number in (first..count).step_by(callers) {
            client.put(format!("key/{}", number % 100_000), [7; 256], None).await.unwrap();
        }
    };
    futures_util::future::join_all((0..callers).map(caller)).await;
}
