//! A job's processes start together, watch each other, and end together.
//!
//! A collective that waits for a dead process cannot be interrupted, so the others must exit. Each
//! process watches the next one's heartbeat, and tells all if it stops.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use feedline_core::{Error, Result};
use feedline_storage::warn;

use super::Rendezvous;

/// Holds what has become of the job, once a process is lost.
const LOST: &[u8] = b"feedline/lost";
const BEATS_IN_A_TIMEOUT: u32 = 10;

pub(crate) struct Membership {
    store: Arc<Rendezvous>,
    /// Dropping the sender ends the thread.
    heart: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Membership {
    /// Waits for all processes. `on_loss` is called on another thread, once one of them is lost.
    pub(crate) fn join(
        store: Arc<Rendezvous>,
        on_loss: impl FnOnce(Error) + Send + 'static,
    ) -> Result<Self> {
        barrier(&store, "start")?;
        let ((sender, receiver), watched) = (channel(), Arc::clone(&store));
        let beat = move || {
            if let Some(loss) = watch(&watched, &receiver) {
                on_loss(loss);
            }
        };
        let thread = thread::Builder::new().name("feedline-heartbeat".into()).spawn(beat);
        Ok(Self { store, heart: Some((sender, thread.map_err(Error::other)?)) })
    }

    /// Waits until the others have finished too, since they may need this process's devices.
    pub(crate) fn leave(mut self) {
        if thread::panicking() {
            return;
        }
        match barrier(&self.store, "end") {
            // Rank 0 takes its store with it, once it has seen all arrive.
            Err(error) if !super::is_refused(&error) => warn(format_args!("{error}")),
            _ => {}
        }
        self.stop();
    }

    /// Says whether it was beating.
    fn stop(&mut self) -> bool {
        let Some((sender, thread)) = self.heart.take() else { return false };
        drop(sender);
        _ = thread.join();
        true
    }
}

impl Drop for Membership {
    /// A process that does not [`leave`](Self::leave) has failed.
    fn drop(&mut self) {
        if self.stop() {
            let news = format!("rank {} has failed", self.store.world.rank());
            _ = self.store.put_within(LOST, news.as_bytes(), Duration::ZERO);
        }
    }
}

/// Rank 0 waits for each of the others, and then lets them go.
fn barrier(store: &Rendezvous, name: &str) -> Result<()> {
    let key = |rank: usize| format!("feedline/{name}/{rank}").into_bytes();
    let (own, timeout, started) = (store.world.rank(), store.barrier_timeout, Instant::now());
    let is_start = name == "start";
    if own > 0 {
        store.put_within(&key(own), &[], if is_start { timeout } else { Duration::ZERO })?;
    }
    for rank in if own == 0 { 1..store.world.ranks() } else { 0..1 } {
        let left = timeout.saturating_sub(started.elapsed());
        // At the end, a refused connection is an answer.
        let look = |left| store.look(&key(rank), if is_start { left } else { Duration::ZERO });
        if super::poll(left, look)?.is_none() {
            let who = if own == 0 { format!("rank {rank}") } else { "another rank".into() };
            return Err(Error::new(format!(
                "{who} has not reached the job's {name} in {timeout:?}"
            ))
            .cure("see its log, or raise Rendezvous::barrier_timeout"));
        }
    }
    if own == 0 { store.put(&key(0), &[]) } else { Ok(()) }
}

/// The time since a neighbour's last beat, and the looks that have found no new one.
struct Silence {
    since: Instant,
    looks: u32,
}

impl Silence {
    fn new(since: Instant) -> Self {
        Self { since, looks: 0 }
    }

    /// Counts a look. Time alone is no proof, since a stalled disk holds up this process too.
    fn is_too_long(&mut self, now: Instant, timeout: Duration) -> bool {
        self.looks += 1;
        self.looks >= BEATS_IN_A_TIMEOUT && now - self.since >= timeout
    }
}

/// Beats until `stop` is closed, or gives why the job cannot go on.
fn watch(store: &Rendezvous, stop: &Receiver<()>) -> Option<Error> {
    let key = |rank: usize| format!("feedline/alive/{rank}").into_bytes();
    let (own, timeout) = (store.world.rank(), store.heartbeat_timeout);
    let next = (own + 1) % store.world.ranks();
    let mut silence = Silence::new(Instant::now());
    let mut heard = None;
    for beat in 0u64.. {
        let exchange = || {
            store.put_within(&key(own), &beat.to_le_bytes(), Duration::ZERO)?;
            Ok::<_, Error>((
                store.look(LOST, Duration::ZERO)?,
                store.look(&key(next), Duration::ZERO)?,
            ))
        };
        match exchange() {
            Ok((Some(news), _)) => return Some(Error::new(String::from_utf8_lossy(&news))),
            Ok((None, now)) if now != heard => {
                (heard, silence) = (now, Silence::new(Instant::now()))
            }
            Ok(_) if silence.is_too_long(Instant::now(), timeout) => {
                let news = format!("rank {next} has sent no heartbeat for {timeout:?}");
                _ = store.put_within(LOST, news.as_bytes(), Duration::ZERO);
                return Some(Error::new(news));
            }
            Err(error) if silence.since.elapsed() >= timeout => return Some(error),
            _ => {}
        }
        if stop.recv_timeout(timeout / BEATS_IN_A_TIMEOUT) != Err(RecvTimeoutError::Timeout) {
            break;
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use feedline_loader::World;

    use super::*;

    const PATIENCE: Duration = Duration::from_secs(60);

    /// Three ranks that have met over TCP or in a folder, and where their losses are told.
    fn job(folder: Option<&std::path::Path>) -> (Vec<Membership>, Receiver<(usize, String)>) {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let (sender, losses) = channel();
        let start = |rank| {
            let (world, sender) = (World::new(rank, 3), sender.clone());
            let store = match folder {
                Some(folder) => Rendezvous::folder(folder, &world),
                None => Rendezvous::host("127.0.0.1", port, &world),
            };
            let store = Arc::new(store.unwrap().heartbeat_timeout(Duration::from_secs(2)));
            let tell = move |error: Error| _ = sender.send((rank, error.to_string()));
            thread::spawn(move || Membership::join(store, tell).unwrap())
        };
        ([0, 1, 2].map(start).map(|joining| joining.join().unwrap()).into(), losses)
    }

    #[test]
    fn the_others_learn_of_a_rank_that_dies_or_fails() {
        let folder = tempfile::tempdir().unwrap();
        for (folder, lost, is_silent, words) in [
            (Some(folder.path()), 1, true, "rank 1 has sent no heartbeat"),
            (None, 0, true, "rank 0 does not answer"),
            (None, 2, false, "rank 2 has failed"),
        ] {
            let (mut ranks, losses) = job(folder);
            if is_silent {
                ranks[lost].stop();
            }
            ranks.remove(lost);
            for _ in &ranks {
                let (rank, news) = losses.recv_timeout(PATIENCE).unwrap();
                assert!(rank != lost && news.contains(words), "{rank}: {news}");
            }
        }
    }

    #[test]
    fn no_rank_ends_before_the_last_and_none_is_taken_for_lost_meanwhile() {
        let (mut ranks, losses) = job(None);
        let last = ranks.pop().unwrap();
        let leaving: Vec<_> = ranks.into_iter().map(|it| thread::spawn(|| it.leave())).collect();
        thread::sleep(Duration::from_secs(3));
        assert!(leaving.iter().all(|thread| !thread.is_finished()));
        last.leave();
        leaving.into_iter().for_each(|thread| thread.join().unwrap());
        assert_eq!(losses.try_iter().next(), None);
    }

    #[test]
    fn after_a_stall_of_its_own_a_rank_gives_its_neighbour_time() {
        let (start, timeout) = (Instant::now(), Duration::from_secs(100));
        let mut silence = Silence::new(start);
        assert!(!silence.is_too_long(start + timeout / BEATS_IN_A_TIMEOUT, timeout));
        let mut after_the_stall = || silence.is_too_long(start + 3 * timeout, timeout);
        assert!(!after_the_stall());
        assert!((0..BEATS_IN_A_TIMEOUT).any(|_| after_the_stall()));
    }

    #[test]
    fn a_rank_that_never_starts_is_named() {
        let folder = tempfile::tempdir().unwrap();
        let store = Rendezvous::folder(folder.path(), &World::new(0, 2)).unwrap();
        let store = Arc::new(store.barrier_timeout(Duration::from_millis(20)));
        let error = Membership::join(store, drop).err().unwrap().to_string();
        assert!(error.contains("rank 1 has not reached the job's start"), "{error}");
    }
}
