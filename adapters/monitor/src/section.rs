use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use antidote::Mutex;
use feedline_core::Result;
use tracing::span::EnteredSpan;

use crate::callback::Job;

/// Blocks until a device has reached a point in its queue of work.
pub type Wait = Box<dyn FnOnce() -> Result<()> + Send>;

/// Lets sections time a device that runs asynchronously. A closure can be one.
pub trait Barrier: Send + Sync {
    /// Queues a marker behind all the work given to the device so far, without waiting for it.
    ///
    /// It is called on the loop's thread at each end of a section. Another thread calls what it
    /// returns, in the order queued.
    fn enqueue(&self) -> Result<Wait>;
}

impl<F: Fn() -> Result<Wait> + Send + Sync> Barrier for F {
    fn enqueue(&self) -> Result<Wait> {
        self()
    }
}

pub(crate) type Name = Cow<'static, str>;

/// The time in each section since the monitor last took it.
type Totals = Arc<Mutex<BTreeMap<Name, Duration>>>;

/// Times a section on the thread that holds it, and shows it in a trace.
struct Stopwatch {
    name: Name,
    started: Instant,
    totals: Totals,
    _span: EnteredSpan,
}

impl Stopwatch {
    fn start(name: Name, totals: &Totals) -> Self {
        let _span = tracing::info_span!("section", name = &*name).entered();
        Self { name, started: Instant::now(), totals: totals.clone(), _span }
    }
}

impl Drop for Stopwatch {
    fn drop(&mut self) {
        let (name, spent) = (std::mem::take(&mut self.name), self.started.elapsed());
        *self.totals.lock().entry(name).or_default() += spent;
    }
}

enum Marker {
    Open(Arc<Name>, Result<Wait>),
    Close(Arc<Name>, Result<Wait>),
    End,
}

struct Device {
    barrier: Box<dyn Barrier>,
    markers: Sender<Marker>,
}

/// Runs each section's stopwatch from when the device reaches its start to when it reaches its end.
fn follow(markers: Receiver<Marker>, totals: Totals) -> Result<()> {
    // Sections may nest and share a name, so each is known by the address of its name.
    let mut open = HashMap::new();
    for marker in markers {
        match marker {
            Marker::Open(name, wait) => {
                wait?()?;
                open.insert(Arc::as_ptr(&name), Stopwatch::start(Name::clone(&name), &totals));
            }
            Marker::Close(name, wait) => {
                wait?()?;
                open.remove(&Arc::as_ptr(&name));
            }
            Marker::End => break,
        }
    }
    Ok(())
}

/// A named part of the loop, timed until this is dropped: by an early return or a panic too.
#[derive(derive_more::Debug)]
#[must_use = "the section ends when this is dropped"]
#[debug("Section {{ .. }}")]
pub struct Section(Timer);

enum Timer {
    Host { _stopwatch: Stopwatch },
    Device(Arc<Device>, Arc<Name>),
}

impl Drop for Section {
    fn drop(&mut self) {
        if let Timer::Device(device, name) = &self.0 {
            device.send(|wait| Marker::Close(name.clone(), wait));
        }
    }
}

impl Device {
    fn send(&self, marker: impl FnOnce(Result<Wait>) -> Marker) {
        // Sending fails only if the thread has ended, and `Sections::check` reports its error.
        let _ = self.markers.send(marker(self.barrier.enqueue()));
    }
}

/// Opens sections, and gathers their time.
#[derive(Default)]
pub(crate) struct Sections {
    totals: Totals,
    device: Option<(Arc<Device>, Job<()>)>,
}

impl Sections {
    pub(crate) fn with_barrier(barrier: Box<dyn Barrier>) -> Result<Self> {
        let (totals, (markers, received)) = (Totals::default(), channel());
        let shared = totals.clone();
        let job = Job::spawn("device", move || follow(received, shared))?;
        Ok(Self { totals, device: Some((Arc::new(Device { barrier, markers }), job)) })
    }

    pub(crate) fn on_host(&self, name: Name) -> Section {
        Section(Timer::Host { _stopwatch: Stopwatch::start(name, &self.totals) })
    }

    pub(crate) fn on_device(&self, name: Name) -> Section {
        let Some((device, _)) = &self.device else { return self.on_host(name) };
        let name = Arc::new(name);
        device.send(|wait| Marker::Open(name.clone(), wait));
        Section(Timer::Device(device.clone(), name))
    }

    /// The time gathered since the last call.
    pub(crate) fn take(&self) -> BTreeMap<Name, Duration> {
        std::mem::take(&mut self.totals.lock())
    }

    /// What [`Self::take`] would give.
    pub(crate) fn peek(&self) -> BTreeMap<Name, Duration> {
        self.totals.lock().clone()
    }

    /// The barrier's error, if it has failed. Later sections are timed on the host.
    pub(crate) fn check(&mut self) -> Result<()> {
        if self.device.as_ref().is_some_and(|(_, job)| job.has_ended()) {
            self.finish()
        } else {
            Ok(())
        }
    }

    /// Waits for the device to reach the end of every section that has been closed.
    pub(crate) fn finish(&mut self) -> Result<()> {
        let Some((device, job)) = self.device.take() else { return Ok(()) };
        let _ = device.markers.send(Marker::End);
        job.join().map_err(|error| error.context("the device barrier"))
    }
}
