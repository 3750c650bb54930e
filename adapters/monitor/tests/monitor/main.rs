//! The monitor, as a training loop uses it.

mod callbacks;
mod diagnosis;
mod profiles;
mod sections;
mod writers;

use std::io::{self, Write};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use feedline_monitor::{Builder, Monitor, Terminal};

/// What a monitor would have put in a job's log.
#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl Log {
    fn monitor(&self) -> Builder {
        Monitor::builder().terminal(Terminal::plain(self.clone()))
    }

    fn text(&self) -> String {
        String::from_utf8(self.0.lock().unwrap().clone()).unwrap()
    }

    #[track_caller]
    fn expect(&self, words: &str) {
        assert!(self.text().contains(words), "{words:?} is not in:\n{}", self.text());
    }
}

impl Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Takes steps from 1 until one gives a value. The limit only turns a hang into a failure.
fn step_until<T>(mut take: impl FnMut(u64) -> Option<T>) -> T {
    let started = Instant::now();
    let found = (1..).find_map(|step| {
        assert!(started.elapsed() < Duration::from_secs(60), "it never happened");
        std::thread::sleep(Duration::from_millis(1));
        take(step)
    });
    found.unwrap()
}

/// The time in the section `name` so far.
fn spent(monitor: &Monitor, name: &str) -> Option<Duration> {
    let state = serde_json::to_value(monitor.state()).unwrap();
    serde_json::from_value(state["sections"][name].clone()).unwrap()
}
