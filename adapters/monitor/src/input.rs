use std::sync::LazyLock;
use std::thread::available_parallelism;

use feedline_core::periodic::Usage;
use feedline_loader::Probe;

/// A loader whose time can be diagnosed. A feedline loader's [`Probe`] is one, and so is a closure.
pub trait Input: Send {
    /// Where the time went since the loader started.
    fn usage(&self) -> Usage;
}

impl<F: Fn() -> Usage + Send> Input for F {
    fn usage(&self) -> Usage {
        self()
    }
}

impl Input for Probe {
    fn usage(&self) -> Usage {
        // Cached, because each call reads the container's limits from files.
        static CORES: LazyLock<usize> =
            LazyLock::new(|| available_parallelism().map_or(usize::MAX, usize::from));
        let stats = self.stats();
        let mut usage = Usage::over(stats.elapsed())
            .waited(stats.waited())
            .threads(stats.threads())
            .one_reader(stats.one_reader());
        if let Some(padding) = stats.padding() {
            let all: u64 = stats.tokens().map(|(_, tokens)| tokens).sum();
            usage = usage.metric("padding", padding).metric("tokens", all as f64);
        }
        for (name, tokens) in stats.tokens().filter_map(|(name, tokens)| Some((name?, tokens))) {
            usage = usage.metric(format!("tokens/{name}"), tokens as f64);
        }
        stats
            .stages()
            .iter()
            .fold(usage.cores(*CORES), |usage, &(name, busy)| usage.stage(name, busy))
    }
}
