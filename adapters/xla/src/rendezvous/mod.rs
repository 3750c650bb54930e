//! The key-value store that the processes of a job share.

mod folder;
mod limits;
mod membership;
mod socket;

use std::io;
use std::net::ToSocketAddrs;
use std::path::PathBuf;
use std::time::Duration;

use feedline_core::{Error, Result};
use feedline_loader::World;

use self::folder::Folder;
use self::limits::{MAX_BYTES, poll, too_long};
pub(crate) use self::membership::Membership;
use self::socket::{Address, Socket};

/// These are JAX's.
const BARRIER_TIMEOUT: Duration = Duration::from_secs(300);
const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(100);

#[derive(Debug)]
enum Store {
    Folder(Folder),
    Socket(Socket),
}

/// Where the processes of a job meet, for [`ClientBuilder::rendezvous`](crate::ClientBuilder::rendezvous).
///
/// ```no_run
/// use feedline_xla::{Client, Rendezvous};
///
/// let client = Client::builder().rendezvous(Rendezvous::from_env()?).build()?;
/// # Ok::<(), feedline::Error>(())
/// ```
///
/// # Formats
///
/// In a folder, a value is the file `v1-` and 16 hex digits of its key's fingerprint. Over TCP, a
/// request is `FKV1`, a key, and a value to put or none, and the reply is `FKV1` and the value found
/// or none. Each is a little-endian `u32` length and that many bytes, up to 64 MiB, and the length
/// `0xffffffff` is none.
#[derive(Debug)]
pub struct Rendezvous {
    store: Store,
    pub(crate) world: World,
    barrier_timeout: Duration,
    heartbeat_timeout: Duration,
}

fn is_refused(error: &Error) -> bool {
    error.cause().map(io::Error::kind) == Some(io::ErrorKind::ConnectionRefused)
}

impl Rendezvous {
    fn new(store: Store, world: &World) -> Self {
        let (barrier_timeout, heartbeat_timeout) = (BARRIER_TIMEOUT, HEARTBEAT_TIMEOUT);
        Self { store, world: world.clone(), barrier_timeout, heartbeat_timeout }
    }

    /// Meets in a folder that all the processes share. Each launch needs a new one.
    pub fn folder(path: impl Into<PathBuf>, world: &World) -> Result<Self> {
        Ok(Self::new(Store::Folder(Folder::claim(path.into(), world.rank())?), world))
    }

    /// Meets at an address of rank 0, which listens there until its client is dropped. The store
    /// has no authentication, so the address belongs on a private network.
    pub fn address(address: impl ToSocketAddrs, world: &World) -> Result<Self> {
        let addresses = address.to_socket_addrs();
        let addresses = addresses.map_err(|error| Error::at("the address of rank 0", error))?;
        Self::socket(Address::Fixed(addresses.collect()), world)
    }

    /// As [`Rendezvous::address`], with a name that is looked up for each connection. So it may
    /// come into being, or move, after this process has started.
    pub fn host(name: &str, port: u16, world: &World) -> Result<Self> {
        Self::socket(Address::Named(name.into(), port), world)
    }

    fn socket(address: Address, world: &World) -> Result<Self> {
        let socket = Socket::new(address, (world.rank() == 0).then_some(BARRIER_TIMEOUT))?;
        Ok(Self::new(Store::Socket(socket), world))
    }

    /// Takes the rank from the launcher, and meets at its `MASTER_ADDR`. The port is the one after
    /// `MASTER_PORT`, because torchrun listens on that one itself. The name is looked up for each
    /// connection, and on rank 0 must resolve to an address that the others reach.
    pub fn from_env() -> Result<Self> {
        let variable = |name| {
            std::env::var(name).map_err(|error| {
                Error::at(name, error).cure("set MASTER_ADDR and MASTER_PORT, or meet in a folder")
            })
        };
        let (host, port) = (variable("MASTER_ADDR")?, variable("MASTER_PORT")?);
        let next = port.trim().parse::<u16>().ok().and_then(|port| port.checked_add(1));
        let next = next.ok_or_else(|| {
            Error::new(format!("MASTER_PORT is {port:?}, not a number below 65535"))
        })?;
        Self::host(host.trim(), next, &World::from_env()?)
    }

    /// How long the processes wait for each other, as their clients start and as they are dropped.
    /// The default is 300 s.
    #[must_use]
    pub fn barrier_timeout(self, barrier_timeout: Duration) -> Self {
        Self { barrier_timeout, ..self }
    }

    /// How long a process may be silent before the others exit. The default is 100 s.
    #[must_use]
    pub fn heartbeat_timeout(self, heartbeat_timeout: Duration) -> Self {
        Self { heartbeat_timeout, ..self }
    }

    pub(crate) fn put(&self, key: &[u8], value: &[u8]) -> Result<()> {
        self.put_within(key, value, self.barrier_timeout)
    }

    fn put_within(&self, key: &[u8], value: &[u8], timeout: Duration) -> Result<()> {
        if key.len().max(value.len()) > MAX_BYTES {
            return Err(too_long());
        }
        match &self.store {
            Store::Folder(folder) => folder.put(key, value),
            Store::Socket(socket) => socket.ask(key, Some(value), timeout).map(drop),
        }
    }

    /// PJRT wants the answer at once. Until rank 0 listens, no key is set.
    pub(crate) fn try_get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.look(key, Duration::ZERO)
            .or_else(|it| if is_refused(&it) { Ok(None) } else { Err(it) })
    }

    /// The value of `key`, or none if no process sets it in time.
    pub(crate) fn get(&self, key: &[u8], timeout: Duration) -> Result<Option<Vec<u8>>> {
        poll(timeout, |left| self.look(key, left))
    }

    fn look(&self, key: &[u8], timeout: Duration) -> Result<Option<Vec<u8>>> {
        match &self.store {
            Store::Folder(folder) => folder.get(key),
            Store::Socket(socket) => socket.ask(key, None, timeout),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;

    #[test]
    fn no_key_is_set_before_rank_0_listens() {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let early = Rendezvous::address(address, &World::new(1, 2)).unwrap();
        assert_eq!(early.try_get(b"k").unwrap(), None);
        let first = Rendezvous::address(address, &World::new(0, 2)).unwrap();
        first.put(b"k", b"v").unwrap();
        assert_eq!(early.try_get(b"k").unwrap().unwrap(), b"v");
    }
}
