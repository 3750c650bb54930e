//! A store that rank 0 serves over TCP, with one request on each connection.
//!
//! A request is `FKV1`, a key, and a value to put or none. The reply is `FKV1`, and the key's value
//! or none. Each is its length as four little-endian bytes and then its bytes; all ones is none.

use std::collections::HashMap;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use feedline_core::{Error, Result};
use parking_lot::Mutex;

use super::limits::{MAX_BYTES, poll, too_long};

const MAGIC: [u8; 4] = *b"FKV1";
const NONE: u32 = u32::MAX;
/// The longest that one connection may be silent.
const IO_TIMEOUT: Duration = Duration::from_secs(10);

type Values = Mutex<HashMap<Vec<u8>, Vec<u8>>>;

fn send(stream: &mut TcpStream, parts: &[Option<&[u8]>]) -> io::Result<()> {
    let mut message = MAGIC.to_vec();
    for part in parts {
        message.extend(part.map_or(NONE, |part| part.len() as u32).to_le_bytes());
        message.extend(part.unwrap_or_default());
    }
    stream.set_write_timeout(Some(IO_TIMEOUT))?;
    stream.write_all(&message)
}

fn receive<const N: usize>(stream: &mut TcpStream) -> io::Result<[Option<Vec<u8>>; N]> {
    let invalid = |error: Error| io::Error::new(ErrorKind::InvalidData, error);
    let mut word = [0; 4];
    stream.set_read_timeout(Some(IO_TIMEOUT))?;
    stream.read_exact(&mut word)?;
    if word != MAGIC {
        let (theirs, ours) = (word.escape_ascii(), MAGIC.escape_ascii());
        return Err(invalid(Error::new(format!("it speaks {theirs}, not feedline's {ours}"))));
    }
    let mut parts = [const { None }; N];
    for part in &mut parts {
        stream.read_exact(&mut word)?;
        let len = match u32::from_le_bytes(word) {
            NONE => continue,
            len if len as usize > MAX_BYTES => return Err(invalid(too_long())),
            len => len,
        };
        if Read::take(&mut *stream, len.into()).read_to_end(part.insert(Vec::new()))? < len as usize
        {
            return Err(ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(parts)
}

fn answer(mut stream: TcpStream, values: &Values) -> io::Result<()> {
    let found = match receive(&mut stream) {
        Ok([Some(key), None]) => values.lock().get(&key).cloned(),
        Ok([Some(key), Some(value)]) => values.lock().insert(key, value).and(None),
        // The reply's first bytes tell another version which one this is.
        _ => None,
    };
    send(&mut stream, &[found.as_deref()])
}

#[derive(Debug)]
struct Server {
    address: SocketAddr,
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Server {
    fn start(addresses: &[SocketAddr]) -> io::Result<Self> {
        let listener = TcpListener::bind(addresses)?;
        let (address, stop) = (listener.local_addr()?, Arc::new(AtomicBool::new(false)));
        let (stopped, values) = (Arc::clone(&stop), Arc::<Values>::default());
        let serve = move || {
            let streams = listener.incoming().take_while(|_| !stopped.load(Ordering::Acquire));
            for stream in streams.flatten() {
                let values = Arc::clone(&values);
                // The sender retries a request that fails.
                _ = thread::Builder::new().spawn(move || answer(stream, &values));
            }
        };
        let thread = thread::Builder::new().name("feedline-rendezvous".into()).spawn(serve)?;
        Ok(Self { address, stop, thread: Some(thread) })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Release);
        // Only a connection wakes the thread.
        if TcpStream::connect_timeout(&self.address, IO_TIMEOUT).is_ok() {
            _ = self.thread.take().map(JoinHandle::join);
        }
    }
}

/// Where rank 0 listens.
#[derive(derive_more::Debug)]
pub(super) enum Address {
    #[debug("{_0:?}")]
    Fixed(Vec<SocketAddr>),
    #[debug("{_0}:{_1}")]
    Named(String, u16),
}

impl Address {
    fn resolve(&self) -> io::Result<Vec<SocketAddr>> {
        match self {
            Self::Fixed(addresses) => Ok(addresses.clone()),
            Self::Named(name, port) => Ok((name.as_str(), *port).to_socket_addrs()?.collect()),
        }
    }
}

#[derive(Debug)]
pub(super) struct Socket {
    address: Address,
    _server: Option<Server>,
}

impl Socket {
    /// With `serve_within` it listens, and waits that long for its own name to resolve.
    pub(super) fn new(address: Address, serve_within: Option<Duration>) -> Result<Self> {
        let serve = |timeout| {
            let found = poll(timeout, |_| Ok(address.resolve().ok()))?;
            let server =
                found.map_or_else(|| address.resolve(), Ok).and_then(|it| Server::start(&it));
            server.map_err(|error| Error::at(format!("rank 0 cannot listen at {address:?}"), error))
        };
        Ok(Self { _server: serve_within.map(serve).transpose()?, address })
    }

    /// Puts `value`, or with none looks `key` up. Rank 0 may start later than this process.
    pub(super) fn ask(
        &self,
        key: &[u8],
        value: Option<&[u8]>,
        timeout: Duration,
    ) -> Result<Option<Vec<u8>>> {
        let exchange = |address: &SocketAddr| {
            let mut stream = TcpStream::connect_timeout(address, IO_TIMEOUT)?;
            send(&mut stream, &[Some(key), value])?;
            receive(&mut stream).map(|[found]| found)
        };
        let mut last = io::Error::from(ErrorKind::AddrNotAvailable);
        let attempt = |_| {
            for address in &self.address.resolve().map_err(|error| last = error).unwrap_or_default()
            {
                match exchange(address) {
                    Ok(found) => return Ok(Some(found)),
                    Err(error) if error.kind() == ErrorKind::InvalidData => {
                        return Err(Error::at(address, error));
                    }
                    Err(error) => last = error,
                }
            }
            Ok(None)
        };
        let reply = poll(timeout, attempt)?;
        reply
            .ok_or_else(|| Error::at(format!("rank 0 does not answer at {:?}", self.address), last))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn loopback() -> [SocketAddr; 1] {
        [([127, 0, 0, 1], 0).into()]
    }

    #[test]
    fn the_protocol_has_these_bytes() {
        let server = Server::start(&loopback()).unwrap();
        let reply = |request: &[u8]| {
            let (mut stream, mut reply) = (TcpStream::connect(server.address).unwrap(), Vec::new());
            stream.write_all(request).unwrap();
            stream.read_to_end(&mut reply).unwrap();
            reply
        };
        let (get, none) = (b"FKV1\x01\0\0\0k\xff\xff\xff\xff", b"FKV1\xff\xff\xff\xff");
        assert_eq!(reply(get), none);
        assert_eq!(reply(b"FKV1\x01\0\0\0k\x02\0\0\0hi"), none);
        assert_eq!(reply(b"FKV1\0\0\0\x7f"), none);
        assert_eq!(reply(get), b"FKV1\x02\0\0\0hi");
    }

    #[test]
    fn a_server_of_another_version_is_refused_by_name() {
        let listener = TcpListener::bind(&loopback()[..]).unwrap();
        let socket =
            Socket::new(Address::Fixed(vec![listener.local_addr().unwrap()]), None).unwrap();
        let server = thread::spawn(move || {
            let (mut stream, _) = listener.accept().unwrap();
            receive::<2>(&mut stream).unwrap();
            stream.write_all(b"FKV2").unwrap();
        });
        let error = socket.ask(b"k", None, IO_TIMEOUT).unwrap_err().to_string();
        assert!(error.contains("it speaks FKV2"), "{error}");
        server.join().unwrap();
    }
}
