//! Named arrays, uploaded ahead of the step by one thread for each device.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel, sync_channel};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use burn::tensor::Device;
use feedline_core::{Error, Result, State};
use feedline_loader::{Arrays, Batch, Batches, Loader, Probe, catch_panic};
use feedline_monitor::Input;
use parking_lot::Mutex;

use crate::feed::{DeviceLoader, StepOutput};
use crate::{Feed, Upload};

/// The batches that wait on the device: one for the next step, and one on its way.
const AHEAD: usize = 2;

type Make<O> = dyn Fn(&Upload) -> Result<O> + Send + Sync;
type Job = Box<dyn FnOnce() + Send>;
type Reply<O> = Option<Result<(StepOutput<O>, State)>>;

impl<O: Send + 'static> Feed<O> {
    /// The batches that `make` builds from named arrays. It runs two steps ahead of the loop, on
    /// one thread for each device, which lives as long as the feed.
    ///
    /// The feed decides where `batches` start: call [`Feed::resume`], not `Batches::resume`.
    pub fn arrays(
        batches: Batches<Arrays>,
        make: impl Fn(&Upload) -> Result<O> + Send + Sync + 'static,
    ) -> Self {
        let (make, threads): (Arc<Make<O>>, _) = (Arc::new(make), UploadThreads::default());
        Self::new(batches.clone(), move |start, world, device| {
            let loader = start.apply(batches.clone()).start(world)?;
            let (state, probe) = (loader.state(), loader.probe());
            let work = Work {
                loader: Mutex::new(loader),
                make: Arc::clone(&make),
                device: device.clone(),
                busy: Arc::default(),
            };
            let (work, thread) = (Arc::new(work), threads.get(device)?);
            let mut uploading = Uploading { work, pending: VecDeque::new(), thread, state, probe };
            (0..AHEAD).for_each(|_| uploading.request());
            Ok(Box::new(uploading))
        })
    }
}

/// burn gives each new thread a stream and a memory pool on the device, and never frees them.
struct UploadThread {
    jobs: Option<Sender<Job>>,
    handle: Option<JoinHandle<()>>,
}

impl UploadThread {
    fn start() -> Result<Self> {
        let (jobs, queue) = channel::<Job>();
        let builder = thread::Builder::new().name("feedline-upload".into());
        let handle = builder.spawn(move || queue.into_iter().for_each(|job| job()));
        let handle = handle.map_err(|error| Error::at("starting a thread", error))?;
        Ok(Self { jobs: Some(jobs), handle: Some(handle) })
    }

    /// If the thread has ended, the job is dropped, and its receiver reports the closed channel.
    fn spawn(&self, job: impl FnOnce() + Send + 'static) {
        let _ = self.jobs.as_ref().map(|jobs| jobs.send(Box::new(job)));
    }
}

impl Drop for UploadThread {
    // A process that exits while a thread is inside the driver may crash.
    fn drop(&mut self) {
        self.jobs = None;
        let _ = self.handle.take().map(JoinHandle::join);
    }
}

/// A feed's upload threads, each started when its device is first used.
#[derive(Default)]
struct UploadThreads(Mutex<Vec<(Device, Arc<UploadThread>)>>);

impl UploadThreads {
    fn get(&self, device: &Device) -> Result<Arc<UploadThread>> {
        let mut threads = self.0.lock();
        if let Some((_, thread)) = threads.iter().find(|(on, _)| on == device) {
            return Ok(Arc::clone(thread));
        }
        let thread = Arc::new(UploadThread::start()?);
        threads.push((device.clone(), Arc::clone(&thread)));
        Ok(thread)
    }
}

/// What the upload thread needs for one loader.
struct Work<O> {
    loader: Mutex<Loader<Arrays>>,
    make: Arc<Make<O>>,
    device: Device,
    busy: Arc<Mutex<Duration>>,
}

impl<O: Send> Work<O> {
    fn next(&self) -> Reply<O> {
        let mut loader = self.loader.lock();
        Some(loader.next()?.and_then(|batch| Ok((self.upload(batch)?, loader.state()))))
    }

    fn upload(&self, batch: Batch<Arrays>) -> Result<StepOutput<O>> {
        let (_span, started) = (tracing::info_span!("upload").entered(), Instant::now());
        let (step, upload) = (batch.step(), Upload::new(batch, &self.device));
        let item = catch_panic(|| {
            let item = (self.make)(&upload)?;
            // Otherwise the copy would wait in this thread's queue until the step needs it.
            self.device.flush().map_err(Error::other)?;
            Ok(item)
        });
        *self.busy.lock() += started.elapsed();
        let item = item.flatten().map_err(|error| error.context(format!("step {step}")))?;
        Ok(StepOutput { item: Some(item), samples: upload.counted().filter(|&row| row).count() })
    }
}

struct Uploading<O> {
    // Dropped before the thread is joined, so that the jobs still queued find nothing to do.
    work: Arc<Work<O>>,
    pending: VecDeque<Receiver<Reply<O>>>,
    thread: Arc<UploadThread>,
    state: State,
    probe: Probe,
}

impl<O: Send + 'static> Uploading<O> {
    /// A job never waits for the loop, so that several iterators can share the thread.
    fn request(&mut self) {
        let (work, (reply, receiver)) = (Arc::downgrade(&self.work), sync_channel(1));
        self.thread.spawn(move || drop(reply.send(work.upgrade().and_then(|work| work.next()))));
        self.pending.push_back(receiver);
    }
}

impl<O: Send + 'static> DeviceLoader<O> for Uploading<O> {
    fn next(&mut self) -> Option<Result<StepOutput<O>>> {
        let lost = |_| Some(Err(Error::new("the upload thread has stopped")));
        let reply = self.pending.pop_front()?.recv().unwrap_or_else(lost)?;
        Some(reply.map(|(delivery, state)| {
            self.state = state;
            self.request();
            delivery
        }))
    }

    fn state(&self) -> Option<State> {
        Some(self.state.clone())
    }

    fn has_run_out(&self) -> bool {
        self.probe.stats().finished()
    }

    fn input(&self) -> Box<dyn Input> {
        let (probe, busy) = (self.probe.clone(), Arc::clone(&self.work.busy));
        Box::new(move || probe.usage().stage("upload", *busy.lock()))
    }
}
