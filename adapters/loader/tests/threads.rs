//! Prefetch, recycling, stopping, and failures on the workers.

mod common;

use std::collections::HashSet;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Barrier};
use std::thread::sleep;
use std::time::Duration;

use common::{Numbers, failure, flat, global, warnings};
use feedline_core::{Error, Fingerprint, Result};
use feedline_loader::{
    Arrays, Cached, Collate, DType, Example, Info, Pipeline, Request, Rows, Source, World,
};

/// Waits for something that another thread is sure to do.
fn until(holds: impl Fn() -> bool) {
    assert!(
        (0..60_000).any(|_| holds() || (sleep(Duration::from_millis(1)), false).1),
        "it never happened"
    );
}

/// A source that is a function of the index.
struct Reads<F>(u64, F);

impl<T: Send + 'static, F: Fn(u64, &Request) -> Result<T> + Send + Sync + 'static> Source
    for Reads<F>
{
    type Sample = T;

    fn info(&self) -> Info {
        Info::new(self.0, Fingerprint::new())
    }

    fn read(&self, request: &mut Request, out: &mut Vec<T>) -> Result<()> {
        request
            .indices()
            .iter()
            .try_for_each(|&index| self.1(index, request).map(|sample| out.push(sample)))
    }
}

#[test]
fn prefetch_starts_at_once_and_is_bounded() {
    let source = Numbers::new(1000);
    let mut loader =
        Pipeline::new(source.clone()).batch(10).prefetch(3).start(World::single()).unwrap();
    until(|| source.read.load(Relaxed) >= 30);
    loader.next().unwrap().unwrap();
    until(|| source.read.load(Relaxed) >= 40);
    sleep(Duration::from_millis(20));
    assert_eq!((source.read.load(Relaxed), loader.state().step()), (40, 1));
}

#[test]
fn many_workers_are_kept_busy_by_few_short_steps_or_few_lanes() {
    for filtered in [false, true] {
        let (running, most) = (Arc::new(AtomicU64::new(0)), Arc::new(AtomicU64::new(0)));
        let seen = Arc::clone(&most);
        let mut pipeline = Pipeline::new(Numbers::new(1 << 20)).map(move |number, _| {
            seen.fetch_max(running.fetch_add(1, Relaxed) + 1, Relaxed);
            sleep(Duration::from_micros(100));
            running.fetch_sub(1, Relaxed);
            number
        });
        if filtered {
            pipeline = pipeline.filter(|_| true);
        }
        let loader = pipeline.batch(8).lanes(2).threads(48).start(World::single()).unwrap();
        // The first steps are split finely, since nothing has been timed yet.
        let mut later = loader.skip(100).take(100_000);
        later.next();
        most.store(0, Relaxed);
        assert!(later.any(|_| most.load(Relaxed) > 20), "at most {most:?} ran at once");
    }
}

#[test]
fn a_single_lane_or_a_single_step_is_mapped_on_several_threads() {
    for filtered in [false, true] {
        let (meeting, arrived) = (Barrier::new(3), AtomicU64::new(0));
        let pipeline = Pipeline::new(Numbers::new(1000)).map(move |number, _| {
            if arrived.fetch_add(1, Relaxed) < 3 {
                meeting.wait();
            }
            number
        });
        let pipeline = if filtered { pipeline.filter(|_| true) } else { pipeline };
        assert_eq!(
            flat(&global(&pipeline.batch(12).lanes(1).threads(3).prefetch(1).steps(1), 1)).len(),
            12
        );
    }
}

#[test]
fn buffers_are_aligned_recycled_and_untouched_while_held() {
    let batches =
        Pipeline::new(Numbers::new(1000)).map(|number, _| Example::new().with("x", number));
    let mut loader = batches.batch_arrays(7).prefetch(2).start(World::single()).unwrap();
    let held: Vec<_> = loader.by_ref().take(30).map(Result::unwrap).collect();
    let address = |batch: Result<feedline_loader::Batch<Arrays>>| {
        batch.unwrap().array("x").unwrap().bytes().as_ptr().addr()
    };
    let addresses: HashSet<usize> = loader.take(200).map(address).collect();
    assert!(
        addresses.len() <= 4 && addresses.iter().all(|address| address % 64 == 0),
        "{addresses:?}"
    );
    for batch in held {
        assert!(
            batch.ids().iter().map(|id| &id.index).eq(batch
                .array("x")
                .unwrap()
                .values::<u64>()
                .unwrap())
        );
    }
}

#[test]
fn dropping_the_loader_stops_a_long_read_and_ends_its_threads() {
    for filtered in [false, true] {
        let reading = Arc::new(AtomicBool::new(false));
        let flag = Arc::clone(&reading);
        let endless = Pipeline::new(Reads(100, move |_, request: &Request| -> Result<u64> {
            flag.store(true, Relaxed);
            loop {
                request.still_wanted()()?;
                sleep(Duration::from_millis(1));
            }
        }));
        let pipeline = if filtered { endless.filter(|_| true) } else { endless };
        let loader = pipeline.batch(8).start(World::single()).unwrap();
        until(|| reading.load(Relaxed));
        drop(loader);
        assert_eq!(Arc::strong_count(&reading), 1, "a thread still holds the source");
    }
}

#[test]
fn an_error_or_a_panic_reaches_the_caller_and_names_the_sample() {
    let fail = |number: u64, panics: bool| match number {
        41 if panics => panic!("no luck"),
        41 => Err(Error::new("no luck")),
        _ => Ok(number),
    };
    for (panics, filtered) in [(false, false), (true, false), (false, true), (true, true)] {
        let in_source =
            Pipeline::new(Reads(100, move |index, _: &Request| fail(index, panics))).skip_errors();
        let in_map =
            Pipeline::new(Numbers::new(100)).try_map(move |number, _| fail(number, panics));
        for pipeline in [in_source, if panics { in_map.skip_errors() } else { in_map }] {
            let batches = pipeline.batch(16).lanes(2);
            let error = failure(&if filtered { batches.steps(99) } else { batches.epochs(1) });
            assert!(error.contains("sample 41: ") && error.contains("no luck"), "{error}");
        }
    }
    let collate = Pipeline::new(Numbers::new(9)).batch_with(3, |_, _: &mut ()| panic!("no luck"));
    assert!(failure(&collate).contains("step 0: a worker panicked: no luck"));
}

#[test]
fn a_run_that_failed_on_a_sample_resumes_past_it_with_skip_errors() {
    warnings("");
    let pipeline = Pipeline::new(Numbers::new(64))
        .try_map(|number, _| if number == 41 { Err("mouldy") } else { Ok(number) });
    let mut loader = pipeline.clone().batch(8).start(World::single()).unwrap();
    let delivered = loader.by_ref().take_while(Result::is_ok).count();
    assert!(loader.next().is_none());

    let skipping = pipeline.clone().skip_errors().batch(8).steps(40);
    let mut resumed = skipping.clone().resume(loader.state()).start(World::single()).unwrap();
    let rest: Vec<u64> = resumed.by_ref().flat_map(|batch| batch.unwrap().into_data()).collect();
    assert_eq!(warnings("mouldy"), ["skipped sample 41: mouldy"]);
    assert_eq!(rest, flat(&global(&skipping, 1)[delivered..]));
    assert!(resumed.probe().stats().skipped() >= 5 && !rest.contains(&41));
    assert!(failure(&pipeline.batch(8).resume(resumed.state())).contains("skipped samples"));
}

#[test]
fn a_source_that_keeps_nothing_is_an_error_and_not_a_hang() {
    warnings("");
    let filtered = Pipeline::new(Numbers::new(50)).filter(|_| false).batch(4);
    let failing = Pipeline::new(Numbers::new(50))
        .try_map(|_, _| Err::<u64, _>("rotten"))
        .skip_errors()
        .batch(4);
    assert!(failure(&failing).contains("rotten"));
    for batches in [filtered.clone(), filtered.eval(), failing] {
        assert!(failure(&batches).contains("keeps nothing"));
    }
    assert!(failure(&Pipeline::new(Numbers::new(0)).batch(4)).contains("no samples"));
}

#[test]
fn a_stalled_loader_says_what_it_waits_on() {
    warnings("");
    let stall = |number, _: &mut _| {
        until(|| !warnings("waiting on the stage tarry").is_empty());
        Ok::<u64, Error>(number)
    };
    let batches = Pipeline::new(Numbers::new(9)).try_map_as("tarry", stall).batch(1).steps(1);
    assert_eq!(global(&batches.warn_after(Duration::from_millis(5)), 1).len(), 1);
}

#[test]
fn a_cache_reads_only_what_its_budget_could_not_hold() {
    for (bytes, reads) in [(usize::MAX, 100), (0, 300), (50 * 1064, 200)] {
        let count = Arc::new(AtomicU64::new(0));
        let counter = Arc::clone(&count);
        let source =
            Reads(100, move |_, _: &Request| Ok(vec![counter.fetch_add(1, Relaxed) as u8; 1000]));
        global(&Pipeline::new(Cached::new(source, bytes)).batch(10).threads(1).epochs(3), 1);
        assert_eq!(count.load(Relaxed), reads);
    }
}

/// Fills its column directly, and counts how often the constant one is written.
struct Columnar(Arc<AtomicU64>);

struct Row;

impl Collate for Row {
    fn collate(_: &Rows<'_, Self>, _: &mut Arrays) -> Result<()> {
        Err(Error::new("collated row by row"))
    }
}

impl Source for Columnar {
    type Sample = Row;

    fn info(&self) -> Info {
        Info::new(1001, Fingerprint::new()).columnar()
    }

    fn read(&self, request: &mut Request, out: &mut Vec<Row>) -> Result<()> {
        out.extend(request.indices().iter().map(|_| Row));
        Ok(())
    }

    fn fill(&self, request: &mut Request, rows: usize, out: &mut Arrays) -> Result<()> {
        let [indices, ones] =
            out.add([("index", DType::U64, &[rows][..]), ("one", DType::U8, &[rows])]);
        indices.bytes_mut().fill(0);
        indices.values_mut()?[..request.indices().len()].copy_from_slice(request.indices());
        ones.fill_once("ones", |ones| {
            self.0.fetch_add(1, Relaxed);
            ones.bytes_mut().fill(1);
            Ok(())
        })
    }
}

#[test]
fn a_columnar_source_fills_batches_itself_unless_there_is_a_stage() {
    let writes = Arc::new(AtomicU64::new(0));
    let pipeline = Pipeline::new(Columnar(Arc::clone(&writes)));
    let batches = pipeline.clone().batch_arrays(4).prefetch(2).eval();
    let last = batches.start(World::single()).unwrap().map(Result::unwrap).last().unwrap();
    assert_eq!(last.array("index").unwrap().values::<u64>().unwrap(), [1000, 0, 0, 0]);
    assert_eq!(
        [last.array("one").unwrap().bytes(), last.array("_mask").unwrap().bytes()],
        [[1; 4], [1, 0, 0, 0]]
    );
    assert!(writes.load(Relaxed) <= 5);
    assert!(failure(&pipeline.filter(|_| true).batch_arrays(4)).contains("row by row"));
}
