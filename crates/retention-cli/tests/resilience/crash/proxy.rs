//! A TCP proxy on loopback that breaks connections on request.

use std::{
    io::{Read, Write},
    net::{Ipv4Addr, Shutdown, TcpListener, TcpStream},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    thread,
    time::{Duration, Instant},
};

use crate::database::port;

pub(super) struct Proxy {
    /// The database's URL, through the proxy.
    pub(super) url: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    clients: Vec<Arc<TcpStream>>,
    down_until: Option<Instant>,
    /// The next commit of a write to this table gets no reply.
    doomed_table: Option<&'static str>,
    has_lost_reply: bool,
    closed: bool,
}

impl Proxy {
    pub(super) fn to(url: &str) -> Self {
        let (listener, server) = (TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap(), port(url));
        let url = url.replace(&format!(":{server}/"), &format!(":{}/", listener.local_addr().unwrap().port()));
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        thread::spawn(move || {
            for client in listener.incoming().map_while(Result::ok).map(Arc::new) {
                let mut state = shared.lock().unwrap();
                if state.closed {
                    return;
                }
                if state.down_until.is_none_or(|until| until <= Instant::now())
                    && let Ok(server) = TcpStream::connect((Ipv4Addr::LOCALHOST, server))
                {
                    state.clients.push(client.clone());
                    relay(client, Arc::new(server), shared.clone());
                }
            }
        });
        Self { url, state }
    }

    /// Breaks every connection, and those made during `outage`.
    pub(super) fn cut(&self, outage: Duration) {
        let mut state = self.state.lock().unwrap();
        state.down_until = Some(Instant::now() + outage);
        state.clients.drain(..).for_each(|client| _ = client.shutdown(Shutdown::Both));
    }

    pub(super) fn lose_next_reply(&self, table: &'static str) {
        self.state.lock().unwrap().doomed_table = Some(table);
    }

    pub(super) fn has_lost_reply(&self) -> bool {
        self.state.lock().unwrap().has_lost_reply
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.cut(Duration::ZERO);
        // The listener sees the flag with its next client. It cannot close while the lock is held.
        let mut state = self.state.lock().unwrap();
        state.closed = true;
        _ = TcpStream::connect((Ipv4Addr::LOCALHOST, port(&self.url)));
    }
}

fn relay(client: Arc<TcpStream>, server: Arc<TcpStream>, state: Arc<Mutex<State>>) {
    let (doomed, mut transaction) = (Arc::new(AtomicBool::new(false)), String::new());
    let (is_doomed, outcome) = (doomed.clone(), state.clone());
    pump(client.clone(), server.clone(), move |request| {
        let request = String::from_utf8_lossy(request);
        if request.contains("ISOLATION LEVEL") || request.contains("$db\0") {
            transaction.clear();
        }
        transaction += &request;
        let commits = request.trim_end_matches('\0').ends_with("COMMIT")
            || ["\x02delete\0", "\x02insert\0", "\x02update\0"].iter().any(|command| request.contains(command));
        if commits && state.lock().unwrap().doomed_table.take_if(|table| transaction.contains(*table)).is_some() {
            doomed.store(true, SeqCst);
        }
        true
    });
    // The reply has come this far, so the server has committed.
    pump(server, client, move |_| {
        let lost = is_doomed.load(SeqCst);
        outcome.lock().unwrap().has_lost_reply |= lost;
        !lost
    });
}

/// Copies until either side closes or `passes` says no, and then closes both.
fn pump(from: Arc<TcpStream>, to: Arc<TcpStream>, mut passes: impl FnMut(&[u8]) -> bool + Send + 'static) {
    _ = to.set_nodelay(true);
    thread::spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = (&*from).read(&mut buffer) {
            if !passes(&buffer[..length]) || (&*to).write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        _ = (from.shutdown(Shutdown::Both), to.shutdown(Shutdown::Both));
    });
}
