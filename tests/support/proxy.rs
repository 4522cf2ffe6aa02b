//! A link that can be cut, with no need for root. While cut it swallows traffic, as a partition does.

use std::net::TcpListener;

use tokio::sync::watch;

pub struct Proxy(watch::Sender<bool>);

impl Proxy {
    pub fn new(from: (&str, u16), to: (&str, u16)) -> Self {
        let listener = TcpListener::bind(from).unwrap();
        listener.set_nonblocking(true).unwrap();
        let (sender, mut is_cut) = watch::channel(false);
        let to = (to.0.to_owned(), to.1);
        let serve = async move {
            let listener = tokio::net::TcpListener::from_std(listener).unwrap();
            loop {
                let (mut inbound, _) = tokio::select! {
                    accepted = listener.accept() => accepted.unwrap(),
                    changed = is_cut.changed() => if changed.is_ok() { continue } else { return },
                };
                let (mut is_cut, to) = (is_cut.clone(), to.clone());
                tokio::spawn(async move {
                    let relay = async {
                        tokio::io::copy_bidirectional(&mut inbound, &mut tokio::net::TcpStream::connect(to).await?)
                            .await
                    };
                    tokio::select! {
                        biased;
                        _ = is_cut.wait_for(|is_cut| *is_cut) => {}
                        _ = relay => return,
                    }
                    let _ = is_cut.wait_for(|is_cut| !*is_cut).await;
                });
            }
        };
        std::thread::spawn(|| super::block_on(serve));
        Self(sender)
    }

    pub fn cut(&self) {
        self.0.send_replace(true);
    }

    pub fn heal(&self) {
        self.0.send_replace(false);
    }
}
